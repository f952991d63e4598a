//! Finding the delimiter and the header, from the start of a text.

use std::cmp::Reverse;

use csv_nose::Sniffer;
use hashbrown::HashSet;

use super::CsvOptions;
use super::candidates::is_value;
use super::quoting::{DELIMITERS, breaks_syntax, has_a_delimiter, is_mistakable};
use super::records::{Patience, Records};
use super::remarks;
use super::text::{Text, TextFormat};

const SAMPLE_BYTES: usize = 64 << 10;
const LONGEST_HEADER_BYTES: usize = 4 << 20;
const SAMPLE_ROWS: usize = 200;
const MOST_TITLE_ROWS: usize = 30;

#[derive(Clone, Debug)]
pub(super) struct Layout {
    pub(super) delimiter: u8,
    /// Rows that start above this line are a title.
    pub(super) first_line: u64,
    pub(super) header: Option<Vec<String>>,
    /// The cells of a row.
    pub(super) width: usize,
    /// For each column of the table, the position of its cell. There is none for a column that the text lacks.
    pub(super) positions: Vec<Option<usize>>,
    /// A row of units, which is to be skipped.
    pub(super) units_line: Option<u64>,
    /// Whether the first row has no needless quotes. Quotes then say that a cell is text, and no NULL.
    pub(super) quotes_only_at_need: bool,
    pub(super) format: TextFormat,
    /// What may have been misjudged.
    pub(super) warnings: Vec<String>,
    /// Whether anything but empty lines is above the first row.
    pub(super) has_title: bool,
}

pub(super) struct Row {
    pub(super) line: u64,
    pub(super) cells: Vec<String>,
    has_needless_quotes: bool,
}

/// The first rows that are not blank, as one delimiter would have them.
struct Sample {
    delimiter: u8,
    rows: Vec<Row>,
    /// The most usual number of cells.
    width: usize,
}

