//! What is planned, and what is refused.

use super::live;

const ORDERS_EXAMPLE: &str = "SELECT * FROM (SELECT user, sum(amount) FROM orders GROUP BY user) WHERE user < 2";

/// Each operator with the changes that it emits, from the root down.
fn operators(sql: &str) -> Vec<String> {
    let plan = live().explain(sql).unwrap_or_else(|error| panic!("{error}\nin: {sql}")).plan;
    let shown = plan.walk().filter(|(_, node)| node.op.starts_with("Stream") && node.op != "StreamExchange");
    shown.map(|(_, node)| format!("{} {}", &node.op["Stream".len()..], node.changes.unwrap())).collect()
}

#[test]
fn the_orders_example_is_an_aggregate_over_a_calc_over_a_scan() {
    let live = live();
    let explained = live.explain(ORDERS_EXAMPLE).unwrap();
    assert_eq!(operators(ORDERS_EXAMPLE), ["GroupAggregate +I -U +U", "Calc +I", "Scan +I"]);
    assert!(format!("{:?}", explained.plan).contains("StreamCalc user < 2; user, amount\n"));
    let shipped: Vec<&str> = explained.stages.iter().map(|stage| &*stage.ship_strategy).collect();
    assert_eq!(shipped[..3], ["rebalance", "forward", "hash [user]"]);

    let mut job = live.start(ORDERS_EXAMPLE);
    assert_eq!(job.feed("orders", &["1, 'beer', 3"]), ["+I 1 3"]);
    assert_eq!(job.feed("orders", &["1, 'diaper', 4"]), ["-U 1 3", "+U 1 7"]);
    assert_eq!(job.feed("orders", &["3, 'rubber', 2"]), [""; 0]);
}

#[test]
fn the_old_row_is_left_out_only_where_the_reader_has_the_key() {
    let into_totals = |query: &str| operators(&format!("EXECUTE STATEMENT SET BEGIN INSERT INTO totals {query}; END"));
    let sums = "SELECT user, sum(amount) FROM orders GROUP BY user";
    assert_eq!(into_totals(sums), ["Sink +I +U", "GroupAggregate +I +U", "Scan +I"]);
    // The filter must see the old row to know that one has gone.
    assert!(into_totals(&format!("{sums} HAVING sum(amount) < 9")).contains(&"GroupAggregate +I -U +U".to_owned()));
    // The sink's key is not the query's.
    assert_eq!(into_totals("SELECT sum(amount), user FROM orders GROUP BY user")[0], "Sink +I -U +U");
}

#[test]
fn each_operator_emits_only_what_it_must() {
    let window = "TUMBLE(TABLE clicks, DESCRIPTOR(at), INTERVAL '10' SECOND) GROUP BY window_start, window_end";
    let near = "c.page = b.page AND b.at BETWEEN c.at AND c.at + INTERVAL '5' SECOND";
    for (sql, expected) in [
        ("SELECT DISTINCT user FROM orders", "GroupAggregate +I"),
        (&format!("SELECT count(*) FROM {window}"), "WindowAggregate +I"),
        ("SELECT * FROM clicks c JOIN buys b ON c.page = b.page", "Join +I"),
        ("SELECT * FROM clicks c LEFT JOIN buys b ON c.page = b.page", "Join +I -D"),
        (&format!("SELECT * FROM clicks c FULL JOIN buys b ON {near}"), "IntervalJoin +I"),
        ("SELECT * FROM clicks c LEFT JOIN pages p ON c.page = p.page", "TableJoin +I"),
        ("SELECT page FROM clicks UNION ALL SELECT page FROM buys", "Union +I"),
        ("SELECT * FROM orders LIMIT 3", "TopN +I"),
    ] {
        assert!(operators(sql).contains(&expected.to_owned()), "{sql}: {:?}", operators(sql));
    }
}

#[test]
fn a_maximum_of_counts_keeps_no_values_but_a_minimum_does() {
    let plan = |call| {
        let sql = format!("SELECT {call}(n) FROM (SELECT count(*) AS n FROM orders GROUP BY user)");
        format!("{:?}", live().explain(&sql).unwrap().plan)
    };
    assert!(plan("max").contains("monotonic") && !plan("min").contains("monotonic"));
}

