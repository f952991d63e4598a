//! Every operator and expression goes into the algebra and out again, and keeps its rows.

use vaterite_tests::{Fixture, PETS};

#[test]
fn filters_and_projections() {
    let db = Fixture::new(PETS);
    db.check_round_trip("SELECT pet, age * 2 + 1, -age FROM pets WHERE age > 3", &["dog 11 -5", "gnu 15 -7"]);
    db.check_round_trip("SELECT age, pet, age AS again FROM pets WHERE pet LIKE 'c%'", &["3 cat 3"]);
    db.check_round_trip("SELECT pet FROM pets WHERE age NOT IN (3, 5) OR owner IS NULL", &["fox", "gnu"]);
    db.check_round_trip("SELECT pet FROM pets WHERE age NOT BETWEEN 4 AND 9 AND pet NOT ILIKE 'F%'", &["cat"]);
    db.check_round_trip("SELECT pet FROM pets WHERE (age > 3) IS UNKNOWN OR (age < 7) IS FALSE", &["eel", "gnu"]);
    db.check_round_trip("SELECT pet FROM pets WHERE (age IS DISTINCT FROM 3) AND owner < 9", &["dog", "eel"]);
    db.check_round_trip("SELECT pet FROM pets WHERE NULL", &[]);
}

#[test]
fn case_and_casts() {
    let db = Fixture::new(PETS);
    db.check_round_trip(
        "SELECT CASE WHEN id = 1 THEN name END, CASE id WHEN 2 THEN 'two' ELSE town END FROM owners ORDER BY id",
        &["Ann Oslo", "NULL two", "NULL NULL"],
    );
    db.check_round_trip("SELECT TRY_CAST(name AS INT), CAST(id AS TEXT) FROM owners WHERE id = 1", &["NULL 1"]);
}

#[test]
fn functions_and_operators_that_the_algebra_does_not_know() {
    let db = Fixture::new(PETS);
    db.check_round_trip(
        "SELECT upper(name) || '!', coalesce(town, '?'), id & 2 FROM owners WHERE id = 3",
        &["CY! ? 2"],
    );
    db.check_round_trip("SELECT name FROM owners WHERE name ~ '^[AB]' AND now() > DATE '2000-01-01'", &["Ann", "Bo"]);
    db.check_round_trip("SELECT count(DISTINCT r) FROM (SELECT random() AS r FROM pets)", &["5"]);
    db.check_round_trip("SELECT [id, 7][2], named_struct('a', id)['a'] FROM owners WHERE id = 1", &["7 1"]);
}

#[test]
fn a_lambda_reads_columns_from_outside() {
    let db = Fixture::new(PETS);
    db.execute("SET datafusion.sql_parser.dialect = 'databricks'");
    db.check_round_trip("SELECT array_transform([1, 2], x -> x + id) FROM owners WHERE id = 2", &["[3, 4]"]);
}

#[test]
fn constants_of_every_type() {
    Fixture::new("").check_round_trip(
        "SELECT true, CAST(1.5 AS REAL), 18446744073709551615, CAST('1.25' AS DECIMAL(5, 2)), X'ff', NULL,
                DATE '2024-02-28' + INTERVAL '1' DAY, TIMESTAMP '2024-01-02 03:04:05', TIME '10:20:30'",
        &["true 1.5 18446744073709551615 1.25 ff NULL 2024-02-29 2024-01-02T03:04:05 10:20:30"],
    );
}

#[test]
fn values_and_empty_relations() {
    let db = Fixture::new(PETS);
    db.check_round_trip("VALUES (1, 'a'), (NULL, 'b'), (1 + 2, NULL)", &["1 a", "3 NULL", "NULL b"]);
    db.check_round_trip("SELECT count(*), max(age) FROM pets WHERE false", &["0 NULL"]);
    db.check_round_trip("SELECT count(*) FROM owners, pets", &["15"]);
}

#[test]
fn inner_and_outer_joins() {
    let db = Fixture::new(PETS);
    let join = |kind: &str| format!("SELECT name, pet FROM owners {kind} JOIN pets ON id = owner AND age < 7");
    db.check_round_trip(&join("INNER"), &["Ann cat", "Ann dog"]);
    db.check_round_trip(&join("LEFT"), &["Ann cat", "Ann dog", "Bo NULL", "Cy NULL"]);
    db.check_round_trip(&join("RIGHT"), &["Ann cat", "Ann dog", "NULL eel", "NULL fox", "NULL gnu"]);
    db.check_round_trip(
        &join("FULL"),
        &["Ann cat", "Ann dog", "Bo NULL", "Cy NULL", "NULL eel", "NULL fox", "NULL gnu"],
    );
    db.check_round_trip("SELECT name, pet FROM owners JOIN pets ON id + 1 > age", &["Cy cat", "Cy fox"]);
    db.check_round_trip("SELECT a.id, b.id FROM owners a JOIN owners b USING (town) WHERE a.id < b.id", &["1 2"]);
}

