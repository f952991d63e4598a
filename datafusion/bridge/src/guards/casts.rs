//! DataFusion trusts casts too far.
//!
//! Its Parquet scan turns `CAST(price AS INT) = 5` into `price = 5.00`, and skips row groups by the casts of their
//! bounds. Its operators take rows that are sorted by a timestamp for sorted by the time of day. So such casts are put
//! inside a function that returns its argument.

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, SchemaRef};
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{DFSchema, Result, ScalarValue};
use datafusion::datasource::physical_plan::FileScanConfig;
use datafusion::logical_expr::{Expr, ExprSchemable};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::expressions::{BinaryExpr, CastExpr, Literal};
use datafusion::physical_expr_adapter::{
    DefaultPhysicalExprAdapterFactory, PhysicalExprAdapter, PhysicalExprAdapterFactory,
};

use super::unary::OPAQUE;
use crate::functions::COMPARISONS;

/// Guards `expr` itself if it is a cast, or its operands if it is a comparison.
pub(super) fn guard(expr: &mut Expr, schema: &DFSchema) -> Result<()> {
    match expr {
        Expr::Cast(cast)
            if cast.field.data_type().is_temporal()
                && cast.expr.get_type(schema).is_ok_and(|from| breaks_order(&from, cast.field.data_type())) =>
        {
            OPAQUE.wrap(expr)?;
        }
        // Its NULLs come where the values were that did not fit.
        Expr::TryCast(_) => OPAQUE.wrap(expr)?,
        Expr::BinaryExpr(binary) if COMPARISONS.iter().any(|(op, _)| *op == binary.op) => {
            guard_operand(&mut binary.left, std::slice::from_ref(&binary.right), schema)?;
            guard_operand(&mut binary.right, std::slice::from_ref(&binary.left), schema)?;
        }
        Expr::InList(list) => guard_operand(&mut list.expr, &list.list, schema)?,
        Expr::Between(between) => {
            guard_operand(&mut between.expr, &[(*between.low).clone(), (*between.high).clone()], schema)?;
        }
        _ => {}
    }
    Ok(())
}

/// A column among `others` may become a literal too, in a file where it is constant.
fn guard_operand(operand: &mut Expr, others: &[Expr], schema: &DFSchema) -> Result<()> {
    let mut part = &*operand;
    loop {
        part = match part {
            Expr::Negative(inner) => inner,
            Expr::Cast(cast) => {
                let Ok(from) = cast.expr.get_type(schema) else { return Ok(()) };
                if !others.iter().all(|other| is_safe_to_compare(&from, cast.field.data_type(), other.as_literal())) {
                    return OPAQUE.wrap(operand);
                }
                &cast.expr
            }
            _ => return Ok(()),
        };
    }
}

/// Whether a cast between temporal types may put a later value before an earlier one.
fn breaks_order(from: &DataType, to: &DataType) -> bool {
    use DataType::{Date32, Date64, Duration, Time32, Time64, Timestamp};
    match (from, to) {
        // Between two zones the instant stays.
        (Timestamp(_, from), Timestamp(_, to)) => from.is_none() && to.is_some(),
        (Timestamp(_, zone), Date32 | Date64) => zone.is_some(),
        (Date32 | Date64, Date32 | Date64 | Timestamp(..)) => false,
        (Time32(_) | Time64(_), Time32(_) | Time64(_)) | (Duration(_), Duration(_)) => false,
        _ => from.is_temporal() && from != to,
    }
}

/// Whether DataFusion is right about a comparison of such a cast with `other`, which is `None` if it is no literal.
fn is_safe_to_compare(from: &DataType, to: &DataType, other: Option<&ScalarValue>) -> bool {
    match (from, to) {
        (DataType::Dictionary(_, from), to) => is_safe_to_compare(from, to, other),
        (from, DataType::Dictionary(_, to)) => is_safe_to_compare(from, to, other),
        _ if from == to || from.is_null() || from.is_string() || to.is_string() => true,
        _ if from.is_temporal() && to.is_temporal() && breaks_order(from, to) => false,
        // It moves the cast to the literal, and cuts off the digits that the coarser unit lacks.
        (DataType::Timestamp(coarse, _), DataType::Timestamp(fine, _)) if coarse < fine => {
            other.is_some_and(|value| value.cast_to(from).and_then(|it| it.cast_to(to)).is_ok_and(|it| it == *value))
        }
        _ if from.is_temporal() && to.is_temporal() => true,
        _ if from.is_numeric() && to.is_floating() => true,
        _ => scale_of(from).zip(scale_of(to)).is_some_and(|(from, to)| 0 <= from && from <= to),
    }
}

/// The decimal places of an exact number.
fn scale_of(data_type: &DataType) -> Option<i8> {
    match data_type {
        DataType::Decimal32(_, scale)
        | DataType::Decimal64(_, scale)
        | DataType::Decimal128(_, scale)
        | DataType::Decimal256(_, scale) => Some(*scale),
        other => other.is_integer().then_some(0),
    }
}

/// Guards the casts that a scan adds itself, where a file has another type than its table.
pub(super) fn guard_file_types(scan: &mut FileScanConfig) {
    let own = scan.expr_adapter_factory.take().unwrap_or_else(|| Arc::new(DefaultPhysicalExprAdapterFactory));
    scan.expr_adapter_factory = Some(Arc::new(AdapterFactory(own)));
}

#[derive(Debug)]
struct AdapterFactory(Arc<dyn PhysicalExprAdapterFactory>);

impl PhysicalExprAdapterFactory for AdapterFactory {
    fn create(&self, table: SchemaRef, file: SchemaRef) -> Result<Arc<dyn PhysicalExprAdapter>> {
        let is_alike = table.fields() == file.fields();
        let inner = self.0.create(table, file.clone())?;
        Ok(if is_alike { inner } else { Arc::new(Adapter { inner, file }) })
    }
}

#[derive(Debug)]
struct Adapter {
    inner: Arc<dyn PhysicalExprAdapter>,
    file: SchemaRef,
}

impl Adapter {
    fn guarded(&self, operand: &Arc<dyn PhysicalExpr>, other: &Arc<dyn PhysicalExpr>) -> Result<Arc<dyn PhysicalExpr>> {
        let literal = other.downcast_ref::<Literal>().map(Literal::value);
        let mut part = operand;
        while let Some(cast) = part.downcast_ref::<CastExpr>() {
            part = cast.expr();
            if !is_safe_to_compare(&part.data_type(&self.file)?, cast.cast_type(), literal) {
                return OPAQUE.around(operand.clone(), &self.file);
            }
        }
        Ok(operand.clone())
    }
}

impl PhysicalExprAdapter for Adapter {
    fn rewrite(&self, expr: Arc<dyn PhysicalExpr>) -> Result<Arc<dyn PhysicalExpr>> {
        let guard = |part: Arc<dyn PhysicalExpr>| match part.downcast_ref::<BinaryExpr>() {
            Some(binary) if binary.left().is::<CastExpr>() || binary.right().is::<CastExpr>() => {
                let left = self.guarded(binary.left(), binary.right())?;
                let right = self.guarded(binary.right(), binary.left())?;
                part.with_new_children(vec![left, right]).map(Transformed::yes)
            }
            _ => Ok(Transformed::no(part)),
        };
        self.inner.rewrite(expr)?.transform_up(guard).data()
    }
}
