//! From DataFusion's expressions to those of a kernel, where one gives the very same values.

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Schema};
use datafusion::common::ScalarValue;
use datafusion::logical_expr::Operator;
use datafusion::physical_expr::ScalarFunctionExpr;
use datafusion::physical_expr::expressions::{
    BinaryExpr, CaseExpr, CastExpr, Column, IsNotNullExpr, IsNullExpr, Literal, NegativeExpr, NotExpr,
};
use datafusion::physical_plan::PhysicalExpr;
use vaterite_jit::{Scalar, ScalarOp, ScalarType};

/// Generating code recurses, and takes longer than it saves for an expression that is deeper than this.
const DEEPEST: usize = 48;

fn scalar_type(data_type: &DataType) -> Option<ScalarType> {
    let bytes = || u8::try_from(data_type.primitive_width()?).ok();
    Some(match data_type {
        DataType::Boolean => ScalarType::Boolean,
        DataType::Float32 | DataType::Float64 => ScalarType::Float(bytes()?),
        signed if signed.is_signed_integer() => ScalarType::Signed(bytes()?),
        unsigned if unsigned.is_unsigned_integer() => ScalarType::Unsigned(bytes()?),
        _ => return None,
    })
}

fn constant(value: &ScalarValue) -> Option<Scalar> {
    let bits = match *value {
        ScalarValue::Boolean(value) => value.map(u64::from),
        ScalarValue::Float32(value) => value.map(|value| value.to_bits().into()),
        ScalarValue::Float64(value) => value.map(f64::to_bits),
        ScalarValue::UInt64(value) => value,
        _ if value.data_type().is_integer() => {
            i64::try_from(value.cast_to(&DataType::Int64).ok()?).ok().map(|it| it as u64)
        }
        _ => return None,
    };
    Some(Scalar::Constant(scalar_type(&value.data_type())?, bits))
}

fn always_converts(from: ScalarType, to: ScalarType) -> bool {
    use ScalarType::{Float, Signed, Unsigned};
    match (from, to) {
        (Signed(from), Signed(to)) | (Unsigned(from), Signed(to) | Unsigned(to)) | (Float(from), Float(to)) => {
            from < to
        }
        (Signed(_) | Unsigned(_), Float(_)) => true,
        _ => false,
    }
}

/// Vaterite's plans give the floats that they compare one zero and one NaN. Generated code compares so anyway.
fn without_float_key(operand: &Arc<dyn PhysicalExpr>) -> &Arc<dyn PhysicalExpr> {
    match operand.downcast_ref::<ScalarFunctionExpr>().map(|call| (call.name(), call.args())) {
        Some(("float_key", [value])) => value,
        _ => operand,
    }
}

pub(super) struct Translator<'a> {
    pub(super) schema: &'a Schema,
    /// The position and the type of each column that the kernel reads.
    pub(super) inputs: Vec<(usize, ScalarType)>,
}

