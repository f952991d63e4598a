//! Formulas over plain numbers, apart from any node.

use crate::formula::choose;
use crate::{Binary, Error, Formula, Operand, Term, Unary};

/// A power of two, so that a mask takes the place of a check on each access.
const REGISTERS: usize = 128;

/// `RESULTS` formulas as one function of `ARGUMENTS` numbers. What they have in common is computed once.
#[derive(Clone, Debug)]
pub struct Calculation<const ARGUMENTS: usize, const RESULTS: usize> {
    pub(crate) constants: Vec<f64>,
    pub(crate) instructions: Vec<Instruction>,
    pub(crate) results: [Register; RESULTS],
}

/// The position of a number among the arguments, the constants and the results of the instructions, in that order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Register(u8);

/// It reads only registers before its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Instruction {
    Unary(Unary, Register),
    Binary(Binary, [Register; 2]),
    Choose([Register; 3]),
}

impl Register {
    fn at(position: usize) -> Result<Self, Error> {
        let fitting = u8::try_from(position).ok().filter(|_| position < REGISTERS);
        fitting.map(Self).ok_or(Error::Malformed("a calculation has more than 128 arguments, constants and operations"))
    }

    #[inline]
    pub(crate) fn index(self) -> usize {
        usize::from(self.0) % REGISTERS
    }
}

impl<const ARGUMENTS: usize, const RESULTS: usize> Calculation<ARGUMENTS, RESULTS> {
    /// The formulas read the arguments as [fields](Operand::Field), and can read nothing else.
    pub fn new(formulas: &[Formula; RESULTS]) -> Result<Self, Error> {
        const { assert!(ARGUMENTS <= crate::MAX_FIELDS, "a formula cannot read so many arguments") };
        let mut calculation = Self { constants: Vec::new(), instructions: Vec::new(), results: [Register(0); RESULTS] };
        for term in formulas.iter().flat_map(Formula::terms) {
            if let Term::Constant(number) = *term {
                calculation.constant(number)?;
            }
        }
        for (position, formula) in formulas.iter().enumerate() {
            calculation.results[position] = calculation.add(formula)?;
        }
        Ok(calculation)
    }

    fn add(&mut self, formula: &Formula) -> Result<Register, Error> {
        let mut stack = Vec::new();
        for &term in formula.terms() {
            let register = match term {
                Term::Operand(Operand::Field(position)) if (position as usize) < ARGUMENTS => {
                    Register::at(position as usize)
                }
                Term::Constant(number) => self.constant(number),
                Term::Unary(op) => self.result_of(Instruction::Unary(op, take::<1>(&mut stack)[0])),
                Term::Binary(op) => self.result_of(Instruction::Binary(op, take(&mut stack))),
                Term::Choose => self.result_of(Instruction::Choose(take(&mut stack))),
                _ => Err(Error::Malformed("a calculation reads something other than its arguments")),
            };
            stack.push(register?);
        }
        Ok(take::<1>(&mut stack)[0])
    }

    fn constant(&mut self, number: f64) -> Result<Register, Error> {
        Register::at(ARGUMENTS + intern(&mut self.constants, number, |known| known.to_bits() == number.to_bits()))
    }

    fn result_of(&mut self, instruction: Instruction) -> Result<Register, Error> {
        let position = intern(&mut self.instructions, instruction, |known| *known == instruction);
        Register::at(ARGUMENTS + self.constants.len() + position)
    }

    /// Interprets it.
    pub fn evaluate(&self, arguments: &[f64; ARGUMENTS]) -> [f64; RESULTS] {
        let mut registers = [0.0; REGISTERS];
        let first_result = ARGUMENTS + self.constants.len();
        registers[..ARGUMENTS].copy_from_slice(arguments);
        registers[ARGUMENTS..first_result].copy_from_slice(&self.constants);
        for (position, &instruction) in (first_result..).zip(&self.instructions) {
            let read = |register: Register| registers[register.index()];
            registers[position % REGISTERS] = match instruction {
                Instruction::Unary(op, x) => op.apply(read(x)),
                Instruction::Binary(op, [a, b]) => op.apply(read(a), read(b)),
                Instruction::Choose([condition, then, otherwise]) => {
                    choose(read(condition), read(then), read(otherwise))
                }
            };
        }
        self.results.map(|register| registers[register.index()])
    }
}

/// The position of `item` among `items`, to which it is added unless one `is_it`.
fn intern<T>(items: &mut Vec<T>, item: T, is_it: impl Fn(&T) -> bool) -> usize {
    items.iter().position(is_it).unwrap_or_else(|| {
        items.push(item);
        items.len() - 1
    })
}

/// Removes the top registers, and gives them from the bottom up.
fn take<const COUNT: usize>(stack: &mut Vec<Register>) -> [Register; COUNT] {
    let top = *stack.last_chunk().expect("`Formula::new` checked the operands");
    stack.truncate(stack.len() - COUNT);
    top
}