#[test]
fn a_time_attribute_lasts_while_it_is_passed_along() {
    let times = |sql| live().explain(sql).unwrap().plan.time_attributes.clone();
    assert_eq!(times("SELECT at AS t, at + INTERVAL '1' SECOND AS later FROM clicks WHERE n > 0"), ["t"]);
    assert_eq!(times("SELECT user, proctime() AS now FROM orders"), ["now"]);
    assert_eq!(times("SELECT at, count(*) FROM clicks GROUP BY at"), [""; 0]);
}

#[test]
fn what_cannot_run_is_refused_with_the_operator_and_the_reason() {
    let tumble = |table: &str| {
        format!("SELECT count(*) FROM TUMBLE(TABLE {table}, DESCRIPTOR(at), INTERVAL '1' HOUR) GROUP BY window_end")
    };
    let sums = "SELECT user, sum(amount) FROM orders GROUP BY user";
    for (sql, operator, reason) in [
        ("SELECT * FROM orders ORDER BY amount", "Sort amount", "full sort"),
        (&tumble("(SELECT at + INTERVAL '1' DAY AS at FROM clicks)"), "a window over at", "no time attribute"),
        (&tumble("(SELECT c.at FROM clicks c JOIN buys b ON c.n = b.n)"), "a window over at", "without time bounds"),
        (&format!("INSERT INTO log {sums}"), "Sink `log`", "append-only"),
        (&format!("COPY ({sums}) TO 'totals.csv'"), "Sink 'totals.csv'", "append-only"),
        ("SELECT sum(amount) OVER (PARTITION BY user) FROM orders", "Window", "row_number"),
        (&format!("SELECT *, random() FROM ({sums})"), "Project", "volatile"),
    ] {
        let message = live().explain(sql).expect_err(sql).to_string();
        assert!(message.starts_with(&format!("cannot run {operator}")) && message.contains(reason), "{sql}: {message}");
    }
}

#[test]
fn faulty_time_syntax_is_named() {
    let (live, hop) = (live(), |rest: &str| format!("SELECT * FROM TABLE(HOP(TABLE clicks, {rest}))"));
    for (sql, cause) in [
        ("ALTER TABLE pages ADD WATERMARK FOR page AS page", "needs a timestamp"),
        ("ALTER TABLE clicks ADD WATERMARK FOR at AS at", "has a watermark already"),
        ("CREATE TABLE t (at TIMESTAMP, WATERMARK FOR ts AS ts)", "`ts`"),
        ("CREATE TABLE t (at TIMESTAMP, WATERMARK FOR at AS at + INTERVAL '1' SECOND)", "has the form"),
        ("CREATE TABLE t (at TIMESTAMP, at AS PROCTIME())", "two columns"),
        (&hop("DESCRIPTOR(at), INTERVAL '1' SECOND"), "a slide, a size"),
        (&hop("DESCRIPTOR(at), INTERVAL '0' SECOND, INTERVAL '1' SECOND"), "positive"),
        (&hop("DESCRIPTOR(at), INTERVAL '1' DAY, INTERVAL '1' MONTH"), "differ in length"),
        (&hop("DESCRIPTOR(at), INTERVAL '1' SECOND, INTERVAL '1' DAY"), "86400 windows"),
        (&hop("DESCRIPTOR(n), INTERVAL '1' SECOND, INTERVAL '2' SECOND"), "needs a timestamp"),
        (&hop("DESCRIPTOR(at), , INTERVAL '2' SECOND"), "constant interval"),
        ("SELECT count(*) FROM clicks GROUP BY SESSION(at, INTERVAL '1' MINUTE)", "SESSION windows"),
    ] {
        let message = live.explain(sql).expect_err(sql).to_string();
        assert!(message.contains(cause), "{sql}: {message}");
    }
}

#[test]
fn a_limit_that_no_input_can_reach_still_makes_a_sort_a_top_n() {
    let sql = "SELECT * FROM (SELECT user FROM orders ORDER BY amount LIMIT 9) ORDER BY user LIMIT 100";
    assert_eq!(operators(sql).iter().filter(|operator| operator.starts_with("TopN")).count(), 2);
}

#[test]
fn a_subquery_is_computed_only_for_the_rows_of_a_top_n() {
    let top = "SELECT user FROM orders ORDER BY user LIMIT 2";
    let sql = format!("SELECT user, (SELECT max(amount) FROM orders o WHERE o.user > t.user) FROM ({top}) t");
    let plan = live().explain(&sql).unwrap().plan;
    let groups = plan.walk().filter(|(_, node)| node.op == "StreamGroupAggregate");
    assert_eq!(groups.map(|(_, node)| node.rows.unwrap().ceil()).reduce(f64::max), Some(2.0));
}
