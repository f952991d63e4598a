//! None of DataFusion's rules runs, though some make a query runnable at all. For each there is a query of the kind
//! that it rewrites, which Vaterite must plan itself and answer as stock does. An upgrade that adds a rule fails here.

use std::collections::BTreeSet;

use super::{Engines, answer, context_of};

const LOGICAL: &[(&str, &str)] = &[
    ("rewrite_set_comparison", "SELECT id FROM t WHERE n > ALL (SELECT n FROM u)"),
    ("optimize_unions", "SELECT n FROM t UNION (SELECT n FROM u UNION SELECT 9)"),
    ("unions_to_filter", "SELECT n FROM t WHERE id = 1 UNION SELECT n FROM t WHERE id = 3"),
    (
        "simplify_expressions",
        "SELECT coalesce(n, 1 + 1), nvl2(n, 1, 2), arrow_cast(id, 'Int8'), now() = now(), current_date() IS NULL FROM t",
    ),
    ("replace_distinct_aggregate", "SELECT DISTINCT ON (s) s, id FROM t ORDER BY s, id DESC"),
    ("eliminate_join", "SELECT t.id FROM t JOIN u ON false"),
    (
        "decorrelate_predicate_subquery",
        "SELECT id FROM t WHERE n IN (SELECT n FROM u) OR EXISTS (SELECT 1 FROM u WHERE u.id = t.id)",
    ),
    ("scalar_subquery_to_join", "SELECT (SELECT count(*) FROM u WHERE u.n = t.n) FROM t"),
    ("decorrelate_lateral_join", "SELECT t.id, l.n FROM t, LATERAL (SELECT n FROM u WHERE u.id = t.id) l"),
    ("extract_equijoin_predicate", "SELECT t.id FROM t FULL JOIN u ON t.n + 1 = u.id"),
    ("eliminate_duplicated_expr", "SELECT n, count(*) FROM t GROUP BY n, n ORDER BY n, n DESC"),
    ("eliminate_filter", "SELECT id FROM t WHERE NULL"),
    ("eliminate_cross_join", "SELECT t.id FROM t, u WHERE t.n = u.n"),
    ("eliminate_limit", "SELECT id FROM t LIMIT 1 - 1"),
    ("propagate_empty_relation", "SELECT count(*) FROM (SELECT id FROM t WHERE false UNION ALL SELECT id FROM u)"),
    ("filter_null_join_keys", "SELECT t.id FROM t JOIN u ON t.n = u.n"),
    ("eliminate_outer_join", "SELECT t.id FROM t LEFT JOIN u ON t.n = u.n WHERE u.id > 1"),
    ("push_down_limit", "SELECT count(*) FROM (SELECT * FROM generate_series(1, 9223372036854775806) LIMIT 3)"),
    ("push_down_filter", "SELECT id FROM t WHERE input_file_name() LIKE '%.parquet'"),
    ("single_distinct_aggregation_to_group_by", "SELECT var_pop(DISTINCT n) FROM t"),
    ("eliminate_group_by_constant", "SELECT count(*) FROM t GROUP BY 'a', n"),
    ("common_sub_expression_eliminate", "SELECT abs(n) + 1, abs(n) + 2 FROM t"),
    ("extract_leaf_expressions", "SELECT id FROM t WHERE r['a'] > 1"),
    ("push_down_leaf_projections", "SELECT r['a'] FROM t JOIN u USING (id)"),
    ("optimize_projections", "SELECT id FROM (SELECT id, 1 / (id - id) AS unread FROM t)"),
];

const PHYSICAL: &[(&str, &str)] = &[
    ("OutputRequirements", "SELECT array_agg(id) FROM (SELECT id FROM t ORDER BY id DESC LIMIT 3)"),
    ("aggregate_statistics", "SELECT count(*), min(id), max(id) FROM t"),
    ("join_selection", "SELECT t.id FROM t RIGHT JOIN u ON t.n < u.n"),
    ("LimitedDistinctAggregation", "SELECT count(*) FROM (SELECT DISTINCT n FROM t LIMIT 2)"),
    ("FilterPushdown", "SELECT id FROM t WHERE n = 5"),
    (
        "WindowTopN",
        "SELECT id FROM (SELECT id, row_number() OVER (PARTITION BY s ORDER BY id) AS place FROM t) WHERE place = 1",
    ),
    ("EnsureRequirements", "SELECT id, sum(n) OVER (PARTITION BY s ORDER BY id) FROM t"),
    ("CombinePartialFinalAggregate", "SELECT sum(n) FROM u"),
    (
        "OptimizeAggregateOrder",
        "SELECT first_value(id ORDER BY id DESC), last_value(id ORDER BY id), array_agg(id ORDER BY id) FROM t",
    ),
    ("ProjectionPushdown", "SELECT file_row_index() FROM t"),
    ("LimitAggregation", "SELECT s, max(id) FROM t GROUP BY s ORDER BY 2 DESC LIMIT 1"),
    ("LimitPushPastWindows", "SELECT lead(id) OVER (ORDER BY id) FROM t ORDER BY id LIMIT 2"),
    ("HashJoinBuffering", "SELECT t.id FROM t JOIN u USING (id)"),
    ("LimitPushdown", "SELECT id FROM t ORDER BY id LIMIT 1 OFFSET 2"),
    ("TopKRepartition", "SELECT id, count(*) OVER (PARTITION BY s ORDER BY id) FROM t ORDER BY s, id LIMIT 2"),
    ("PushdownSort", "SELECT id FROM t ORDER BY id DESC LIMIT 1"),
    ("EnsureCooperative", "SELECT count(*) FROM range(20000) WHERE value % 2 = 0"),
    ("FilterPushdown(Post)", "SELECT t.id FROM t JOIN u ON t.id = u.id WHERE u.n = 5"),
    ("SanityCheckPlan", "SELECT n FROM t INTERSECT SELECT n FROM u"),
];

#[test]
fn every_rule_is_accounted_for() {
    let db = Engines::new();
    let columns = "column1 AS id, column2 AS n, column3 AS s, {'a': column1} AS r";
    db.parquet("t", [format!("SELECT {columns} FROM VALUES (1, 5, 'a'), (2, NULL, 'a'), (3, 5, 'b'), (4, 8, 'b')")]);
    db.execute("CREATE TABLE u (id BIGINT, n BIGINT) AS VALUES (1, 5), (3, 6)");

    let state = context_of(&db.stock).state();
    let logical = state.optimizers().iter().map(|rule| rule.name());
    let physical = state.physical_optimizers().iter().map(|rule| rule.name());
    let listed = LOGICAL.iter().chain(PHYSICAL);
    assert_eq!(logical.chain(physical).collect::<BTreeSet<_>>(), listed.clone().map(|(rule, _)| *rule).collect());
    for (rule, sql) in listed {
        let rows = answer(&db.stock, sql).unwrap_or_else(|error| panic!("{rule}: {error}"));
        db.check(sql, &rows.iter().map(String::as_str).collect::<Vec<_>>());
    }
}

#[test]
fn a_written_file_keeps_not_null() {
    let db = Engines::new();
    let file = db.folder_of("t").join("0.parquet");
    let query = "SELECT value, (SELECT value FROM range(0)) AS missing FROM range(2)";
    answer(&db.session, &format!("COPY ({query}) TO '{}'", file.display())).unwrap();
    db.register("t", "");
    assert_eq!(answer(&db.stock, "DESCRIBE t").unwrap(), ["missing Int64 YES", "value Int64 NO"]);
}
