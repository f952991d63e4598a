//! SQL that has to be rewritten for a cluster, against the same query in this process.

use crate::processes::Processes;
use crate::{block_on, lines};

const TABLES: &str = "
CREATE TABLE towns (id INT, name TEXT) AS VALUES (1, 'Oslo'), (2, 'Bergen'), (4, NULL), (NULL, 'Nowhere');
CREATE TABLE spans (span INTERVAL) AS VALUES ('1 day'), ('24 hours'), ('45 days');
CREATE TABLE nothing (id INT);";

const QUERIES: &[&str] = &[
    "SELECT 1, 'one'",
    "SELECT * FROM (VALUES (1, 'a'), (NULL, 'b')) AS t (x, y) ORDER BY y",
    "SELECT id, note FROM rides WHERE false",
    "SELECT count(*), max(id) FROM nothing",
    "SELECT count(*) FROM towns",
    "SELECT max(c), count(c) FROM (SELECT 7 AS c FROM rides WHERE id > 100)",
    "SELECT id FROM rides ORDER BY id OFFSET 2",
    "SELECT id FROM rides ORDER BY id DESC LIMIT 3 OFFSET 1",
    "SELECT r.id, t.id, name FROM rides r FULL JOIN towns t ON town = t.id ORDER BY 1, 2, 3",
    "SELECT r.id, c FROM rides r LEFT JOIN (SELECT id, 1 AS c FROM towns) t ON town = t.id ORDER BY c, r.id",
    "SELECT r.id, name FROM rides r JOIN towns t ON town = t.id AND minutes > 10 * t.id ORDER BY 1",
    "SELECT r.id, t.id FROM rides r LEFT JOIN towns t ON town < t.id ORDER BY 1, 2",
    "SELECT id FROM rides WHERE town NOT IN (SELECT id FROM towns WHERE id < 2) ORDER BY id",
    "SELECT id FROM rides WHERE town NOT IN (SELECT id FROM towns) ORDER BY id",
    "SELECT id, town IN (SELECT id FROM towns) FROM rides ORDER BY id",
    "SELECT id FROM rides WHERE minutes > 40 OR EXISTS (SELECT 1 FROM towns t WHERE t.id = town) ORDER BY id",
    "SELECT id, (SELECT name FROM towns t WHERE t.id = town) FROM rides ORDER BY id",
    "SELECT id, (SELECT max(minutes) FROM rides), (SELECT id FROM nothing) FROM rides ORDER BY id DESC LIMIT 4",
    "SELECT id FROM rides WHERE minutes > ALL (SELECT id * 5 FROM towns WHERE id > 0) ORDER BY id",
    "SELECT r.id FROM rides r JOIN towns t ON town = t.id + (SELECT min(id) FROM towns) ORDER BY 1",
    "SELECT id, sum(minutes) OVER (PARTITION BY town ORDER BY id), rank() OVER (ORDER BY town) FROM rides ORDER BY id",
    "SELECT id, rank() OVER (PARTITION BY note, town ORDER BY id) FROM rides WHERE town = 2 ORDER BY id",
    "SELECT town, count(DISTINCT note), grouping(town) FROM rides GROUP BY ROLLUP (town) ORDER BY 3, 1",
    "SELECT id, count(DISTINCT note) OVER (), first_value(note) OVER (ORDER BY id ROWS 1 PRECEDING) FROM rides ORDER BY id",
    "SELECT first_value(town ORDER BY minutes DESC) IGNORE NULLS, sum(id) FILTER (WHERE id < 3) FROM rides",
    "SELECT array_agg(town ORDER BY id DESC) IGNORE NULLS, string_agg(DISTINCT note, '' ORDER BY note) FROM rides",
    "SELECT town FROM rides EXCEPT ALL SELECT id FROM towns ORDER BY 1",
    "SELECT note FROM rides UNION SELECT substr(name, 1, 2) FROM towns ORDER BY 1",
    "WITH s AS (SELECT town, sum(minutes) m FROM rides GROUP BY town) \
     SELECT * FROM s a, s b WHERE a.m < b.m ORDER BY 2, 4",
    "SELECT id, unnest(make_array(id, town)) AS part FROM rides ORDER BY 1, 2",
    // Guards.
    "SELECT id FROM rides WHERE minutes > 99 AND id IN (SELECT 10 / (id - 2) FROM towns)",
    "SELECT id FROM rides WHERE minutes > 9 AND id IN (SELECT 12 / id FROM towns) ORDER BY id",
    "SELECT CASE WHEN minutes > 99 THEN (SELECT max(10 / (id - 2)) FROM towns) ELSE id END FROM rides ORDER BY 1",
    "SELECT (town - 2) * 0.0 AS zero, min(minutes * 0.5), sum(id) FROM rides GROUP BY 1 ORDER BY 1",
    "SELECT id, sum(1e30 / power(id, 50)) OVER (ORDER BY id ROWS 1 PRECEDING) FROM rides ORDER BY id",
    "SELECT id, count(*) OVER (ORDER BY minutes RANGE 10 PRECEDING) FROM rides ORDER BY id",
    "SELECT id, nullif({'t': town}, {'t': 1})['t'] FROM rides WHERE TRY_CAST(minutes * 3 AS TINYINT) > 0 ORDER BY id",
    "SELECT span, count(*) FROM spans GROUP BY span ORDER BY 1",
    "SELECT span, count(*) FROM spans GROUP BY ROLLUP (span) ORDER BY 1",
    "SELECT x FROM volts ORDER BY x",
    "SELECT count(*) FROM matching",
    "SELECT r, row_number() OVER (ORDER BY b) FROM (SELECT b, row_number() OVER (ORDER BY a) AS r FROM sorted) ORDER BY r",
];