/// The letters and digits of a name, in lower case.
pub fn normalized_name(name: &str) -> String {
    name.chars().filter(|it| it.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

impl Row {
    fn filled(&self) -> impl Iterator<Item = &str> {
        self.cells.iter().map(|cell| cell.trim()).filter(|cell| !cell.is_empty())
    }

    /// The cells up to the last that is not blank.
    fn extent(&self) -> usize {
        self.cells.iter().rposition(|cell| !cell.trim().is_empty()).map_or(0, |last| last + 1)
    }

    fn fits(&self, width: usize) -> bool {
        (self.extent()..=self.cells.len()).contains(&width)
    }

    fn names(&self, declared: &[String]) -> bool {
        self.cells[..self.extent()].iter().map(|cell| normalized_name(cell)).eq(declared.iter().cloned())
    }

    /// Where the `declared` columns are, if it names them in another order, or only some, or others too.
    fn positions_by_name(&self, declared: &[String]) -> Option<Vec<Option<usize>>> {
        let own: Vec<_> = self.cells[..self.extent()].iter().map(|cell| normalized_name(cell)).collect();
        let position = |name: &String| own.iter().position(|it| it == name && !name.is_empty());
        let positions: Vec<_> = declared.iter().map(position).collect();
        let named = positions.iter().flatten().collect::<HashSet<_>>().len();
        (named > 0 && named == own.len().min(declared.len()) && own != declared).then_some(positions)
    }
}

impl Sample {
    fn new(text: &str, delimiter: u8, skip: u64, options: &CsvOptions) -> Self {
        let mut records = Records::new(Text::of(text), delimiter, options);
        let mut rows = Vec::new();
        // A fault is reported when the rows are read.
        while let Ok(Some(record)) = records.next(Patience::Wait)
            && rows.len() < SAMPLE_ROWS
        {
            if record.line > skip && !record.is_blank() {
                let is_needed = |cell| {
                    breaks_syntax(cell, delimiter, options.quote.unwrap_or(b'"'))
                        || is_mistakable(cell)
                        || has_a_delimiter(cell)
                };
                let has_needless_quotes =
                    (0..record.width()).any(|at| record.is_quoted(at) && !is_needed(record.cell(at)));
                rows.push(Row {
                    line: record.line,
                    cells: record.cells().map(Into::into).collect(),
                    has_needless_quotes,
                });
            }
        }
        let count = |width: usize| rows.iter().filter(|row| row.cells.len() == width).count();
        let width = rows.iter().map(|row| row.cells.len()).max_by_key(|&width| (count(width), width)).unwrap_or(0);
        Self { delimiter, rows, width }
    }

    /// Notes such as `Account:;DE12;` fill more cells than a title, but fewer than the header below the gap.
    fn is_below_notes(&self, at: usize) -> bool {
        let above = &self.rows[..at];
        let row = &self.rows[at];
        let has_gap = above.last().is_some_and(|note| row.line > note.line + 1);
        has_gap && above.iter().all(|note| note.extent() < row.extent())
    }

    /// The row of the header: the first, unless that looks like a title and a later one like a header.
    fn header(&self) -> usize {
        let extent = self.rows.iter().filter(|row| row.fits(self.width)).map(Row::extent).max().unwrap_or(0);
        let is_title = |row: &Row| {
            let is_sparse = row.extent() < extent && row.filled().count() * 2 <= extent;
            is_sparse || row.cells.len() < extent || row.extent() > self.width
        };
        let below_notes = (1..self.rows.len().min(MOST_TITLE_ROWS)).find(|&at| self.is_below_notes(at));
        let candidate = below_notes.filter(|&at| !is_title(&self.rows[at]));
        let candidate = candidate.or_else(|| self.rows.iter().position(|row| !is_title(row)));
        let Some(at @ 1..=MOST_TITLE_ROWS) = candidate else { return 0 };
        let titles = &self.rows[..at];
        let header = &self.rows[at];
        let below = &self.rows[at + 1..];
        let holds_values = |column: usize| {
            let cells = below.iter().filter_map(|row| row.cells.get(column)).filter(|cell| !cell.is_empty());
            !header.cells[column].is_empty() && cells.clone().filter(|cell| is_value(cell)).count() * 2 > cells.count()
        };
        // Without values below it, only a title that cannot be the header of a single column will do.
        let is_phrase = self.width > 2 && titles[0].filled().any(|cell| cell.contains(' '));
        let is_set_apart = header.line > titles[at - 1].line + 1 || is_phrase;
        let is_plain_title = is_set_apart && titles.iter().all(|row| row.filled().count() == 1);
        let is_header = !header.filled().any(is_value) && (is_plain_title || (0..header.cells.len()).any(holds_values));
        if is_header { at } else { 0 }
    }

    /// Whether the table that starts at row `at` has several columns, and in how many of 100 rows.
    fn agreement(&self, at: usize, declared: Option<&[String]>) -> Option<usize> {
        let first = self.rows.get(at)?;
        let rows = &self.rows[at..];
        let width = declared.map_or(first.extent(), <[String]>::len);
        (first.cells.len() > 1 && first.fits(width))
            .then(|| rows.iter().filter(|row| row.fits(width) || row.cells.len() == first.cells.len()).count())
            .map(|rows_that_fit| rows_that_fit * 100 / rows.len())
    }

    /// Whether the rows below the first have commas, but only between digits.
    fn has_only_decimal_commas(&self) -> bool {
        let cells = self.rows.iter().skip(usize::from(self.rows.len() > 1)).flat_map(|row| &row.cells);
        let mut with_commas = cells.filter(|cell| cell.contains(',')).peekable();
        with_commas.peek().is_some() && with_commas.all(|cell| is_value(cell))
    }
}

impl Layout {
    /// Reads ahead in `text`, without consuming it. Without patience, no further than the first row or the header.
    pub(super) fn of(
        text: &mut Text,
        options: &CsvOptions,
        declared: Option<&[String]>,
        patience: Patience,
    ) -> Result<Self, String> {
        let declared: Option<Vec<_>> = declared.map(|names| names.iter().map(|name| normalized_name(name)).collect());
        loop {
            let has_more = text.fill() == Ok(true);
            let whole = text.available();
            let is_last_try = !has_more || whole.len() > LONGEST_HEADER_BYTES;
            let lines = if has_more { &whole[..whole.rfind(['\n', '\r']).map_or(0, |end| end + 1)] } else { whole };
            if !is_last_try && patience == Patience::Wait && lines.len() < SAMPLE_BYTES {
                continue;
            }
            let mut layout = Self::within(lines, options, declared.as_deref())?;
            let is_by_name = !layout.positions.is_empty();
            let is_narrow = !is_by_name && declared.as_ref().is_some_and(|it| layout.width < it.len());
            if is_last_try || (layout.width > 0 && !(is_narrow && options.header == Some(true))) {
                layout.format = text.format;
                if let Some(declared) = declared.filter(|_| !is_by_name) {
                    layout.width = declared.len();
                    layout.positions = (0..declared.len()).map(Some).collect();
                }
                return Ok(layout);
            }
        }
    }

    fn within(text: &str, options: &CsvOptions, declared: Option<&[String]>) -> Result<Self, String> {
        // Excel's way to state the delimiter.
        let stated = match text.as_bytes() {
            [b's', b'e', b'p', b'=', delimiter, b'\r' | b'\n', ..] => Some(*delimiter),
            _ => None,
        };
        let skip = options.skip.unwrap_or(u64::from(stated.is_some()));
        let delimiters = options.delimiter.or(stated).map_or(DELIMITERS.to_vec(), |only| vec![only]);
        let present = delimiters.iter().enumerate().filter(|(rank, it)| *rank == 0 || text.as_bytes().contains(it));
        let samples: Vec<_> = present.map(|(_, &delimiter)| Sample::new(text, delimiter, skip, options)).collect();
        let may_have_title = options.skip.is_none() && options.header != Some(false);
        let depth = if may_have_title { MOST_TITLE_ROWS } else { 0 };

        if let Some(declared) = declared.filter(|_| options.header != Some(false)) {
            for sample in &samples {
                let header = sample.rows.iter().take(depth + 1).position(|row| row.names(declared));
                // Below a row of the table, it is a value.
                let is_row = |row: &Row| row.fits(declared.len()) && (declared.len() == 1 || row.filled().count() > 1);
                if let Some(at) =
                    header.filter(|&at| sample.is_below_notes(at) || !sample.rows[..at].iter().any(is_row))
                {
                    return Ok(Self::at(sample, at, true, skip));
                }
            }
            let by_name = samples.iter().filter_map(|it| Some((it, it.rows.first()?.positions_by_name(declared)?)));
            let by_name = by_name.filter(|(sample, _)| sample.rows[0].fits(sample.width));
            if let Some((sample, positions)) = by_name.max_by_key(|(sample, _)| sample.rows[0].extent()) {
                return Ok(Self { positions, width: sample.rows[0].extent(), ..Self::at(sample, 0, true, skip) });
            }
        }
        let has_header = options.header.unwrap_or(declared.is_none());
        let start = |sample: &Sample| if may_have_title && has_header { sample.header() } else { 0 };
        let sample = choose(&samples, text, |it| Some((it.agreement(start(it), declared)?, Reverse(start(it)))));
        if let (Some(declared), Some(first), None | Some(true)) =
            (declared, sample.rows.get(start(sample)), options.header)
        {
            let places = first.cells.iter().map(|cell| declared.iter().position(|name| *name == normalized_name(cell)));
            let named: Vec<_> = places.zip(0..).filter_map(|(declared, own)| Some((declared?, own))).collect();
            let is_in_doubt = options.header.is_none() || named.iter().any(|(declared, own)| declared != own);
            if is_in_doubt && named.len() > 1 && named.len() * 2 > declared.len() {
                return Err(format!(
                    "line {}: the header `{}` differs from the declared columns; --csv header=false --csv skip={0} reads them by position",
                    first.line,
                    first.cells.join(", ")
                ));
            }
        }
        let mut layout = Self::at(sample, start(sample), has_header, skip);
        if let Some((header, below)) = sample.rows[start(sample)..].split_first().filter(|_| has_header) {
            layout.units_line = remarks::units_to_skip(below, options)?;
            layout.warnings = remarks::warnings(header, below, options, declared.is_some());
        }
        Ok(layout)
    }

    fn at(sample: &Sample, at: usize, has_header: bool, skip: u64) -> Self {
        let first = sample.rows.get(at);
        Self {
            delimiter: sample.delimiter,
            first_line: first.filter(|_| has_header).map_or(skip + 1, |row| row.line),
            header: first.filter(|_| has_header).map(|row| row.cells.clone()),
            width: first.map_or(0, |row| row.cells.len()),
            positions: Vec::new(),
            units_line: None,
            quotes_only_at_need: first.is_none_or(|row| !row.has_needless_quotes),
            format: TextFormat::PLAIN,
            warnings: Vec::new(),
            has_title: at > 0 || skip > 0,
        }
    }

    /// Whether a space follows each delimiter, and so is no part of the text after it.
    pub(super) fn is_padded(&self) -> bool {
        let is_padded = |names: &Vec<String>| names.len() > 1 && names[1..].iter().all(|name| name.starts_with(' '));
        self.header.as_ref().is_some_and(is_padded)
    }
}

/// The sample with the best score, or the first if none has one.
fn choose<'a, S: Ord>(samples: &'a [Sample], text: &str, score: impl Fn(&Sample) -> Option<S>) -> &'a Sample {
    let best = samples.iter().filter_map(&score).max();
    let tied: Vec<_> = samples.iter().filter(|sample| best.is_some() && score(sample) == best).collect();
    match tied[..] {
        [] => &samples[0],
        [only] => only,
        [first, second, ..] if first.delimiter == b',' => {
            if second.has_only_decimal_commas() {
                second
            } else {
                first
            }
        }
        [first, ..] => {
            let sniffed = Sniffer::new().sniff_bytes(text.as_bytes()).ok().map(|found| found.dialect.delimiter);
            tied.iter().find(|sample| Some(sample.delimiter) == sniffed).unwrap_or(&first)
        }
    }
}
