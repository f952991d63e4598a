//! What `--help` ends with.

pub(crate) const COMMAND: &str = r#"Examples:
  vaterite demo
  vaterite run --data tables/ "SELECT count(*) FROM orders"
  vaterite explain --data tables/ --format html -f query.sql > plan.html
  vaterite analyze --data tables/ --out tables.stats"#;

pub(crate) const DEMO: &str = "Examples:
  vaterite demo

  # The same without generated code
  vaterite demo --dispatch portable";

pub(crate) const EXPLAIN: &str = r#"Examples:
  vaterite explain --data tables/ "SELECT * FROM orders WHERE o_totalprice > 1000"

  # From statistics alone, without the data
  vaterite explain --stats tables.stats -f query.sql

  # With the reasons for each estimate
  vaterite explain --data tables/ --why -f query.sql

  # With your own formulas, and learning actual row counts for the next plan
  vaterite explain --data tables/ --provider mine.toml --analyze --feedback rows.json -f query.sql

  # A page with estimated against actual rows
  vaterite explain --data tables/ --analyze --format html -f query.sql > plan.html

  # A picture, by Graphviz
  vaterite explain --data tables/ --format dot -f query.sql | dot -Tsvg > plan.svg"#;

pub(crate) const RUN: &str = r#"Examples:
  vaterite run "CREATE TABLE t (a INT); INSERT INTO t VALUES (1), (2); SELECT sum(a) FROM t"

  # With keys and statistics, into a file
  vaterite run --data tables/ --schema keys.sql --stats tables.stats --format csv -f query.sql > rows.csv

  # A line for each change of the result
  vaterite run --data tables/ --mode stream "SELECT o_custkey, count(*) FROM orders GROUP BY o_custkey""#;

pub(crate) const SHELL: &str = "Examples:
  vaterite shell --data tables/ --stats tables.stats";

pub(crate) const STATS: &str = "Examples:
  vaterite stats tables.stats
  vaterite stats tables.stats orders";

pub(crate) const ANALYZE: &str = "Examples:
  vaterite analyze --data tables/ --out tables.stats

  # Check the declared keys, and keep sampled rows out of the file
  vaterite analyze --data tables/ --schema keys.sql --no-samples --out tables.stats";

pub(crate) const BENCH: &str = "Examples:
  # On the query of the demo
  vaterite bench

  vaterite bench --data tables/ --provider mine.toml -f queries.sql";

pub(crate) const COMPLETIONS: &str = "Examples:
  vaterite completions bash > ~/.local/share/bash-completion/completions/vaterite
  vaterite completions fish > ~/.config/fish/completions/vaterite.fish

  # Into a folder that is on $fpath
  vaterite completions zsh > ~/.zfunc/_vaterite";

#[cfg(test)]
mod tests {
    use clap::{CommandFactory, Parser};

    use crate::arguments::Arguments;

    /// What a shell hands to the first command of `line`.
    fn words(line: &str) -> Vec<&str> {
        let parts = line.split('"').zip([false, true].into_iter().cycle());
        let words =
            parts.flat_map(|(part, quoted)| if quoted { vec![part] } else { part.split_whitespace().collect() });
        words.take_while(|word| ![">", "|"].contains(word)).collect()
    }

    #[test]
    fn every_command_has_examples_that_parse() {
        let root = Arguments::command();
        for command in root.get_subcommands().chain([&root]) {
            let name = command.get_name();
            let help = command.get_after_help().map(ToString::to_string);
            let lines = help.iter().flat_map(|help| help.lines().skip(1)).map(str::trim);
            let examples: Vec<&str> = lines.filter(|line| !line.is_empty() && !line.starts_with('#')).collect();
            assert!(!examples.is_empty(), "`{name}` has no example");
            for example in examples {
                let words = words(example);
                assert!(words[0] == "vaterite" && words[..2].contains(&name), "{example}");
                assert_eq!(Arguments::try_parse_from(words).err().map(|it| it.to_string()), None, "{example}");
            }
        }
    }
}
