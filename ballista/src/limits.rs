//! DataFusion's physical encoding cuts limits and offsets to 32 bits, so `LIMIT 4294967296` would return no rows.

use datafusion::common::exec_err;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::error::Result;
use datafusion::logical_expr::{FetchType, LogicalPlan, SkipType};

/// Refuses a plan with a count of rows that would not reach the executors whole.
pub(crate) fn check(plan: &LogicalPlan) -> Result<()> {
    let check_node = |node: &LogicalPlan| {
        let (skip, fetch) = match node {
            LogicalPlan::Limit(limit) => (
                if let SkipType::Literal(rows) = limit.get_skip_type()? { rows } else { 0 },
                if let FetchType::Literal(rows) = limit.get_fetch_type()? { rows } else { None },
            ),
            LogicalPlan::Sort(sort) => (0, sort.fetch),
            LogicalPlan::TableScan(scan) => (0, scan.fetch),
            _ => (0, None),
        };
        // The largest limit stands for none.
        let fetch = fetch.filter(|&rows| (rows as u64) < i64::MAX as u64);
        if u32::try_from(skip.saturating_add(fetch.unwrap_or(0))).is_err() {
            return exec_err!("LIMIT and OFFSET may add up to {} rows at most", u32::MAX);
        }
        Ok(TreeNodeRecursion::Continue)
    };
    plan.apply_with_subqueries(check_node).map(drop)
}

#[cfg(test)]
mod tests {
    use datafusion::logical_expr::LogicalPlanBuilder;

    #[test]
    fn counts_past_32_bits_are_refused() {
        let passes = |(skip, fetch)| {
            super::check(&LogicalPlanBuilder::empty(true).limit(skip, fetch).unwrap().build().unwrap()).is_ok()
        };
        let most = u32::MAX as usize;
        assert_eq!([(0, Some(most)), (most, None), (2, Some(i64::MAX as usize))].map(passes), [true; 3]);
        assert_eq!([(0, Some(most + 1)), (most + 1, None), (1, Some(most))].map(passes), [false; 3]);
    }
}