#[test]
fn semi_and_anti_joins_from_either_side() {
    let db = Fixture::new(PETS);
    db.check_round_trip("SELECT name FROM owners LEFT SEMI JOIN pets ON id = owner", &["Ann", "Bo"]);
    db.check_round_trip("SELECT name FROM owners LEFT ANTI JOIN pets ON id = owner", &["Cy"]);
    db.check_round_trip("SELECT pet FROM owners RIGHT SEMI JOIN pets ON id = owner", &["cat", "dog", "eel"]);
    db.check_round_trip("SELECT pet FROM owners RIGHT ANTI JOIN pets ON id = owner", &["fox", "gnu"]);
}

#[test]
fn uncorrelated_subqueries() {
    let db = Fixture::new(PETS);
    db.check_round_trip("SELECT pet FROM pets WHERE age = (SELECT max(age) FROM pets)", &["gnu"]);
    db.check_round_trip("SELECT (SELECT age FROM pets WHERE pet = 'yak') IS NULL", &["true"]);
    db.check_round_trip("SELECT name FROM owners WHERE id IN (SELECT owner FROM pets)", &["Ann", "Bo"]);
    db.check_round_trip("SELECT name FROM owners WHERE NOT EXISTS (SELECT 1 FROM pets WHERE age > 5)", &[]);
    db.check_round_trip("SELECT pet FROM pets WHERE age > ALL (SELECT id FROM owners)", &["dog", "gnu"]);
    db.check_round_trip("SELECT name FROM owners JOIN pets ON id + (SELECT max(id) FROM owners) = age", &["Bo"]);
}

#[test]
fn not_in_minds_nulls_on_both_sides() {
    let db = Fixture::new(PETS);
    db.check_round_trip("SELECT name FROM owners WHERE id NOT IN (SELECT owner FROM pets)", &[]);
    db.check_round_trip("SELECT pet FROM pets WHERE owner NOT IN (SELECT id FROM owners)", &["gnu"]);
    db.check_round_trip("SELECT count(*) FROM pets WHERE owner NOT IN (SELECT id FROM owners WHERE id > 5)", &["5"]);
}

#[test]
fn correlated_subqueries() {
    let db = Fixture::new(PETS);
    db.check("SELECT name FROM owners WHERE 2 * id + 1 NOT IN (SELECT age FROM pets WHERE owner = id)", &["Cy"]);
    db.check("SELECT name, (SELECT count(*) FROM pets WHERE owner = id) FROM owners", &["Ann 2", "Bo 1", "Cy 0"]);
    db.check(
        "SELECT name FROM owners WHERE id = 3 OR EXISTS (SELECT 1 FROM pets WHERE owner = id AND age > 3)",
        &["Ann", "Cy"],
    );
    db.check("SELECT name FROM owners WHERE id NOT IN (SELECT owner FROM pets WHERE age = id + 4)", &["Bo", "Cy"]);
    db.check(
        "SELECT name, n FROM owners, LATERAL (SELECT sum(age) AS n FROM pets WHERE owner = id) s",
        &["Ann 8", "Bo NULL", "Cy NULL"],
    );
}

#[test]
fn aggregates() {
    let db = Fixture::new(PETS);
    db.check_round_trip("SELECT age % 5, count(*) FROM pets GROUP BY age % 5 HAVING count(*) > 1", &["3 2"]);
    db.check_round_trip(
        "SELECT count(DISTINCT age), sum(age) FILTER (WHERE owner = 1), avg(age), array_agg(pet ORDER BY pet DESC) FROM pets",
        &["3 8 4.5 [gnu, fox, eel, dog, cat]"],
    );
    db.check_round_trip("SELECT DISTINCT town, town AS again FROM owners", &["NULL NULL", "Oslo Oslo"]);
    db.check_round_trip(
        "SELECT DISTINCT ON (town) town, name FROM owners ORDER BY town, id DESC",
        &["Oslo Bo", "NULL Cy"],
    );
}

