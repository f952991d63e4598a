//! Providers that are written in TOML. `docs/providers.md` has the format.

mod document;
mod error;
mod guard;
mod names;
mod syntax;

use std::fmt;
use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use toml::Spanned;
use vaterite_algebra::{ClassId, Plan};

use self::document::Declaration;
pub use self::error::FormulaFileError;
use self::error::{SpannedError, unknown};
use self::names::Scope;
use crate::erased::ErasedKind;
use crate::{Estimate, Formula, Host, Kind, Nature, Provider, Result};

const MOST_FILE_BYTES: usize = 1 << 20;
/// The time to compile a dispatcher grows with this.
const MOST_TERMS: usize = 20_000;

/// Reads providers from formula files. It knows which kinds a file may set, and which classes it may name.
///
/// ```
/// use vaterite_metadata::{FormulaLoader, Providers};
///
/// let file = r#"
///     [[handler]]
///     kind = "row_count"
///     class = "Filter"
///     formula = "max(input.rows * 0.2, 1)"
/// "#;
/// let providers = Providers::built_in().with_first(FormulaLoader::new().parse("fifth.toml", file)?);
///
/// let refused = FormulaLoader::new().parse("fifth.toml", &file.replace("Filter", "Fliter")).unwrap_err();
/// assert_eq!(refused.to_string(), "fifth.toml:4: unknown class `Fliter`; did you mean `Filter`?");
/// # Ok::<(), vaterite_metadata::FormulaFileError>(())
/// ```
#[must_use]
pub struct FormulaLoader<H: Host = Plan> {
    /// `None` stands for every class that is registered when a file is read.
    classes: Option<Vec<ClassId>>,
    estimates: Vec<ErasedKind>,
    targets: Vec<Target<H>>,
}

/// A kind that a formula file can override.
struct Target<H: Host> {
    name: &'static str,
    kind: ErasedKind,
    add: Box<AddHandler<H>>,
    /// It is there if the kind is about a column.
    add_for_column: Option<AddForColumn<H>>,
}

type AddForColumn<H> = fn(Provider<H>, ClassId, Formula, &str) -> Result<Provider<H>>;
type AddHandler<H> = dyn Fn(Provider<H>, ClassId, Formula) -> Result<Provider<H>> + Send + Sync;

impl FormulaLoader {
    /// For the nodes of a [`Plan`]: every built-in estimate that is a number, and every registered class.
    ///
    /// `vaterite_planner::cost::formula_loader` knows the costs too.
    pub fn new() -> Self {
        Self::of_classes(None)
            .with_column_guard(crate::Selectivity)
            .with_column_guard(crate::DistinctRowCount)
            .with_column_guard(crate::PopulationSize)
            .with_column_guard(crate::ColumnWidth)
            .with_column_guard(crate::NullFraction)
            .with_column_guard(crate::NullCount)
            .with_column_guard(crate::OriginNullCount)
    }

    fn with_column_guard<K: Kind<Args: guard::AboutColumn, Value = Estimate>>(mut self, _kind: K) -> Self {
        for target in self.targets.iter_mut().filter(|target| target.name == K::NAME) {
            target.add_for_column = Some(guard::for_column::<K>);
        }
        self
    }
}

impl Default for FormulaLoader {
    fn default() -> Self {
        Self::new()
    }
}

impl<H: Host> FormulaLoader<H> {
    /// For another optimizer's nodes, which are of these classes or their ancestors.
    pub fn for_host(classes: impl IntoIterator<Item = ClassId>) -> Self {
        Self::of_classes(Some(classes.into_iter().flat_map(ClassId::ancestry).collect()))
    }

    fn of_classes(classes: Option<Vec<ClassId>>) -> Self {
        Self { classes, estimates: Vec::new(), targets: Vec::new() }
            .with_kind(crate::RowCount)
            .with_kind(crate::RowWidth)
            .with_kind(crate::OutputBytes)
            .with_kind(crate::Selectivity)
            .with_kind(crate::DistinctRowCount)
            .with_kind(crate::PopulationSize)
            .with_kind(crate::ColumnWidth)
            .with_kind(crate::NullFraction)
            .with_kind(crate::NullCount)
            .with_kind(crate::OriginNullCount)
            .with_kind(crate::PercentageOriginalRows)
            .with_kind(crate::Memory)
            .with_kind(crate::PhaseMemory)
            .with_kind(crate::Parallelism)
    }

