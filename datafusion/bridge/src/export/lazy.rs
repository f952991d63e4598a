//! Expressions that decide for themselves on which rows their operands are evaluated.
//!
//! DataFusion evaluates all arguments of a function first. So the operands are compiled into the function, whose
//! arguments are just the columns and subqueries that those read. Only this process can run one.

use std::sync::Arc;

use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, RecordBatch, RecordBatchOptions, new_empty_array, new_null_array,
};
use datafusion::arrow::compute::kernels::zip::zip;
use datafusion::arrow::compute::{and_kleene, concat, is_null, or_kleene};
use datafusion::arrow::datatypes::{DataType, Field, Schema};
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{DFSchema, DataFusionError, Result};
use datafusion::execution::SessionState;
use datafusion::logical_expr::physical_planning_context::PhysicalPlanningContext;
use datafusion::logical_expr::{
    ColumnarValue, Expr, ExprSchemable, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, TypeSignature,
    Volatility, ident,
};
use datafusion::physical_expr::{PhysicalExpr, create_physical_expr};
use indexmap::IndexSet;

use crate::guarded_expr;

/// A prefilter keeps so many rows around one that fails, rather than search on.
const FEWEST_PREFILTERED_ROWS: usize = 64;

/// How operands give a result.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Evaluation {
    Coalesce,
    And,
    Or,
    Try,
    Prefilter,
    /// The one operand, whose arguments are thus evaluated once however often it reads them.
    Let,
}

/// The name by which an operand reads the argument at `position`.
pub(super) fn parameter(position: usize) -> String {
    format!("${position}")
}

/// `operands` over an `input`, as one call.
pub(super) fn call(
    evaluation: Evaluation,
    operands: Vec<Expr>,
    input: &DFSchema,
    state: &SessionState,
) -> Result<Expr> {
    let mut arguments = IndexSet::new();
    let mut cut_out = |part: Expr| match part {
        Expr::Column(_) | Expr::ScalarSubquery(_) => {
            Ok(Transformed::yes(ident(parameter(arguments.insert_full(part).0))))
        }
        _ => Ok(Transformed::no(part)),
    };
    let operands =
        operands.into_iter().map(|operand| operand.transform_up(&mut cut_out).data()).collect::<Result<_>>()?;
    call_with(evaluation, operands, arguments.into_iter().collect(), input, state)
}

/// The [parameters](parameter) for `arguments` over an `input`.
pub(super) fn parameters(arguments: &[Expr], input: &DFSchema) -> Result<DFSchema> {
    let field = |(position, it): (usize, &Expr)| Ok(Field::new(parameter(position), it.get_type(input)?, true));
    DFSchema::try_from(Schema::new(arguments.iter().enumerate().map(field).collect::<Result<Vec<_>>>()?))
}

/// Likewise, for `operands` that read parameters.
pub(super) fn call_with(
    evaluation: Evaluation,
    operands: Vec<Expr>,
    arguments: Vec<Expr>,
    input: &DFSchema,
    state: &SessionState,
) -> Result<Expr> {
    let parameters = parameters(&arguments, input)?;
    let volatility = if operands.iter().any(Expr::is_volatile) { Volatility::Volatile } else { Volatility::Immutable };
    let context = PhysicalPlanningContext::default();
    let lower = |operand| {
        create_physical_expr(&guarded_expr(operand, &parameters)?, &parameters, state.execution_props(), &context)
    };
    let operands = operands.into_iter().map(lower).collect::<Result<Vec<_>>>()?;
    let data_type = operands.first().map_or(Ok(DataType::Null), |first| first.data_type(parameters.as_arrow()))?;
    let signature = Signature::one_of(vec![TypeSignature::Nullary, TypeSignature::VariadicAny], volatility);
    Ok(ScalarUDF::from(Lazy { evaluation, operands, data_type, signature }).call(arguments))
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Lazy {
    evaluation: Evaluation,
    operands: Vec<Arc<dyn PhysicalExpr>>,
    data_type: DataType,
    signature: Signature,
}

impl Lazy {
    /// Each operand on the rows that those before it leave open.
    fn in_turn(&self, rows: &RecordBatch) -> Result<ArrayRef> {
        let mut result = self.operands[0].evaluate(rows)?.into_array(rows.num_rows())?;
        for operand in &self.operands[1..] {
            let open = match self.evaluation {
                Evaluation::And => result.as_boolean().iter().map(|truth| Some(truth != Some(false))).collect(),
                Evaluation::Or => result.as_boolean().iter().map(|truth| Some(truth != Some(true))).collect(),
                _ => is_null(&result)?,
            };
            if open.true_count() == 0 {
                break;
            }
            let next = operand.evaluate_selection(rows, &open)?.into_array(rows.num_rows())?;
            result = match self.evaluation {
                Evaluation::And => Arc::new(and_kleene(result.as_boolean(), next.as_boolean())?),
                Evaluation::Or => Arc::new(or_kleene(result.as_boolean(), next.as_boolean())?),
                _ => zip(&open, &next, &result)?,
            };
        }
        Ok(result)
    }

    /// The operand, on ever smaller parts of the rows as long as it fails.
    fn around_failures(&self, rows: &RecordBatch) -> Result<ArrayRef> {
        let count = rows.num_rows();
        let error = match self.operands[0].evaluate(rows) {
            Ok(values) => return values.into_array(count),
            Err(error) => error,
        };
        match self.evaluation {
            _ if matches!(error.find_root(), DataFusionError::ResourcesExhausted(_)) => Err(error),
            Evaluation::Prefilter if count <= FEWEST_PREFILTERED_ROWS => {
                Ok(Arc::new(BooleanArray::from(vec![true; count])))
            }
            _ if count <= 1 => Ok(new_null_array(&self.data_type, count)),
            _ => {
                let first = self.around_failures(&rows.slice(0, count / 2))?;
                let second = self.around_failures(&rows.slice(count / 2, count - count / 2))?;
                Ok(concat(&[&*first as &dyn Array, &*second])?)
            }
        }
    }
}

impl ScalarUDFImpl for Lazy {
    fn name(&self) -> &str {
        match self.evaluation {
            Evaluation::Coalesce => "lazy_coalesce",
            Evaluation::And => "lazy_and",
            Evaluation::Or => "lazy_or",
            Evaluation::Try => "try",
            Evaluation::Prefilter => "prefilter",
            Evaluation::Let => "let",
        }
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(self.data_type.clone())
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        if call.number_rows == 0 {
            return Ok(ColumnarValue::Array(new_empty_array(&self.data_type)));
        }
        let columns = call.args.into_iter().map(|it| it.into_array(call.number_rows)).collect::<Result<Vec<_>>>()?;
        let field = |(position, it): (usize, &ArrayRef)| Field::new(parameter(position), it.data_type().clone(), true);
        let schema = Schema::new(columns.iter().enumerate().map(field).collect::<Vec<_>>());
        let options = RecordBatchOptions::new().with_row_count(Some(call.number_rows));
        let rows = RecordBatch::try_new_with_options(Arc::new(schema), columns, &options)?;
        Ok(ColumnarValue::Array(match self.evaluation {
            Evaluation::Try | Evaluation::Prefilter => self.around_failures(&rows)?,
            _ => self.in_turn(&rows)?,
        }))
    }
}
