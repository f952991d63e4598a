//! Fills the memo with what rules offer, from the root down.

use hashbrown::{HashMap, HashSet};
use vaterite_algebra::{ClassId, NodeId};

use super::memo::Memo;
use crate::{Context, Operand, Result, Rule};

pub(super) struct Explorer<'a> {
    context: &'a Context<'a>,
    rules: &'a [&'a Rule],
    steps_left: usize,
    is_spent: bool,
    /// Each rule, with the bindings that it has been shown.
    tried: HashSet<(usize, NodeId)>,
    ancestry: HashMap<(ClassId, ClassId), bool>,
}

impl<'a> Explorer<'a> {
    pub(super) fn new(context: &'a Context<'a>, rules: &'a [&'a Rule], budget: usize) -> Self {
        Self { context, rules, steps_left: budget, is_spent: false, tried: HashSet::new(), ancestry: HashMap::new() }
    }

    pub(super) fn is_spent(&self) -> bool {
        self.is_spent
    }

    /// Applies the rules until they have nothing new to offer, and says whether they had anything.
    pub(super) fn saturate(&mut self, memo: &mut Memo<'_>, root: NodeId, fired: &mut dyn FnMut(&str)) -> Result<bool> {
        let mut rounds = 0;
        while !self.rules.is_empty() && self.round(memo, root, fired)? {
            rounds += 1;
        }
        Ok(rounds > 0)
    }

    fn round(&mut self, memo: &mut Memo<'_>, root: NodeId, fired: &mut dyn FnMut(&str)) -> Result<bool> {
        let (mut pending, mut seen, mut has_grown) = (vec![root], HashSet::new(), false);
        while let Some(group) = pending.pop().filter(|_| !self.is_spent) {
            if !seen.insert(memo.find(group)) {
                continue;
            }
            // Members that the rules add are visited in this same loop.
            let mut position = 0;
            while let Some(&member) = memo.members(group).get(position).filter(|_| !self.is_spent) {
                for rule in 0..self.rules.len() {
                    has_grown |= self.apply(memo, rule, group, member, fired)?;
                }
                pending.extend(self.context.plan().node(member).inputs());
                position += 1;
            }
        }
        Ok(has_grown)
    }

    fn apply(
        &mut self,
        memo: &mut Memo<'_>,
        index: usize,
        group: NodeId,
        member: NodeId,
        fired: &mut dyn FnMut(&str),
    ) -> Result<bool> {
        let (context, rule, mut has_grown) = (self.context, self.rules[index], false);
        for binding in self.bindings(memo, &rule.operand, member)? {
            if !self.tried.insert((index, binding)) {
                continue;
            }
            context.cancellation.check()?;
            self.is_spent = self.steps_left == 0 || context.must_hurry();
            if self.is_spent {
                break;
            }
            self.steps_left -= 1;
            if let Some(offer) = rule.offer(context, binding, &mut |class, ancestor| self.is_a(class, ancestor))?
                && memo.add(group, offer)?
            {
                fired(rule.name());
                has_grown = true;
            }
        }
        Ok(has_grown)
    }

    /// Each tree below `member` that matches `operand`: it has members where a class is asked for, and groups elsewhere.
    fn bindings(&mut self, memo: &Memo<'_>, operand: &Operand, member: NodeId) -> Result<Vec<NodeId>> {
        let plan = self.context.plan();
        let node = plan.node(member);
        if !self.is_a(node.class(), operand.class) || node.inputs().len() < operand.inputs.len() {
            return Ok(Vec::new());
        }
        let mut choices = vec![node.inputs().to_vec()];
        for (position, below) in operand.inputs.iter().enumerate() {
            if below.class == ClassId::ANY && below.inputs.is_empty() {
                continue;
            }
            let mut longer = Vec::new();
            for &candidate in memo.members(node.inputs()[position]) {
                for bound in self.bindings(memo, below, candidate)? {
                    longer.extend(choices.iter().cloned().map(|mut inputs| {
                        inputs[position] = bound;
                        inputs
                    }));
                }
            }
            choices = longer;
        }
        choices.iter().map(|inputs| Ok(plan.with_inputs(member, inputs)?)).collect()
    }

    fn is_a(&mut self, class: ClassId, ancestor: ClassId) -> bool {
        class == ancestor || *self.ancestry.entry((class, ancestor)).or_insert_with(|| class.is_a(ancestor))
    }
}