    /// Lets files set a kind of yours, by its [`Kind::NAME`], and read it if it has no arguments.
    pub fn with_kind<K: Kind<Value = Estimate>>(mut self, _kind: K) -> Self {
        let kind = ErasedKind::of::<K>();
        self.estimates.push(kind);
        self.targets.push(Target {
            name: K::NAME,
            kind,
            add: Box::new(|provider, class, formula| provider.class_formula::<K>(class, formula)),
            add_for_column: None,
        });
        self
    }

    /// Lets files set one number, called `name`, within a kind whose value is more than a number.
    ///
    /// A formula's `rest` is what `read` finds in the answer of the rest of the chain, and `write` puts its result into
    /// that answer. The formula is compiled like any other, and calls those two.
    pub fn with_figure<K: Kind>(
        mut self,
        name: &'static str,
        read: impl Fn(&K::Value, &K::Args) -> f64 + Send + Sync + 'static,
        write: impl Fn(K::Value, &K::Args, f64) -> K::Value + Send + Sync + 'static,
    ) -> Self {
        const { assert!(matches!(K::NATURE, Nature::Estimate), "a formula cannot state a fact") };
        let figure = Arc::new(crate::provider::Figure::<K> { read: Box::new(read), write: Box::new(write) });
        let add = move |provider: Provider<H>, class, formula| provider.class_figure(class, formula, figure.clone());
        self.targets.push(Target { name, kind: ErasedKind::of::<K>(), add: Box::new(add), add_for_column: None });
        self
    }

    /// The provider that a file describes, named after its path.
    pub fn load(&self, path: impl AsRef<Path>) -> Result<Provider<H>, FormulaFileError> {
        // A bare word could be the name of a provider of ours, such as `costs`, which a chain takes only once.
        let is_bare = path.as_ref().file_stem() == Some(path.as_ref().as_os_str());
        let file = format!("{}{}", if is_bare { "./" } else { "" }, path.as_ref().display());
        let mut bytes = Vec::new();
        let read = File::open(path).and_then(|it| it.take(MOST_FILE_BYTES as u64 + 1).read_to_end(&mut bytes));
        read.map_err(|cause| whole_file(&file, format!("cannot read it: {cause}")))?;
        check_size(&file, bytes.len())?;
        // A byte-order mark decides, if there is one.
        match encoding_rs::UTF_8.decode(&bytes) {
            (text, _, false) => self.parse(&file, &text),
            (text, encoding, true) => {
                let fault =
                    SpannedError::at(text.find('\u{fffd}').unwrap_or(0), format!("this is not {}", encoding.name()));
                Err(located(&file, &text, fault))
            }
        }
    }

    /// The provider that `text` describes. It is called `name`, in errors too.
    pub fn parse(&self, name: &str, text: &str) -> Result<Provider<H>, FormulaFileError> {
        check_size(name, text.len())?;
        let text = text.trim_start_matches('\u{feff}');
        self.provider(name, text).map_err(|fault| located(name, text, fault))
    }

    fn provider(&self, name: &str, text: &str) -> Result<Provider<H>, SpannedError> {
        let declarations = document::declarations(text)?;
        let mut provider = Provider::for_host(name);
        if declarations.iter().any(|it| it.table.is_some()) {
            provider = guard::register(provider).unwatched();
        }
        let mut terms = 0;
        for declaration in &declarations {
            let target = self.target(&declaration.kind)?;
            let classes = self.classes(&declaration.class)?;
            let start = declaration.formula.span().start;
            let place = place(text, declaration);
            for class in classes {
                let formula = self.formula(text, declaration, target, class)?;
                terms += formula.term_count();
                if terms > MOST_TERMS {
                    return Err(SpannedError::at(start, format!("the file is past the limit of {MOST_TERMS} terms")));
                }
                let added = match (&declaration.column, target.add_for_column) {
                    (None, _) => (target.add)(provider, class, formula),
                    (Some(column), Some(add)) => add(provider, class, formula, column.get_ref()),
                    (Some(column), None) => {
                        let cause = format!("`{}` is not about a column, so it takes no `column`", target.name);
                        return Err(SpannedError::at(column.span().start, cause));
                    }
                };
                provider = added.map_err(|cause| SpannedError::at(start, cause))?.declared_at(target.name, &place);
            }
        }
        Ok(provider)
    }

