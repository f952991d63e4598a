//! Formulas over plain numbers, apart from any node.

use smallvec::SmallVec;

use crate::formula::choose;
use crate::{Binary, Error, Formula, Operand, Term, Unary};

/// `RESULTS` formulas as one function of `ARGUMENTS` numbers. What they have in common is computed once.
#[derive(Clone, Debug)]
pub struct Calculation<const ARGUMENTS: usize, const RESULTS: usize> {
    pub(crate) instructions: Vec<Instruction>,
    pub(crate) results: [Register; RESULTS],
}

/// The position of a number among the arguments, which are followed by the result of each instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Register(u32);

/// It reads only registers before its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Instruction {
    /// The bits of a number.
    Constant(u64),
    Unary(Unary, Register),
    Binary(Binary, [Register; 2]),
    Choose([Register; 3]),
}

impl Register {
    #[inline]
    pub(crate) fn index(self) -> usize {
        self.0 as usize
    }
}

impl<const ARGUMENTS: usize, const RESULTS: usize> Calculation<ARGUMENTS, RESULTS> {
    /// The formulas read the arguments as [fields](Operand::Field), and can read nothing else.
    pub fn new(formulas: &[Formula; RESULTS]) -> Result<Self, Error> {
        let mut calculation = Self { instructions: Vec::new(), results: [Register(0); RESULTS] };
        for (position, formula) in formulas.iter().enumerate() {
            calculation.results[position] = calculation.add(formula)?;
        }
        Ok(calculation)
    }

    fn add(&mut self, formula: &Formula) -> Result<Register, Error> {
        let mut stack = Vec::new();
        for &term in formula.terms() {
            let instruction = match term {
                Term::Operand(Operand::Field(position)) if (position as usize) < ARGUMENTS => {
                    stack.push(Register(position));
                    continue;
                }
                Term::Constant(number) => Instruction::Constant(number.to_bits()),
                Term::Unary(op) => Instruction::Unary(op, take::<1>(&mut stack)[0]),
                Term::Binary(op) => Instruction::Binary(op, take(&mut stack)),
                Term::Choose => Instruction::Choose(take(&mut stack)),
                _ => return Err(Error::Malformed("a calculation reads something other than its arguments")),
            };
            stack.push(self.register_of(instruction));
        }
        Ok(take::<1>(&mut stack)[0])
    }

    fn register_of(&mut self, instruction: Instruction) -> Register {
        let position = self.instructions.iter().position(|known| *known == instruction).unwrap_or_else(|| {
            self.instructions.push(instruction);
            self.instructions.len() - 1
        });
        Register((ARGUMENTS + position) as u32)
    }

    /// Interprets it.
    pub fn evaluate(&self, arguments: &[f64; ARGUMENTS]) -> [f64; RESULTS] {
        let mut registers = SmallVec::<[f64; 96]>::from_slice(arguments);
        for &instruction in &self.instructions {
            let read = |register: Register| registers[register.index()];
            let result = match instruction {
                Instruction::Constant(bits) => f64::from_bits(bits),
                Instruction::Unary(op, x) => op.apply(read(x)),
                Instruction::Binary(op, [a, b]) => op.apply(read(a), read(b)),
                Instruction::Choose([condition, then, otherwise]) => {
                    choose(read(condition), read(then), read(otherwise))
                }
            };
            registers.push(result);
        }
        self.results.map(|register| registers[register.index()])
    }
}

/// Removes the top registers, and gives them from the bottom up.
fn take<const COUNT: usize>(stack: &mut Vec<Register>) -> [Register; COUNT] {
    let top = *stack.last_chunk().expect("`Formula::new` checked the operands");
    stack.truncate(stack.len() - COUNT);
    top
}
