//! One pass over a routine's instructions, which `lopcodes.h` describes.

use std::collections::{BTreeMap, BTreeSet};

use super::analysis::{Analysis, Birth, Upvalue, Variable};
use super::values::{Atom, List, Set};
use crate::scripting::facts::Risks;
use crate::scripting::lua::Prototype;

mod op {
    pub const MOVE: u32 = 0;
    pub const LOADK: u32 = 1;
    pub const LOADBOOL: u32 = 2;
    pub const LOADNIL: u32 = 3;
    pub const GETUPVAL: u32 = 4;
    pub const GETGLOBAL: u32 = 5;
    pub const GETTABLE: u32 = 6;
    pub const SETGLOBAL: u32 = 7;
    pub const SETUPVAL: u32 = 8;
    pub const SETTABLE: u32 = 9;
    pub const NEWTABLE: u32 = 10;
    pub const SELF: u32 = 11;
    pub const ADD: u32 = 12;
    pub const POW: u32 = 17;
    pub const UNM: u32 = 18;
    pub const NOT: u32 = 19;
    pub const LEN: u32 = 20;
    pub const CONCAT: u32 = 21;
    pub const JMP: u32 = 22;
    pub const EQ: u32 = 23;
    pub const TEST: u32 = 26;
    pub const TESTSET: u32 = 27;
    pub const CALL: u32 = 28;
    pub const TAILCALL: u32 = 29;
    pub const RETURN: u32 = 30;
    pub const FORLOOP: u32 = 31;
    pub const FORPREP: u32 = 32;
    pub const TFORLOOP: u32 = 33;
    pub const SETLIST: u32 = 34;
    pub const CLOSE: u32 = 35;
    pub const CLOSURE: u32 = 36;
    pub const VARARG: u32 = 37;
}

/// An operand from here up is a constant, and not a register.
const FIRST_CONSTANT: usize = 256;
const JUMP_BIAS: usize = (1 << 17) - 1;

#[derive(Clone, Copy)]
struct Instruction {
    op: u32,
    a: usize,
    b: usize,
    c: usize,
    /// The bits of `b` and `c` as one number.
    wide: usize,
}

impl Instruction {
    fn of(bits: u32) -> Self {
        let field = |shift: u32, width: u32| (bits >> shift) as usize & ((1 << width) - 1);
        Self {
            op: bits & 63,
            a: field(6, 8),
            b: field(23, 9),
            c: field(14, 9),
            wide: field(14, 18),
        }
    }
}

#[derive(Clone, Copy, Default, PartialEq)]
struct Register {
    value: Set,
    /// Whether a closure may share it, and so change it at any time.
    is_captured: bool,
}

struct Walk<'w, 'o> {
    analysis: &'w mut Analysis<'o>,
    routine: usize,
    prototype: Prototype<'o>,
    /// The position of the next instruction.
    next: usize,
    registers: Vec<Register>,
    /// Values of unknown number, and the register at which they start. The next instruction uses them.
    open: (usize, List),
    /// What the registers may hold where a jump lands.
    landings: BTreeMap<usize, Vec<Register>>,
    to_visit: BTreeSet<usize>,
}

pub fn walk(analysis: &mut Analysis, routine: usize) {
    let prototype = analysis.routines[routine].prototype;
    let registers = vec![Register::default(); prototype.registers()];
    let (next, open, landings, to_visit) = Default::default();
    let mut walk = Walk { analysis, routine, prototype, next, registers, open, landings, to_visit };
    for at in 0..prototype.parameters() {
        walk.set(at, walk.analysis.read(Variable::Parameter(routine, at)));
    }
    if prototype.gathers_arguments() {
        walk.analysis.escape(walk.analysis.read(Variable::FurtherArguments(routine)));
        walk.set(prototype.parameters(), Set::PLAIN);
    }
    while !walk.analysis.is_hopeless() {
        if !walk.step() {
            let Some(landing) = walk.to_visit.pop_first() else { return };
            walk.next = landing;
            walk.registers.clone_from(&walk.landings[&landing]);
        }
    }
}

