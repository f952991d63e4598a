use super::Folder;

fn shop() -> Folder {
    Folder::of(&[
        ("Order Items.csv", "ID,Unit Price,Größe\n1,5,S\n2,7,S\n".as_bytes()),
        ("Übersicht.CSV", b"ID,Amount\n1,10\n"),
        ("plain.csv", b"id,x,X\n1,2,3\n"),
    ])
}

#[test]
fn a_name_is_found_in_any_case_if_that_is_unambiguous() {
    let folder = shop();
    let db = folder.open();
    db.check(r#"SELECT größe, sum("Unit Price") FROM "Order Items" WHERE Id > 0 GROUP BY Größe"#, &["S 12"]);
    db.check("SELECT sum(Amount) AS amount FROM übersicht GROUP BY id ORDER BY amount, ID", &["10"]);
    db.check(r#"SELECT amount FROM Übersicht JOIN "order items" USING (id)"#, &["10"]);
    db.check(r#"SELECT u.id, p.id, x, "X" FROM Übersicht u JOIN plain p ON u.id = p.id"#, &["1 1 2 3"]);
}

#[test]
fn an_error_shows_the_quoted_spelling() {
    let folder = shop();
    let message = |sql| folder.open().error(sql).to_string();
    assert!(message("SELECT * FROM order_items").ends_with(r#"did you mean "order items"?"#));
    assert!(message(r#"SELECT unit_price FROM "order items""#).ends_with(r#"did you mean "Unit Price"?"#));
}

#[test]
fn a_schema_finds_files_and_columns_in_any_case() {
    let folder = shop();
    let db = folder.open();
    let schema = r#"CREATE TABLE "Order Items" (id INT, unit_price INT, größe TEXT); ALTER TABLE übersicht ADD PRIMARY KEY (id)"#;
    db.wait(db.environment.declare_script(schema)).unwrap();
    db.check(r#"SELECT sum(unit_price) FROM "Order Items""#, &["12"]);
    assert_eq!(db.explain("SELECT id FROM übersicht").plan.unique_keys.concat(), ["ID"]);
}
