//! Emits a formula. It must agree with [`Formula::evaluate`] to the bit.

use cranelift_codegen::ir::condcodes::{FloatCC, IntCC};
use cranelift_codegen::ir::types::{F64, I32};
use cranelift_codegen::ir::{Block, InstBuilder, Value};

use super::operators::{binary, choose, comparison, unary};
use super::{Answer, Emitter};
use crate::{Binary, Formula, MemoTableId, Operand, Ranking, Runtime, Term};

impl<R: Runtime> Emitter<'_, R> {
    /// The result, unless a [`Term::Require`] leaves for `unmet`.
    pub(super) fn formula(&mut self, formula: &Formula, least_tag: u32, rest: Option<Answer>, unmet: Block) -> Answer {
        let mut tag = self.int(least_tag);
        let mut stack: Vec<Value> = Vec::new();
        let mut terms = formula.terms().iter().copied().peekable();
        while let Some(term) = terms.next() {
            let mut pop = || stack.pop().expect("`Formula::new` checked the operands");
            let result = match term {
                Term::Constant(value) => self.builder.ins().f64const(value),
                Term::Operand(operand) => self.operand(operand, rest, &mut tag),
                Term::Local(position) => stack[position as usize],
                Term::DropLocals => {
                    let top = pop();
                    stack.clear();
                    top
                }
                Term::Unary(op) => unary(&mut self.builder, op, pop()),
                Term::Binary(op) => {
                    let (b, a) = (pop(), pop());
                    // A comparison that is only required needs no number. It is false for what is unknown.
                    if let Some(comparison) = comparison(op)
                        && terms.next_if(|next| matches!(next, Term::Require)).is_some()
                    {
                        let holds = self.builder.ins().fcmp(comparison, a, b);
                        let met = self.builder.create_block();
                        self.builder.ins().brif(holds, met, &[], unmet, &[]);
                        self.builder.switch_to_block(met);
                        continue;
                    }
                    binary(&mut self.builder, op, a, b)
                }
                Term::Require => {
                    let one = self.builder.ins().f64const(1.0);
                    let differs = self.builder.ins().fcmp(FloatCC::NotEqual, pop(), one);
                    self.leave_if(differs, unmet);
                    continue;
                }
                Term::Choose => {
                    let (otherwise, then, condition) = (pop(), pop(), pop());
                    choose(&mut self.builder, [condition, then, otherwise])
                }
            };
            stack.push(result);
        }
        Answer { value: stack[0], tag }
    }

    /// Raises `tag` to the operand's, if it has one.
    fn operand(&mut self, operand: Operand, rest: Option<Answer>, tag: &mut Value) -> Value {
        let answer = match operand {
            Operand::Field(position) => return self.field(position),
            Operand::InputCount => {
                let count = self.input_count();
                return self.builder.ins().fcvt_from_uint(F64, count);
            }
            Operand::Own(table) => self.require(table, self.node),
            Operand::Input(table, position) => {
                let input = self.input(position);
                self.require(table, input)
            }
            Operand::LinkCount => {
                let count = self.link_count();
                return self.builder.ins().fcvt_from_sint(F64, count);
            }
            Operand::Linked(table, position, ranking) => {
                let [node, argument] = self.link(position);
                let mut answer = self.ask(table, node, argument);
                self.stop_if_failed(answer);
                if ranking == Ranking::IfPositive {
                    let zero = self.builder.ins().f64const(0.0);
                    let is_positive = self.builder.ins().fcmp(FloatCC::GreaterThan, answer.value, zero);
                    answer.tag = self.builder.ins().select(is_positive, answer.tag, *tag);
                }
                answer
            }
            Operand::Fold(table, op, start) => self.fold(table, op, start),
            Operand::Rest => rest.expect("a formula that reads the rest is emitted after it"),
        };
        *tag = self.builder.ins().umax(*tag, answer.tag);
        answer.value
    }

    fn fold(&mut self, table: MemoTableId, op: Binary, start: f64) -> Answer {
        let (head, body, end) = (self.answer_block(), self.builder.create_block(), self.builder.create_block());
        let position = self.builder.append_block_param(head, I32);
        let start = self.builder.ins().f64const(start);
        let zero = self.int(0);
        self.builder.ins().jump(head, &[start.into(), zero.into(), zero.into()]);

        let so_far = self.enter(head);
        let count = self.input_count();
        let more = self.builder.ins().icmp(IntCC::UnsignedLessThan, position, count);
        self.builder.ins().brif(more, body, &[], end, &[]);

        self.builder.switch_to_block(body);
        let input = self.checked_input(position);
        let answer = self.require(table, input);
        let value = binary(&mut self.builder, op, so_far.value, answer.value);
        let tag = self.builder.ins().umax(so_far.tag, answer.tag);
        let next = self.builder.ins().iadd_imm_u(position, 1);
        self.builder.ins().jump(head, &[value.into(), tag.into(), next.into()]);

        self.builder.switch_to_block(end);
        so_far
    }
}
