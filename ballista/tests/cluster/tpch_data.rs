//! A small TPC-H as folders of Parquet files, and its queries from the generator's templates.

use std::fs::{self, File};
use std::path::Path;
use std::sync::LazyLock;

use datafusion::parquet::arrow::ArrowWriter;
use tpchgen::distribution::Distributions;
use tpchgen::generators::{
    CustomerGenerator, LineItemGenerator, NationGenerator, OrderGenerator, PartGenerator, PartSuppGenerator,
    RegionGenerator, SupplierGenerator,
};
use tpchgen::text::TextPool;
use tpchgen_arrow::{
    CustomerArrow, LineItemArrow, NationArrow, OrderArrow, PartArrow, PartSuppArrow, RecordBatchIterator, RegionArrow,
    SupplierArrow,
};

const SCALE: f64 = 0.01;
/// So that a scan has a task for each executor.
const FILES: i32 = 4;

/// Comments are cut from this text. The standard pool of 300 MiB would take longer than all the rest.
static TEXT: LazyLock<TextPool> = LazyLock::new(|| TextPool::new(1 << 18, Distributions::static_default()));

pub const TABLES: [&str; 8] = ["customer", "lineitem", "nation", "orders", "part", "partsupp", "region", "supplier"];

pub const KEYS: &str = "
ALTER TABLE customer ADD PRIMARY KEY (c_custkey);
ALTER TABLE nation ADD PRIMARY KEY (n_nationkey);
ALTER TABLE orders ADD PRIMARY KEY (o_orderkey);
ALTER TABLE part ADD PRIMARY KEY (p_partkey);
ALTER TABLE region ADD PRIMARY KEY (r_regionkey);
ALTER TABLE supplier ADD PRIMARY KEY (s_suppkey);";

/// For each query, values with which it has rows at this scale.
const PARAMETERS: [&str; 22] = [
    "90",
    "15,BRASS,EUROPE",
    "BUILDING,1995-03-15",
    "1993-07-01",
    "ASIA,1994-01-01",
    "1994-01-01,0.06,24",
    "FRANCE,GERMANY",
    "CANADA,AMERICA,ECONOMY ANODIZED STEEL",
    "green",
    "1993-10-01",
    "GERMANY,0.001",
    "MAIL,SHIP,1994-01-01",
    "special,requests",
    "1995-09-01",
    "1996-01-01",
    "Brand#45,MEDIUM POLISHED,49,14,23,45,19,3,36,9",
    "Brand#13,JUMBO PKG",
    "270",
    "Brand#12,Brand#23,Brand#34,1,10,20",
    "forest,1994-01-01,CANADA",
    "CANADA",
    "13,31,23,29,30,18,17",
];

/// Each query with its number. One is a script of three statements.
pub fn queries() -> impl Iterator<Item = (i32, String)> {
    (1..).zip(PARAMETERS).map(|(number, values)| {
        // DataFusion parses no precision of an interval.
        let mut text = tpchgen::q_and_a::queries::query(number).unwrap().replace("day (3)", "day").replace(":s", "");
        // No supplier has complaints at this scale, and Ballista would drop the join with them.
        text = text.replace("%Customer%Complaints%", "%special%");
        // From the last, as `:10` starts with `:1`.
        for (position, value) in values.split(',').enumerate().collect::<Vec<_>>().into_iter().rev() {
            text = text.replace(&format!(":{}", position + 1), value);
        }
        (number, text)
    })
}

pub fn generate(folder: &Path) {
    let (values, text) = (Distributions::static_default(), &*TEXT);
    write(folder, "nation", 1, NationArrow::new(NationGenerator::new_with_distributions_and_text_pool(values, text)));
    write(folder, "region", 1, RegionArrow::new(RegionGenerator::new_with_distributions_and_text_pool(values, text)));
    for file in 1..=FILES {
        macro_rules! rows {
            ($generator:ident) => {
                $generator::new_with_distributions_and_text_pool(SCALE, file, FILES, values, text)
            };
        }
        write(folder, "customer", file, CustomerArrow::new(rows!(CustomerGenerator)));
        write(folder, "lineitem", file, LineItemArrow::new(rows!(LineItemGenerator)));
        write(folder, "orders", file, OrderArrow::new(rows!(OrderGenerator)));
        write(folder, "part", file, PartArrow::new(rows!(PartGenerator)));
        write(folder, "supplier", file, SupplierArrow::new(rows!(SupplierGenerator)));
        let offers = PartSuppGenerator::new_with_text_pool(SCALE, file, FILES, text);
        write(folder, "partsupp", file, PartSuppArrow::new(offers));
    }
}

fn write(folder: &Path, table: &str, number: i32, batches: impl RecordBatchIterator) {
    fs::create_dir_all(folder.join(table)).unwrap();
    let file = File::create(folder.join(table).join(format!("{number}.parquet"))).unwrap();
    let mut writer = ArrowWriter::try_new(file, batches.schema().clone(), None).unwrap();
    batches.for_each(|batch| writer.write(&batch).unwrap());
    writer.close().unwrap();
}