const REFUSED: &[(&str, &str)] = &[
    ("SELECT (SELECT id FROM rides)", "more than one row"),
    ("SELECT (SELECT id FROM rides WHERE town = t.id) FROM towns t", "more than one row"),
    ("SELECT 1 / (id - 3) FROM rides", "DivideByZero"),
    ("SELECT id FROM rides WHERE minutes > 9 AND id IN (SELECT 10 / (id - 2) FROM towns)", "DivideByZero"),
    ("SELECT * FROM rides WHERE random() < 2 AND id IN (SELECT 12 / id FROM towns)", "cannot guard a subquery"),
    ("SELECT * FROM generate_series(1, 3)", "neither tidy files nor in memory"),
    ("WITH RECURSIVE n AS (SELECT 1 i UNION ALL SELECT i + 1 FROM n WHERE i < 3) SELECT * FROM n", "on a cluster"),
    ("SELECT sum(id) FILTER (WHERE id < 3) OVER () FROM rides", "FILTER or IGNORE NULLS on a cluster"),
    ("SELECT lag(town) IGNORE NULLS OVER (ORDER BY id) FROM rides", "FILTER or IGNORE NULLS on a cluster"),
    ("SELECT sum(id + 9000000000000000000) FROM rides", "overflow"),
    (
        "SELECT count(*) OVER (ORDER BY town RANGE BETWEEN 2 PRECEDING AND 1 PRECEDING) FROM rides",
        "ends before its row",
    ),
    ("EXPLAIN SELECT 1", "EXPLAIN or DESCRIBE on a cluster"),
    ("CREATE TABLE long AS SELECT * FROM range(10001); SELECT sum(value) FROM long", "over 10000 rows"),
];

#[test]
#[ignore = "starts a scheduler and two executors"]
fn queries_return_what_they_do_on_one_machine() {
    block_on(async || {
        let data = tempfile::tempdir().unwrap();
        let rides = data.path().join("rides");
        std::fs::create_dir(&rides).unwrap();
        std::fs::write(rides.join("1.csv"), "id,town,minutes,note\n1,1,5,a\n2,1,45,b\n3,2,30,\n").unwrap();
        std::fs::write(rides.join("2.csv"), "id,town,minutes,note\n4,3,12,a\n5,,60,c\n6,2,8,c\n").unwrap();
        let processes = Processes::start(2);
        let cluster = processes.connect().await;
        cluster.environment().register_folder(data.path()).unwrap();
        assert!(cluster.run_script(TABLES).await.unwrap().is_empty());

        let other = tempfile::tempdir().unwrap();
        let folder = other.path().display();
        let sorted = tempfile::tempdir().unwrap();
        let sorted = sorted.path().display();
        let files = format!(
            "COPY (SELECT unnest([4.0, 'NaN'::DOUBLE, 4.0]) AS x) TO '{folder}/a 1.parquet';
             COPY (SELECT 5.0 AS x) TO '{folder}/b.parquet';
             CREATE EXTERNAL TABLE volts STORED AS PARQUET LOCATION '{folder}/';
             CREATE EXTERNAL TABLE matching STORED AS PARQUET LOCATION '{folder}/a*.parquet';
             COPY (SELECT unnest([1, 3]) AS a, unnest([10, 11]) AS b) TO '{sorted}/1.parquet';
             COPY (SELECT unnest([2, 4]) AS a, unnest([1, 2]) AS b) TO '{sorted}/2.parquet';
             CREATE EXTERNAL TABLE sorted (a BIGINT, b BIGINT) STORED AS PARQUET LOCATION '{sorted}/'
             WITH ORDER (a) WITH ORDER (b);"
        );
        cluster.environment().run_script(&files).await.unwrap();

        let mut faults = Vec::new();
        // Too deep for one message.
        let join = |n| format!(" FULL JOIN towns t{n} ON t{n}.id = t{}.id", n - 1);
        let deep = format!("SELECT t30.name FROM rides t0{} ORDER BY 1", (1..=30).map(join).collect::<String>());
        for query in QUERIES.iter().copied().chain([&*deep]) {
            let expected = lines(&cluster.environment().run_script(query).await.unwrap()[0].batches);
            match cluster.run_script(query).await.map(|jobs| lines(&jobs[0].batches)) {
                Ok(rows) if rows == expected => {}
                other => faults.push(format!("{query}\n  gave {other:?}\n  and not {expected:?}")),
            }
        }
        let copy = format!("COPY rides TO '{}'", data.path().join("copy.csv").display());
        for (script, reason) in REFUSED.iter().copied().chain([(&*copy, "COPY or a statement set on a cluster")]) {
            match cluster.run_script(script).await.map(|jobs| jobs.len()) {
                Err(error) if error.to_string().contains(reason) => {}
                other => faults.push(format!("{script}\n  gave {other:?}\n  and not `{reason}`")),
            }
        }
        assert!(faults.is_empty(), "{}", faults.join("\n"));
    });
}
