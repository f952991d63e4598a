//! The Table API, and how it mixes with SQL.

use datafusion::common::JoinType;
use datafusion::functions_aggregate::expr_fn::sum;
use datafusion::prelude::{col, lit};
use vaterite_datafusion::{Result, Table};
use vaterite_tests::{Fixture, PETS, rows};

const ORDERS: &str = r#"
    CREATE TABLE orders ("user" BIGINT, product TEXT, amount BIGINT);
    INSERT INTO orders VALUES (1, 'beer', 3), (1, 'diaper', 4), (3, 'rubber', 2);"#;

fn sorted(fixture: &Fixture, table: &Table<'_>) -> Result<Vec<String>> {
    let mut found = rows(&fixture.wait(table.collect())?);
    found.sort();
    Ok(found)
}

#[test]
fn a_built_query_has_the_plan_of_its_sql() -> Result<()> {
    let fixture = Fixture::new(ORDERS);
    let orders = fixture.wait(fixture.environment.table("orders"))?;
    let built = orders.group_by([col("user")]).aggregate([sum(col("amount"))])?.filter(col("user").lt(lit(2)))?;
    let written = fixture.wait(
        fixture.environment.sql("SELECT * FROM (SELECT user, sum(amount) FROM orders GROUP BY user) WHERE user < 2"),
    )?;
    for table in [built, written] {
        let plan = format!("{:?}", fixture.wait(table.explain())?.plan);
        let steps: Vec<&str> = plan.lines().map(str::trim).filter(|line| !line.starts_with("Exchange")).collect();
        assert!(steps[0].starts_with("HashAggregate by [user], sum(amount)"), "{plan}");
        assert_eq!(steps[1..], ["Filter user < 2", "Scan orders [user, amount]"]);
        assert_eq!(sorted(&fixture, &table)?, ["1 7"]);
    }
    Ok(())
}

#[test]
fn sql_and_the_builder_read_each_other() -> Result<()> {
    let fixture = Fixture::new(PETS);
    let environment = &fixture.environment;
    let (old, owners) = (
        fixture.wait(environment.sql("SELECT * FROM pets WHERE age > 3"))?,
        fixture.wait(environment.table("owners"))?,
    );
    let named = old.join(JoinType::Left, &owners, col("owner").eq(col("id")))?.select([col("pet"), col("name")])?;
    environment.create_view("named", &named)?;
    fixture.check("SELECT * FROM named WHERE name IS NULL", &["gnu NULL"]);

    let last = fixture.wait(environment.table("named"))?.order_by([col("pet").sort(false, true)])?.limit(1, Some(1))?;
    assert_eq!(sorted(&fixture, &last)?, ["dog Ann"]);
    Ok(())
}

#[test]
fn set_operations_count_copies() -> Result<()> {
    let fixture = Fixture::new(PETS);
    let owned = fixture.wait(fixture.environment.table("pets"))?.select([col("owner")])?;
    let ids = fixture.wait(fixture.environment.sql("SELECT id FROM owners"))?;
    assert_eq!(sorted(&fixture, &owned.except_all(&ids)?)?, ["1", "9", "NULL"]);
    assert_eq!(sorted(&fixture, &owned.except(&ids)?)?, ["9", "NULL"]);
    assert_eq!(sorted(&fixture, &owned.intersect_all(&ids)?)?, ["1", "2"]);
    assert_eq!(sorted(&fixture, &owned.intersect(&owned)?)?, ["1", "2", "9", "NULL"]);
    assert_eq!(sorted(&fixture, &owned.union(&ids)?)?, ["1", "2", "3", "9", "NULL"]);
    Ok(())
}

#[test]
fn mistakes_are_caught_at_the_step_that_makes_them() -> Result<()> {
    let (fixture, other) = (Fixture::new(ORDERS), Fixture::new(ORDERS));
    let environment = &fixture.environment;
    let orders = fixture.wait(environment.table("orders"))?;
    for (error, expected) in [
        (fixture.wait(environment.table("ordrs")).err(), "did you mean `orders`"),
        (orders.select([col("amout")]).err(), "amount"),
        (orders.union_all(&other.wait(other.environment.table("orders"))?).err(), "another environment"),
        (fixture.wait(environment.sql("DROP TABLE orders")).err(), "only a query"),
        (fixture.wait(environment.sql("SELECT 1; SELECT 2")).err(), "one query"),
    ] {
        assert!(error.as_ref().is_some_and(|error| error.to_string().contains(expected)), "{error:?} lacks {expected}");
    }
    Ok(())
}