#[test]
fn grouping_sets() {
    let db = Fixture::new(PETS);
    db.check_round_trip(
        "SELECT town, id % 2, grouping(town), grouping(town, id % 2), count(*) FROM owners GROUP BY ROLLUP (town, id % 2)",
        &["NULL 1 0 0 1", "NULL NULL 0 1 1", "NULL NULL 1 3 3", "Oslo 0 0 0 1", "Oslo 1 0 0 1", "Oslo NULL 0 1 2"],
    );
    db.check_round_trip(
        "SELECT a, b, grouping(a, b) FROM (SELECT id AS a, id AS b FROM owners WHERE id = 1)
         GROUP BY GROUPING SETS ((b), (a, b), (a), (a))",
        &["1 1 0", "1 NULL 1", "1 NULL 1", "NULL 1 2"],
    );
    db.check_round_trip(
        "SELECT name, town, grouping(name, town) FROM owners WHERE id = 1 GROUP BY CUBE (name, town)",
        &["Ann NULL 1", "Ann Oslo 0", "NULL NULL 3", "NULL Oslo 2"],
    );
}

#[test]
fn windows() {
    let db = Fixture::new(PETS);
    db.check_round_trip(
        "SELECT pet, rank() OVER (PARTITION BY age % 2 ORDER BY -age), count(*) OVER (),
                sum(age) OVER (ORDER BY pet ROWS BETWEEN 1 PRECEDING AND CURRENT ROW),
                count(*) OVER (ORDER BY age RANGE BETWEEN CURRENT ROW AND 2 FOLLOWING),
                lag(age) IGNORE NULLS OVER (ORDER BY pet)
         FROM pets ORDER BY pet",
        &["cat 3 5 3 3 NULL", "dog 2 5 8 2 3", "eel 1 5 5 1 5", "fox 3 5 3 3 5", "gnu 1 5 10 1 3"],
    );
}

#[test]
fn sorts_and_limits() {
    let db = Fixture::new(PETS);
    db.check_round_trip(
        "SELECT pet FROM pets ORDER BY age * -1 NULLS FIRST, pet DESC",
        &["eel", "gnu", "dog", "fox", "cat"],
    );
    db.check_round_trip("SELECT pet FROM pets ORDER BY pet LIMIT 1 + 1 OFFSET 1", &["dog", "eel"]);
    db.check_round_trip("SELECT pet FROM pets ORDER BY pet OFFSET 4", &["gnu"]);
    db.check_round_trip("SELECT pet FROM pets ORDER BY pet LIMIT 0", &[]);
    db.check_round_trip(
        "SELECT * FROM (SELECT pet FROM pets ORDER BY pet LIMIT 3 OFFSET 1) LIMIT 5 OFFSET 2",
        &["fox"],
    );
    db.check_round_trip("SELECT count(*) FROM (SELECT * FROM pets LIMIT 2)", &["2"]);
}

#[test]
fn set_operations() {
    let db = Fixture::new(PETS);
    db.check_round_trip("SELECT id FROM owners UNION ALL SELECT 1", &["1", "1", "2", "3"]);
    db.check_round_trip("SELECT id FROM owners UNION SELECT owner FROM pets", &["1", "2", "3", "9", "NULL"]);
    db.check_round_trip("SELECT age FROM pets INTERSECT SELECT owner FROM pets", &["NULL"]);
    db.check_round_trip("SELECT owner FROM pets EXCEPT SELECT id FROM owners", &["9", "NULL"]);
}

#[test]
fn views_and_common_table_expressions() {
    let db = Fixture::new(PETS);
    db.execute("CREATE VIEW old AS SELECT pet AS p, age FROM pets WHERE age > 3");
    db.check_round_trip("SELECT a.p, b.p FROM old a, old b WHERE a.age < b.age", &["dog gnu"]);
    db.check_round_trip("WITH t (n) AS (SELECT id FROM owners) SELECT x.n FROM t x JOIN t y ON x.n = y.n + 2", &["3"]);
}

#[test]
fn opaque_operators() {
    let db = Fixture::new(PETS);
    db.check_round_trip("SELECT name, unnest([id, id * 10]) FROM owners WHERE id = 2", &["Bo 2", "Bo 20"]);
    db.check_round_trip(
        "WITH RECURSIVE up (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM up JOIN owners ON n = id) SELECT n FROM up",
        &["1", "2", "3", "4"],
    );
    db.check_round_trip("SELECT sum(value) FROM generate_series(1, 100)", &["5050"]);
}

#[test]
fn the_result_has_the_names_of_the_query() {
    let db = Fixture::new(PETS);
    let schema = db.prepare("SELECT a.id, b.id, a.id AS x, upper(a.name) FROM owners a, owners b").schema();
    let names: Vec<_> = schema.fields().iter().map(|field| field.name().as_str()).collect();
    assert_eq!(names, ["id", "id", "x", "upper(a.name)"]);
}
