//! The standard phases, and the order of their rules.

use crate::rules::{
    aggregate, aggregate_join, empty, filter, join, join_predicates, limit, project, reduce, semi_join, set_operation,
    sort,
};
use crate::{Order, Pass, Phase, RuleSet, Volcano, decorrelate, eager, passes, simplify};

pub(crate) fn phases() -> [Phase; 4] {
    let push_down = || {
        let rules = [
            reduce::by_shape(),
            filter::rules(),
            join::push_down(),
            project::rules(),
            set_operation::rules(),
            limit::rules(),
        ];
        RuleSet::new(Order::TopDown, rules.into_iter().flatten())
    };
    let on_facts = || {
        let rules = [
            empty::rules(),
            reduce::by_shape(),
            reduce::by_facts(),
            filter::rules(),
            join::push_down(),
            join::on_keys(),
        ];
        let more = [project::rules(), aggregate::rules(), sort::rules(), set_operation::rules(), limit::rules()];
        RuleSet::new(Order::BottomUp, rules.into_iter().chain(more).flatten())
    };
    let prune = || Pass::new(passes::PRUNE_COLUMNS, passes::prune_columns);
    [
        Phase::new("decorrelate")
            .pass(Pass::new("Simplify", simplify::simplify_plan))
            .pass(Pass::new("Decorrelate", decorrelate::decorrelate)),
        Phase::new("normalize")
            // First, so that every later rule handles narrow nodes.
            .pass(prune())
            .rules(push_down())
            .rules(RuleSet::new(Order::OnceBottomUp, [join_predicates::from_disjunctions()]))
            .rules(push_down())
            .rules(RuleSet::new(Order::OnceBottomUp, [join_predicates::transitive()]))
            .rules(push_down()),
        Phase::new("logical")
            .pass(Pass::new("AggregateSelfJoinToWindow", passes::aggregates_to_windows))
            .pass(prune())
            .rules(on_facts())
            .rules(RuleSet::new(Order::OnceBottomUp, [eager::distinct::rule()]))
            .pass(Pass::join_order())
            .rules(RuleSet::new(Order::OnceBottomUp, semi_join::rules()))
            .rules(RuleSet::new(Order::BottomUp, project::rules()))
            .pass(eager::pass())
            .search(Volcano::new(aggregate_join::rules()))
            .pass(prune())
            .rules(RuleSet::new(Order::BottomUp, project::rules()))
            .pass(Pass::new("ShareExpressions", passes::share_expressions)),
        Phase::new("physical").search(Volcano::physical()),
    ]
}