impl<'o> Walk<'_, 'o> {
    /// Says whether the next instruction can follow.
    fn step(&mut self) -> bool {
        self.analysis.sets.spend(1);
        let instruction @ Instruction { op, a, b, c, wide } = self.fetch();
        match op {
            op::JMP | op::FORPREP => {
                self.jump(self.next + wide - JUMP_BIAS);
                return false;
            }
            op::RETURN => {
                self.give_back(a, b);
                return false;
            }
            op::LOADBOOL => {
                self.set(a, Set::NOTHING);
                self.next += c;
            }
            // A comparison calls a metamethod only if both sides have it, which no followed table does.
            op::EQ..=op::TEST => self.jump(self.next + 1),
            op::TESTSET => {
                self.jump(self.next + 1);
                self.copy(a, b);
            }
            op::FORLOOP => {
                self.set(a + 3, Set::PLAIN);
                self.jump(self.next + wide - JUMP_BIAS);
            }
            op::TFORLOOP => {
                self.call(a, 3, a + 3, c + 1);
                self.jump(self.next + 1);
                self.copy(a + 2, a + 3);
            }
            op::CALL | op::TAILCALL => self.call(a, b, a, c),
            op::VARARG => {
                let further = self.analysis.read(Variable::FurtherArguments(self.routine));
                self.spread(a, b, List::repeating(further));
            }
            op::CLOSE => self.registers[a..].iter_mut().for_each(|it| it.is_captured = false),
            op::CLOSURE => self.make_closure(a, self.prototype.child(wide)),
            op::LOADNIL => (a..=b).for_each(|register| self.set(register, Set::NOTHING)),
            op::SETGLOBAL | op::SETUPVAL | op::SETTABLE | op::SETLIST => self.store(instruction),
            _ => {
                let value = self.evaluate(instruction);
                self.set(a, value);
            }
        }
        true
    }

    /// For an instruction whose result goes to register `a`.
    fn evaluate(&mut self, Instruction { op, a, b, c, wide }: Instruction) -> Set {
        match op {
            op::MOVE => return self.get(b),
            op::LOADK => return self.get(FIRST_CONSTANT + wide),
            op::GETGLOBAL => return self.analysis.global(self.prototype.constant(wide)),
            op::GETUPVAL => match self.analysis.routines[self.routine].upvalues[b] {
                Upvalue::Lasting(object) => return self.analysis.set_of(object),
                Upvalue::OfRun(variable) => return self.analysis.read(variable),
            },
            op::GETTABLE | op::SELF => {
                let (table, key) = (self.get(b), self.get(c));
                if op == op::SELF {
                    self.set(a + 1, table);
                }
                self.analysis.escape(key);
                let keys = self.analysis.sets.atoms(key);
                let name = if let [Atom::Name(name)] = keys[..] { Some(name) } else { None };
                return self.analysis.field(table, name);
            }
            op::NOT => return Set::NOTHING,
            op::NEWTABLE | op::LEN => {}
            // The other operand's metamethod would be given the value.
            op::ADD..=op::POW => self.escape([b, c]),
            op::UNM => self.escape([b]),
            op::CONCAT => self.escape(b..=c),
            _ => unreachable!("Lua 5.1 has no instruction {op}"),
        }
        Set::PLAIN
    }

    fn store(&mut self, Instruction { op, a, b, c, .. }: Instruction) {
        match op {
            op::SETTABLE => self.escape([a, b, c]),
            op::SETLIST => {
                let elements = self.gather(a + 1, (b > 0).then_some(b));
                elements.from(0).for_each(|element| self.analysis.escape(element));
                // A large position takes the place of an instruction.
                self.next += usize::from(c == 0);
            }
            op::SETUPVAL => match self.analysis.routines[self.routine].upvalues[b] {
                Upvalue::Lasting(_) => self.analysis.risks |= Risks::KEEPS_STATE,
                Upvalue::OfRun(variable) => {
                    let value = self.get(a);
                    self.analysis.assign(variable, value);
                }
            },
            // The globals are sealed, so it only fails.
            _ => {}
        }
    }

    /// Both counts are as Lua has them: one more than the number of values, or 0 for any number.
    fn call(&mut self, function: usize, arguments: usize, first_result: usize, results: usize) {
        let (callee, given) =
            (self.get(function), self.gather(function + 1, arguments.checked_sub(1)));
        let values = self.analysis.call(callee, &given);
        self.spread(first_result, results, values);
    }

    fn give_back(&mut self, first: usize, count: usize) {
        for value in self.gather(first, count.checked_sub(1)).from(0) {
            self.analysis.assign(Variable::Results(self.routine), value);
            if self.analysis.routines[self.routine].has_escaped {
                self.analysis.escape(value);
            }
        }
    }

    /// Each upvalue is described by one more instruction.
    fn make_closure(&mut self, target: usize, prototype: Prototype<'o>) {
        let birth = Birth::DuringRun { routine: self.routine, instruction: self.next };
        let sources: Vec<_> = (0..prototype.upvalues()).map(|_| self.fetch()).collect();
        let upvalue = |source: &Instruction| match source.op {
            op::MOVE => Upvalue::OfRun(Variable::Captured(self.routine, source.b)),
            _ => self.analysis.routines[self.routine].upvalues[source.b],
        };
        let upvalues: Vec<_> = sources.iter().map(upvalue).collect();
        let closure = self.analysis.routine(birth, prototype, upvalues.into_iter());
        let closure = self.analysis.sets.single(closure);
        // It may capture its own register, which it has filled by then.
        self.set(target, closure);
        for source in sources.iter().filter(|source| source.op == op::MOVE) {
            self.registers[source.b].is_captured = true;
            self.set(source.b, self.registers[source.b].value);
        }
    }
}

