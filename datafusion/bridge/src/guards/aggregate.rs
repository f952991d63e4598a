//! A built-in aggregate function with some of its accumulators replaced.

use std::fmt::Debug;
use std::hash::Hash;
use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, FieldRef};
use datafusion::common::{Result, ScalarValue};
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::utils::AggregateOrderSensitivity;
use datafusion::logical_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, GroupsAccumulator, ReversedUDAF, Signature,
};

/// The accumulators for a function whose result does not depend on the order of its rows.
pub(super) trait Accumulators: Debug + Eq + Hash + Send + Sync + Sized + 'static {
    /// What sets the name apart from that of the built-in function, as a cluster finds functions by name.
    const PREFIX: &'static str;

    /// Whether it has an accumulator for many groups at once, where the built-in function has.
    const HAS_GROUPED: bool = true;

    fn plain(&self, built_in: &AggregateUDF, call: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        built_in.accumulator(call)
    }

    fn sliding(&self, built_in: &AggregateUDF, call: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        built_in.create_sliding_accumulator(call)
    }

    fn grouped(&self, built_in: &AggregateUDF, call: AccumulatorArgs) -> Result<Box<dyn GroupsAccumulator>> {
        built_in.create_groups_accumulator(call)
    }

    fn state_fields(&self, built_in: &AggregateUDF, call: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        built_in.state_fields(call)
    }

    fn replacing(self, built_in: &Arc<AggregateUDF>) -> AggregateUDF {
        let name = format!("{}_{}", Self::PREFIX, built_in.name());
        Guarded { name, built_in: built_in.clone(), accumulators: self }.into()
    }
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Guarded<A> {
    name: String,
    built_in: Arc<AggregateUDF>,
    accumulators: A,
}

impl<A: Accumulators> AggregateUDFImpl for Guarded<A> {
    fn name(&self) -> &str {
        &self.name
    }

    fn signature(&self) -> &Signature {
        self.built_in.signature()
    }

    fn coerce_types(&self, arguments: &[DataType]) -> Result<Vec<DataType>> {
        self.built_in.coerce_types(arguments)
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        self.built_in.return_type(arguments)
    }

    fn is_nullable(&self) -> bool {
        self.built_in.is_nullable()
    }

    fn default_value(&self, data_type: &DataType) -> Result<ScalarValue> {
        self.built_in.default_value(data_type)
    }

    fn order_sensitivity(&self) -> AggregateOrderSensitivity {
        AggregateOrderSensitivity::Insensitive
    }

    fn reverse_expr(&self) -> ReversedUDAF {
        ReversedUDAF::Identical
    }

    fn state_fields(&self, call: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        self.accumulators.state_fields(&self.built_in, call)
    }

    fn accumulator(&self, call: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        self.accumulators.plain(&self.built_in, call)
    }

    fn create_sliding_accumulator(&self, call: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        self.accumulators.sliding(&self.built_in, call)
    }

    fn groups_accumulator_supported(&self, call: AccumulatorArgs) -> bool {
        A::HAS_GROUPED && self.built_in.groups_accumulator_supported(call)
    }

    fn create_groups_accumulator(&self, call: AccumulatorArgs) -> Result<Box<dyn GroupsAccumulator>> {
        self.accumulators.grouped(&self.built_in, call)
    }
}
