//! Which members answer for a group.
//!
//! A member that leads back to its group, such as a projection of the group itself, would put the group
//! in a cycle and leave it with the declared answer. So only the other members, its representatives, are asked:
//! the oldest for an estimate, and all for a fact. The choice depends on the graph alone, not on what was asked.

use std::sync::Arc;

use hashbrown::{HashMap, HashSet};
use vaterite_algebra::ClassId;
use vaterite_jit::{MemoTableId, Question, Word};

use crate::{Host, Nature, Query};

impl<H: Host> Query<'_, H> {
    pub(crate) fn ask_members(&self, table: MemoTableId, question: Question) -> Word {
        let kind = &self.memo.chain.dispatcher(table).kind;
        let representatives = self.representatives(question.node);
        let asked = if kind.nature == Nature::Fact { representatives.len() } else { 1 };
        let mut merged = None;
        for &node in representatives.iter().take(asked) {
            let word = self.dispatch(table, Question { node, ..question });
            if word.is_failed() {
                return word;
            }
            merged = Some(merged.map_or(word, |older| (kind.merge)(self.values(table), older, word)));
        }
        merged.unwrap_or(kind.in_cycle)
    }

    pub(crate) fn representatives(&self, group: u32) -> Arc<[u32]> {
        if let Some(known) = self.memo.state.graph.borrow().representatives.get(&group) {
            return known.clone();
        }
        // There is nothing to choose, and most groups of a memo stay this way.
        let ancestry = if self.machine().input_count(group) == 1 { HashSet::new() } else { self.ancestry(group) };
        let mut members: Vec<u32> = self.inputs_of(group).filter(|member| !ancestry.contains(member)).collect();
        if members.is_empty() {
            members.extend(self.member_nearest_an_exit(group, &ancestry));
        }
        let members = Arc::<[u32]>::from(members);
        self.memo.state.graph.borrow_mut().representatives.insert(group, members.clone());
        members
    }

    /// When every member leads back, the one with the lowest finite tree within the group's component.
    ///
    /// Heights fall along such choices until a group has a member outside, so they form no cycle.
    fn member_nearest_an_exit(&self, group: u32, ancestry: &HashSet<u32>) -> Option<u32> {
        let mut component = vec![group];
        let mut heights: HashMap<_, _> = HashMap::from([(group, None)]);
        let mut next = 0;
        while let Some(&node) = component.get(next) {
            component.extend(
                self.inputs_of(node)
                    .filter(|input| ancestry.contains(input) && heights.try_insert(*input, None).is_ok()),
            );
            next += 1;
        }

        for height in 1u32.. {
            let is_grounded = |node: u32| heights.get(&node).is_none_or(Option::is_some);
            let reached: Vec<u32> = component
                .extract_if(.., |&mut node| {
                    let mut inputs = self.inputs_of(node);
                    if self.is_group(node) { inputs.any(is_grounded) } else { inputs.all(is_grounded) }
                })
                .collect();
            if reached.is_empty() {
                break;
            }
            heights.extend(reached.into_iter().map(|node| (node, Some(height))));
        }
        let grounded = self.inputs_of(group).filter_map(|member| Some((heights.get(&member).copied()??, member)));
        grounded.min_by_key(|&(height, _)| height).map(|(_, member)| member)
    }

    fn is_group(&self, node: u32) -> bool {
        let class = self.machine().class(node).and_then(|class| ClassId::all().nth(class as usize));
        class.is_some_and(|class| class.is_a(ClassId::GROUP))
    }
}