/// The registers, and where the code goes.
impl Walk<'_, '_> {
    fn fetch(&mut self) -> Instruction {
        self.next += 1;
        Instruction::of(self.prototype.code()[self.next - 1])
    }

    fn jump(&mut self, target: usize) {
        let sets = &mut self.analysis.sets;
        sets.spend(self.registers.len());
        let mut is_news = !self.landings.contains_key(&target);
        let landing = self.landings.entry(target).or_insert_with(|| self.registers.clone());
        for (known, arriving) in landing.iter_mut().zip(&self.registers) {
            let value = sets.union(known.value, arriving.value);
            let wider = Register { value, is_captured: known.is_captured || arriving.is_captured };
            is_news |= std::mem::replace(known, wider) != wider;
        }
        self.to_visit.extend(is_news.then_some(target));
    }

    fn get(&mut self, operand: usize) -> Set {
        if let Some(constant) = operand.checked_sub(FIRST_CONSTANT) {
            return self.analysis.set_of(self.prototype.constant(constant));
        }
        let Register { value, is_captured } = self.registers[operand];
        let shared =
            is_captured.then(|| self.analysis.read(Variable::Captured(self.routine, operand)));
        self.analysis.sets.union(value, shared.unwrap_or_default())
    }

    fn set(&mut self, register: usize, value: Set) {
        self.registers[register].value = value;
        if self.registers[register].is_captured {
            self.analysis.assign(Variable::Captured(self.routine, register), value);
        }
    }

    fn copy(&mut self, to: usize, from: usize) {
        let value = self.get(from);
        self.set(to, value);
    }

    fn escape(&mut self, operands: impl IntoIterator<Item = usize>) {
        for operand in operands {
            let value = self.get(operand);
            self.analysis.escape(value);
        }
    }

    /// With no count, all up to the open values, and those.
    fn gather(&mut self, first: usize, count: Option<usize>) -> List {
        let (end, open) = match count {
            Some(count) => (first + count, List::default()),
            None => std::mem::take(&mut self.open),
        };
        List {
            fixed: (first..end).map(|at| self.get(at)).chain(open.fixed).collect(),
            rest: open.rest,
        }
    }

    /// `count` is one more than the number of values that are wanted, or 0 for all.
    fn spread(&mut self, first: usize, count: usize, values: List) {
        match count {
            0 => self.open = (first, values),
            _ => (0..count - 1).for_each(|at| self.set(first + at, values.get(at))),
        }
    }
}
