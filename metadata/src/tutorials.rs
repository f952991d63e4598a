//! The three ways to extend the framework from another crate.

pub mod add_a_node_class {
    //! # Add a node class
    //!
    //! A class is a type that implements [`Operator`](vaterite_algebra::Operator) and names its parent.
    //! A sub-class holds a value of its parent, and is served by the parent's handlers without further ado.
    //! A class under the root gets cautious answers, until a provider knows better.
    //!
    //! ```
    //! use std::sync::Arc;
    //! use vaterite_algebra::{Aggregate, AnyNode, DataType, Grouping, Nullability, Operator, Plan, Table};
    //! use vaterite_metadata::{Formula, Provider, Providers, Query, RowCount, UniqueKeys};
    //!
    //! /// An aggregate that relies on sorted input.
    //! #[derive(Debug, PartialEq, Eq, Hash)]
    //! struct SortedAggregate(Aggregate);
    //!
    //! impl Operator for SortedAggregate {
    //!     const NAME: &'static str = "SortedAggregate";
    //!     type Parent = Aggregate;
    //!     fn parent(&self) -> &Aggregate {
    //!         &self.0
    //!     }
    //! }
    //!
    //! /// Keeps every nth row.
    //! #[derive(Debug, PartialEq, Eq, Hash)]
    //! struct Stride(u32);
    //!
    //! impl Operator for Stride {
    //!     const NAME: &'static str = "Stride";
    //!     const FIELDS: &'static [&'static str] = &["step"];
    //!     type Parent = AnyNode;
    //!     fn parent(&self) -> &AnyNode {
    //!         &AnyNode
    //!     }
    //!     fn field(&self, name: &str, _: &Plan) -> Option<f64> {
    //!         (name == "step").then_some(self.0.into())
    //!     }
    //! }
    //!
    //! // Both handlers are declarative, so they become part of the generated code.
    //! let stride = Provider::new("stride")
    //!     .formula::<RowCount, Stride>(Formula::input(RowCount) / Formula::field("step"))?
    //!     .same_as_input::<UniqueKeys, Stride>();
    //! let providers = Providers::built_in().with_first(stride);
    //!
    //! let rides = Table::new("rides").with_column("dock", DataType::Int64, Nullability::Nullable).with_rows(900.0);
    //! let plan = Plan::new();
    //! let scan = plan.scan(&Arc::new(rides))?;
    //! let dock = scan.column("dock")?;
    //! let docks = scan.apply(SortedAggregate(Aggregate::new(Grouping::by(vec![dock]), vec![])))?;
    //!
    //! let query = Query::new(&plan, &providers);
    //! assert_eq!(query.get(RowCount, scan.apply(Stride(3))?.node())?.value(), Some(300.0));
    //! assert!(query.get(UniqueKeys, docks.apply(Stride(3))?.node())?.is_unique(&dock.into()));
    //! # Ok::<(), vaterite_metadata::Error>(())
    //! ```
}

pub mod add_a_kind {
    //! # Add a kind
    //!
    //! A kind is a unit struct that implements [`Kind`](crate::Kind): it declares its arguments, its value,
    //! and what it answers when nobody knows. Its handlers implement [`Handler`](crate::Handler) for a class,
    //! or are closures. The memo, cycles, groups and compiled dispatch come with it.
    //!
    //! ```
    //! use std::sync::Arc;
    //! use vaterite_algebra::{AnyNode, JoinKind, Plan, Scan, Table};
    //! use vaterite_metadata::{Answer, Call, Handler, Kind, Nature, Provider, Providers, Query};
    //!
    //! /// How often a plan reads the table of a given name.
    //! #[derive(Clone, Copy)]
    //! struct Reads;
    //!
    //! impl Kind for Reads {
    //!     const NAME: &'static str = "reads";
    //!     const NATURE: Nature = Nature::Fact;
    //!     type Args = &'static str;
    //!     type Value = Option<usize>;
    //!     fn unknown() -> Option<usize> {
    //!         None
    //!     }
    //! }
    //!
    //! struct SumOfInputs;
    //!
    //! impl Handler<Reads, AnyNode> for SumOfInputs {
    //!     fn answer(&self, _: &AnyNode, call: &Call<'_, Reads>) -> Answer<Reads> {
    //!         let reads = call.inputs().map(|input| call.forward(input)).sum::<Result<_, _>>()?;
    //!         Ok(Some(reads))
    //!     }
    //! }
    //!
    //! let reads = Provider::new("reads")
    //!     .handler::<Reads, AnyNode>(SumOfInputs)
    //!     .on::<Reads, Scan>(|scan, call| Ok(Some(Some(usize::from(&*scan.table.name == call.args())))));
    //! let providers = Providers::built_in().with_first(reads);
    //!
    //! let rides = Arc::new(Table::new("rides"));
    //! let plan = Plan::new();
    //! let root = plan.scan(&rides)?.join(JoinKind::Inner, plan.scan(&rides)?, plan.literal(true))?.node();
    //!
    //! let query = Query::new(&plan, &providers);
    //! assert_eq!(query.ask(Reads, root, "rides")?, Some(2));
    //! assert_eq!(query.ask(Reads, root, "docks")?, Some(0));
    //! # Ok::<(), vaterite_metadata::Error>(())
    //! ```
}

pub mod override_a_provider {
    //! # Override a provider
    //!
    //! A provider ahead in the chain is asked first. Its handler may answer, decline with `Ok(None)`, or build
    //! on the rest of the chain. Whatever is derived from the answer follows, but proven bounds still hold.
    //!
    //! ```
    //! use std::sync::Arc;
    //! use vaterite_algebra::{DataType, Nullability, Plan, Scan, Table};
    //! use vaterite_metadata::{OutputBytes, Provider, Providers, Query, RowCount};
    //!
    //! // This table has tripled since it was measured.
    //! let growth = Provider::new("growth").on::<RowCount, Scan>(|scan, call| match &*scan.table.name {
    //!     "rides" => Ok(Some(call.rest()? * 3.0)),
    //!     _ => Ok(None),
    //! });
    //! let providers = Providers::built_in().with_first(growth);
    //!
    //! let table = |name| Arc::new(Table::new(name).with_column("id", DataType::Int64, Nullability::NotNull).with_rows(100.0));
    //! let plan = Plan::new();
    //! let (rides, docks) = (plan.scan(&table("rides"))?, plan.scan(&table("docks"))?);
    //!
    //! let query = Query::new(&plan, &providers);
    //! assert_eq!(query.get(RowCount, docks.node())?.value(), Some(100.0));
    //! assert_eq!(query.get(RowCount, rides.node())?.value(), Some(300.0));
    //! assert_eq!(query.get(OutputBytes, rides.node())?.value(), Some(2400.0));
    //! assert_eq!(query.get(RowCount, rides.limit(0, Some(250))?.node())?.value(), Some(250.0));
    //! # Ok::<(), vaterite_metadata::Error>(())
    //! ```
}
