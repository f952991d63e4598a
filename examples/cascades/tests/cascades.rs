//! The example's program, and its memo under cycles and changes.

use std::process::Command;

use vaterite_example_cascades::glue;
use vaterite_example_cascades::memo::{Column, Entry, Id, Memo};
use vaterite_metadata::{Backend, Providers, Query, RowCount};

const BACKENDS: [Backend; 2] = [Backend::Jit, Backend::Portable];

fn providers() -> Providers<Memo> {
    Providers::new([glue::provider().unwrap()])
}

fn rows(query: &Query<'_, Memo>, id: Id) -> Option<f64> {
    query.get(RowCount, id.into()).unwrap().value()
}

#[test]
fn a_formula_file_changes_the_plan() {
    let output = Command::new(env!("CARGO_BIN_EXE_vaterite-example-cascades")).arg("formulas.toml").output().unwrap();
    assert_eq!(
        String::from_utf8(output.stdout).unwrap(),
        "from statistics: top(((rides JOIN select(riders)) JOIN docks))\n\
         with formulas.toml: top((docks JOIN (rides JOIN select(riders))))\n"
    );
}

#[test]
fn a_group_that_holds_a_projection_of_itself_has_the_rows_of_its_scan() {
    let mut memo = Memo::default();
    let group = memo.group(Entry::Read("rides", 100.0));
    memo.extend(group, Entry::Project(group));
    let &[read, project] = memo.entry(group).below() else { panic!("the group has two members") };
    for members in [[read, project], [project, read]] {
        memo.replace(group, Entry::Group(members.to_vec()));
        for (backend, order) in BACKENDS.into_iter().flat_map(|it| [(it, [group, project]), (it, [project, group])]) {
            let query = Query::with_backend(&memo, &providers(), backend);
            assert_eq!(order.map(|id| rows(&query, id)), [Some(100.0); 2], "{members:?} {order:?} {backend}");
        }
    }
}

#[test]
fn after_a_change_every_ancestor_answers_as_an_empty_memo_would() {
    for backend in BACKENDS {
        let mut memo = Memo::default();
        let providers = providers();
        let leaf = memo.group(Entry::Read("rides", 1000.0));
        let docks = memo.group(Entry::Read("docks", 50.0));
        let select = memo.group(Entry::Select(leaf, Column::new("rides", 4.0), 1));
        let project = memo.group(Entry::Project(select));
        let join = memo.group(Entry::Join([project, docks], [Column::new("rides", 50.0), Column::new("docks", 50.0)]));
        let root = memo.group(Entry::Top(join, 10_000));
        memo.extend(leaf, Entry::Read("copy", 40.0));
        let &[read, copy] = memo.entry(leaf).below() else { panic!("the group has two members") };

        let query = Query::with_backend(&memo, &providers, backend);
        assert_eq!(rows(&query, root), Some(250.0));
        let mut answers = query.detach();
        let changes = [(read, Entry::Read("rides", 8000.0), 2000.0), (leaf, Entry::Group(vec![copy, read]), 10.0)];
        for (changed, entry, expected) in changes {
            memo.replace(changed, entry);
            let query = answers.attach(&memo);
            let fresh = Query::with_backend(&memo, &providers, backend);
            query.invalidate(changed.into()).unwrap();
            assert_eq!(rows(&query, root), Some(expected));
            for id in (0..).map(Id).take(memo.entries().len()) {
                assert_eq!(rows(&query, id), rows(&fresh, id), "{id:?}");
            }
            answers = query.detach();
        }
    }
}