impl Translator<'_> {
    pub(super) fn translate(&mut self, expr: &Arc<dyn PhysicalExpr>) -> Option<Scalar> {
        let known = self.inputs.len();
        let translated = self.within(expr, DEEPEST);
        self.inputs.truncate(if translated.is_some() { usize::MAX } else { known });
        translated
    }

    fn type_of(&self, expr: &Arc<dyn PhysicalExpr>) -> Option<ScalarType> {
        scalar_type(&expr.data_type(self.schema).ok()?)
    }

    fn within(&mut self, expr: &Arc<dyn PhysicalExpr>, depth: usize) -> Option<Scalar> {
        let depth = depth.checked_sub(1)?;
        let not = |operand| Scalar::Not(Box::new(operand));
        Some(if let Some(column) = expr.downcast_ref::<Column>() {
            let input = (column.index(), self.type_of(expr)?);
            Scalar::Input(self.inputs.iter().position(|known| *known == input).unwrap_or_else(|| {
                self.inputs.push(input);
                self.inputs.len() - 1
            }))
        } else if let Some(literal) = expr.downcast_ref::<Literal>() {
            constant(literal.value())?
        } else if let Some(binary) = expr.downcast_ref::<BinaryExpr>() {
            self.binary(binary, depth)?
        } else if let Some(negation) = expr.downcast_ref::<NotExpr>() {
            not(self.within(negation.arg(), depth)?)
        } else if let Some(test) = expr.downcast_ref::<IsNullExpr>() {
            Scalar::IsNull(Box::new(self.within(test.arg(), depth)?))
        } else if let Some(test) = expr.downcast_ref::<IsNotNullExpr>() {
            not(Scalar::IsNull(Box::new(self.within(test.arg(), depth)?)))
        } else if let Some(negative) = expr.downcast_ref::<NegativeExpr>() {
            self.negation(negative.arg(), depth)?
        } else if let Some(call) = expr.downcast_ref::<ScalarFunctionExpr>() {
            self.checked_arithmetic(call, depth)?
        } else if let Some(cast) = expr.downcast_ref::<CastExpr>() {
            let (operand, target) = (self.within(cast.expr(), depth)?, scalar_type(cast.cast_type())?);
            always_converts(self.type_of(cast.expr())?, target).then(|| Scalar::Widen(target, Box::new(operand)))?
        } else {
            self.case(expr.downcast_ref::<CaseExpr>().filter(|case| case.expr().is_none())?, depth)?
        })
    }

    fn negation(&mut self, operand: &Arc<dyn PhysicalExpr>, depth: usize) -> Option<Scalar> {
        let has_sign = matches!(self.type_of(operand)?, ScalarType::Float(_) | ScalarType::Signed(_));
        has_sign.then_some(Scalar::Negate(Box::new(self.within(operand, depth)?)))
    }

    /// The functions by which Vaterite's plans compute integers that may overflow. Generated code faults there.
    fn checked_arithmetic(&mut self, call: &ScalarFunctionExpr, depth: usize) -> Option<Scalar> {
        let op = match (call.name(), call.args()) {
            ("vaterite_negate", [operand]) => return self.negation(operand, depth),
            ("vaterite_add", _) => ScalarOp::Add,
            ("vaterite_subtract", _) => ScalarOp::Subtract,
            ("vaterite_multiply", _) => ScalarOp::Multiply,
            _ => return None,
        };
        let [left, right] = call.args() else { return None };
        Some(Scalar::Binary(op, Box::new([self.within(left, depth)?, self.within(right, depth)?])))
    }

    fn case(&mut self, case: &CaseExpr, depth: usize) -> Option<Scalar> {
        let depth = depth.checked_sub(case.when_then_expr().len())?;
        let data_type = self.type_of(&case.when_then_expr().first()?.1)?;
        let mut branch = |result| self.within(result, depth).filter(|_| self.type_of(result) == Some(data_type));
        let mut chosen = case.else_expr().map_or(Some(Scalar::Constant(data_type, None)), &mut branch)?;
        let results = case.when_then_expr().iter().map(|(_, then)| branch(then)).collect::<Option<Vec<_>>>()?;
        for ((when, _), then) in case.when_then_expr().iter().zip(results).rev() {
            chosen = Scalar::If(Box::new([self.within(when, depth)?, then, chosen]));
        }
        Some(chosen)
    }

    fn binary(&mut self, binary: &BinaryExpr, depth: usize) -> Option<Scalar> {
        let a = self.within(without_float_key(binary.left()), depth)?;
        let b = self.within(without_float_key(binary.right()), depth)?;
        let data_type = self.type_of(binary.left()).filter(|&left| self.type_of(binary.right()) == Some(left))?;
        let of = |op, a, b| Scalar::Binary(op, Box::new([a, b]));
        let not = |operand| Scalar::Not(Box::new(operand));
        Some(match binary.op() {
            Operator::Plus => of(ScalarOp::Add, a, b),
            Operator::Minus => of(ScalarOp::Subtract, a, b),
            Operator::Multiply => of(ScalarOp::Multiply, a, b),
            Operator::Divide => of(ScalarOp::Divide, a, b),
            Operator::Modulo if !matches!(data_type, ScalarType::Float(_)) => of(ScalarOp::Remainder, a, b),
            Operator::Eq => of(ScalarOp::Equal, a, b),
            Operator::NotEq => not(of(ScalarOp::Equal, a, b)),
            Operator::Lt => of(ScalarOp::Less, a, b),
            Operator::GtEq => not(of(ScalarOp::Less, a, b)),
            Operator::Gt => of(ScalarOp::Less, b, a),
            Operator::LtEq => not(of(ScalarOp::Less, b, a)),
            Operator::IsNotDistinctFrom => of(ScalarOp::Same, a, b),
            Operator::IsDistinctFrom => not(of(ScalarOp::Same, a, b)),
            Operator::And => of(ScalarOp::And, a, b),
            Operator::Or => of(ScalarOp::Or, a, b),
            _ => return None,
        })
    }
}