    fn formula(
        &self,
        text: &str,
        handler: &Declaration,
        target: &Target<H>,
        class: ClassId,
    ) -> Result<Formula, SpannedError> {
        let settable: Vec<&str> = self.targets.iter().map(|target| target.name).collect();
        let scope = Scope { class, answered: target.kind, estimates: &self.estimates, settable: &settable };
        let written = handler.formula.get_ref();
        let span = handler.formula.span();
        let formula = syntax::parse(written, &|name| scope.resolve(name)).map_err(|fault| {
            // Escapes make the value differ from what the file shows. Then its first line has to do.
            let shown = text.get(span.clone()).and_then(|quoted| quoted.find(written.as_str()));
            SpannedError { offset: span.start + shown.map_or(0, |at| at + fault.offset), ..fault }
        })?;
        Ok(match &handler.table {
            Some(table) => guard::only_for_table(formula, table.get_ref()),
            None => formula,
        })
    }

    fn target(&self, name: &Spanned<String>) -> Result<&Target<H>, SpannedError> {
        let start = name.span().start;
        let name = name.get_ref();
        self.targets.iter().rfind(|target| target.name == name).ok_or_else(|| {
            let cause = match Provider::built_in().entries.iter().find(|entry| entry.kind.name == name) {
                Some(entry) if entry.kind.nature == Nature::Fact => {
                    format!("`{name}` is a fact, and a formula can set only an estimate or a cost")
                }
                _ => unknown("kind", name, self.targets.iter().map(|target| target.name)),
            };
            SpannedError::at(start, cause)
        })
    }

    /// Two crates may each have a class of one name.
    fn classes(&self, name: &Spanned<String>) -> Result<Vec<ClassId>, SpannedError> {
        let mut known = self.classes.clone().unwrap_or_else(|| ClassId::all().collect());
        known.sort_unstable();
        known.dedup();
        let names: Vec<Arc<str>> = known.iter().map(|class| class.name()).collect();
        known.retain(|class| *class.name() == **name.get_ref());
        if known.is_empty() {
            return Err(SpannedError::at(
                name.span().start,
                unknown("class", name.get_ref(), names.iter().map(|it| &**it)),
            ));
        }
        Ok(known)
    }
}

fn whole_file(file: &str, cause: String) -> FormulaFileError {
    FormulaFileError { file: file.to_owned(), line: None, cause }
}

fn check_size(file: &str, bytes: usize) -> Result<(), FormulaFileError> {
    if bytes <= MOST_FILE_BYTES {
        return Ok(());
    }
    Err(whole_file(file, format!("the file is past the limit of {MOST_FILE_BYTES} bytes")))
}

fn line_at(text: &str, offset: usize) -> usize {
    1 + text.bytes().take(offset).filter(|&byte| byte == b'\n').count()
}

fn located(file: &str, text: &str, fault: SpannedError) -> FormulaFileError {
    FormulaFileError { line: Some(line_at(text, fault.offset)), ..whole_file(file, fault.cause) }
}

/// The line of a handler, and its guards.
fn place(text: &str, handler: &Declaration) -> String {
    let guards = [("table", &handler.table), ("column", &handler.column)];
    let guards = guards.iter().filter_map(|(name, value)| Some(format!(", {name} = {:?}", value.as_ref()?.get_ref())));
    format!("line {}{}", line_at(text, handler.kind.span().start), guards.collect::<String>())
}

impl<H: Host> fmt::Debug for FormulaLoader<H> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.targets.iter().map(|target| target.name)).finish()
    }
}
