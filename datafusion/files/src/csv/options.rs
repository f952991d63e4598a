//! What the user states about CSV files.

use std::collections::BTreeMap;

use encoding_rs::Encoding;

use crate::{Error, Result};

/// How CSV files are read. What is `None` is found out from the file.
///
/// ```
/// use vaterite_datafusion::{CsvOptions, DateOrder, Options};
///
/// let mut csv = CsvOptions::default();
/// csv.dates = Some(DateOrder::DayFirst);
/// csv.set("null", "NA")?;
/// let options = Options::default().with_csv_for("orders", csv);
/// # Ok::<(), vaterite_datafusion::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct CsvOptions {
    /// What separates cells.
    pub delimiter: Option<u8>,
    /// What encloses a cell, if not `"`.
    pub quote: Option<u8>,
    /// What precedes a quote within quotes, if it is not doubled.
    pub escape: Option<u8>,
    /// Whether the first row names the columns.
    pub header: Option<bool>,
    /// How many lines are above the table.
    pub skip: Option<u64>,
    /// What separates a number from its fraction.
    pub decimal: Option<DecimalMark>,
    /// How to read a date such as `01/02/2024`.
    pub dates: Option<DateOrder>,
    /// The cells that are NULL in every column, also in one of text.
    pub null: Option<Vec<String>>,
    /// Whether a line of delimiters alone is a row of NULLs, and not skipped.
    pub keep_empty_rows: bool,
    /// Whether a row that starts with a word such as `Total` is a row of the table, and not skipped.
    pub keep_totals: Option<bool>,
    /// Whether the row below the header is a row of the table, and not one of units.
    pub keep_units: Option<bool>,
    /// How many rows give the first guess at the types, which a later cell may widen.
    pub sample_rows: Option<u64>,
    pub(super) encoding: Option<&'static Encoding>,
}

/// What separates a number from its fraction. The other mark may group thousands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum DecimalMark {
    /// `1,234.5`
    Point,
    /// `1.234,5`
    Comma,
}

/// The order of the parts of a date.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum DateOrder {
    /// `31/01/2024`
    DayFirst,
    /// `01/31/2024`
    MonthFirst,
    /// Only `2024-01-31` is a date, and other spellings are text.
    Iso,
}

/// The options of an environment, as an extension of DataFusion's settings.
#[derive(Debug, Default)]
pub struct CsvSettings {
    /// For the tables that have no options of their own.
    pub general: CsvOptions,
    /// For each of these tables.
    pub by_table: BTreeMap<String, CsvOptions>,
}

/// One option as the command line has it: `KEY=VALUE` for all tables, or `TABLE.KEY=VALUE`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CsvOverride {
    table: Option<String>,
    key: String,
    value: String,
}

impl std::str::FromStr for CsvOverride {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (name, value) = text.split_once('=').ok_or_else(|| Error::sql("expected KEY=VALUE or TABLE.KEY=VALUE"))?;
        let (table, key) = name.rsplit_once('.').map_or((None, name), |(table, key)| (Some(table.to_lowercase()), key));
        CsvOptions::default().set(key, value)?;
        Ok(Self { table, key: key.to_owned(), value: value.to_owned() })
    }
}

impl CsvSettings {
    /// Sets these options. Those for one table go on top of those for all, in whatever order they come.
    pub fn with_overrides(mut self, overrides: &[CsvOverride]) -> Result<Self> {
        for general in overrides.iter().filter(|it| it.table.is_none()) {
            self.general.set(&general.key, &general.value)?;
        }
        for CsvOverride { table, key, value } in overrides {
            if let Some(table) = table {
                self.by_table.entry(table.clone()).or_insert_with(|| self.general.clone()).set(key, value)?;
            }
        }
        Ok(self)
    }
}

impl CsvOptions {
    pub(crate) const KEYS: [&str; 14] = [
        "delimiter",
        "quote",
        "escape",
        "encoding",
        "header",
        "has_header",
        "skip",
        "decimal",
        "dates",
        "null",
        "keep_empty_rows",
        "keep_totals",
        "keep_units",
        "sample_rows",
    ];

    /// Sets the field of this name from text, as `--csv KEY=VALUE` does, or the `encoding` from a label such as `latin1`.
    pub fn set(&mut self, key: &str, value: &str) -> Result<()> {
        let takes = |what: &str| Error::sql(format!("the option '{key}' takes {what}, not '{value}'"));
        let word = value.to_lowercase();
        let character = || match value.as_bytes() {
            &[only] if !matches!(only, b'\n' | b'\r') => Ok(only),
            b"\\t" | b"tab" => Ok(b'\t'),
            _ => Err(takes("one ASCII character")),
        };
        let truth = || word.parse().map_err(|_| takes("'true' or 'false'"));
        let count = || word.parse().map_err(|_| takes("a whole number"));
        match key.strip_prefix("format.").unwrap_or(key) {
            "delimiter" => self.delimiter = Some(character()?),
            "quote" => self.quote = Some(character()?),
            "escape" => self.escape = Some(character()?),
            "encoding" => {
                let known = Encoding::for_label_no_replacement(value.as_bytes());
                self.encoding = Some(known.ok_or_else(|| takes("a name such as 'utf-8' or 'windows-1252'"))?);
            }
            "header" | "has_header" => self.header = Some(truth()?),
            "skip" => self.skip = Some(count()?),
            "decimal" => {
                self.decimal = Some(match &*word {
                    "point" | "." => DecimalMark::Point,
                    "comma" | "," => DecimalMark::Comma,
                    _ => return Err(takes("'point' or 'comma'")),
                });
            }
            "dates" => {
                self.dates = Some(match &*word {
                    "dmy" => DateOrder::DayFirst,
                    "mdy" => DateOrder::MonthFirst,
                    "iso" => DateOrder::Iso,
                    _ => return Err(takes("'dmy', 'mdy' or 'iso'")),
                });
            }
            "null" => self.null = Some(value.split('|').filter(|it| !it.is_empty()).map(Into::into).collect()),
            "keep_empty_rows" => self.keep_empty_rows = truth()?,
            "keep_totals" => self.keep_totals = Some(truth()?),
            "keep_units" => self.keep_units = Some(truth()?),
            "sample_rows" => self.sample_rows = Some(count()?),
            _ => {
                let prefix = if key.starts_with("format.") { "format." } else { "" };
                let known = Self::KEYS.map(|it| format!("{prefix}{it}")).join(", ");
                return Err(Error::sql(format!("CSV has no option '{key}'; it has {known}")));
            }
        }
        Ok(())
    }

    pub(crate) fn of_table(name: &str, state: &datafusion::execution::SessionState) -> Self {
        let settings = state.config().get_extension::<CsvSettings>().unwrap_or_default();
        let own = settings.by_table.iter().find(|(table, _)| table.to_lowercase() == name.to_lowercase());
        own.map_or(&settings.general, |(_, options)| options).clone()
    }
}
