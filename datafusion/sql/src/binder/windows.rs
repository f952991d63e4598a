//! Named windows. The binder knows them only in the select list, and only where nothing is added to them.

use datafusion::sql::planner::IdentNormalizer;
use datafusion::sql::sqlparser::ast::{
    Expr, Function, Ident, NamedWindowDefinition, NamedWindowExpr, OrderByExpr, Select, Spanned, WindowFrameBound,
    WindowSpec, WindowType,
};
use datafusion::sql::sqlparser::tokenizer::Span;
use hashbrown::HashMap;

use super::tree::each_own_expr;
use crate::{Error, Place, Result};

fn fault(name: &Ident, what: &str) -> Error {
    Error::Sql { place: Some(Place::from(name.span.start)), message: format!("the window `{}` {what}", name.value) }
}

struct Definitions<'a> {
    names: &'a IdentNormalizer,
    windows: HashMap<String, WindowSpec>,
}

impl Definitions<'_> {
    fn get(&self, name: &Ident) -> Result<WindowSpec> {
        self.windows.get(&self.names.normalize(name.clone())).cloned().ok_or_else(|| fault(name, "is not defined"))
    }

    /// `own` with all that it takes from the window that it names.
    fn complete(&self, own: WindowSpec) -> Result<WindowSpec> {
        let Some(name) = &own.window_name else { return Ok(own) };
        let mut whole = self.get(name)?;
        if !own.partition_by.is_empty() {
            return Err(fault(name, "cannot be given another PARTITION BY"));
        }
        if !own.order_by.is_empty() && !whole.order_by.is_empty() {
            return Err(fault(name, "has an ORDER BY already"));
        }
        if whole.window_frame.is_some() && (own.window_frame.is_some() || !own.order_by.is_empty()) {
            return Err(fault(name, "has a frame, so nothing can be added to it"));
        }
        whole.order_by.extend(own.order_by);
        whole.window_frame = whole.window_frame.or(own.window_frame);
        Ok(whole)
    }
}

/// Spells out each use of the named windows of `select`, and removes them.
pub(super) fn inline(select: &mut Select, order_by: &mut [OrderByExpr], names: &IdentNormalizer) -> Result<()> {
    if select.named_window.is_empty() {
        return Ok(());
    }
    let mut definitions = Definitions { names, windows: HashMap::new() };
    for NamedWindowDefinition(name, definition) in std::mem::take(&mut select.named_window) {
        let window = match definition {
            NamedWindowExpr::NamedWindow(other) => definitions.get(&other)?,
            NamedWindowExpr::WindowSpec(own) => definitions.complete(own)?,
        };
        if definitions.windows.insert(names.normalize(name.clone()), window).is_some() {
            return Err(fault(&name, "is defined twice"));
        }
    }
    let mut outcome = Ok(());
    let mut spell_out = |expr: &mut Expr| {
        let Expr::Function(Function { over: Some(over), .. }) = expr else { return };
        let whole = match over {
            WindowType::NamedWindow(name) => definitions.get(name),
            WindowType::WindowSpec(own) => definitions.complete(own.clone()),
        };
        match whole {
            Ok(whole) => *over = WindowType::WindowSpec(whole),
            Err(error) => outcome = Err(error),
        }
    };
    each_own_expr(select, &mut spell_out);
    order_by.iter_mut().for_each(|key| each_own_expr(key, &mut spell_out));
    outcome
}

/// Refuses a name that is left, which the binder may ignore.
pub(super) fn check_inlined(function: &Function) -> Result<()> {
    match &function.over {
        Some(WindowType::NamedWindow(name) | WindowType::WindowSpec(WindowSpec { window_name: Some(name), .. })) => {
            Err(fault(name, "is not defined"))
        }
        _ => Ok(()),
    }
}

/// Where the offsets of the frame of `function` stand.
pub(super) fn frame_bounds(function: &Function) -> impl Iterator<Item = Span> {
    let frame = match &function.over {
        Some(WindowType::WindowSpec(window)) => window.window_frame.as_ref(),
        _ => None,
    };
    let bounds = frame.into_iter().flat_map(|frame| std::iter::once(&frame.start_bound).chain(&frame.end_bound));
    bounds.filter_map(|bound| match bound {
        WindowFrameBound::Preceding(offset) | WindowFrameBound::Following(offset) => Some(offset.as_ref()?.span()),
        WindowFrameBound::CurrentRow => None,
    })
}
