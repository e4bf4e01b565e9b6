//! What is known so far. It only grows, so the passes come to an end.

use ahash::AHashMap;
use ebbcache_engine::dispatch::Registry;
use indexmap::IndexMap;

use super::values::{Atom, Builtin, Set, Sets};
use crate::scripting::facts::Risks;
use crate::scripting::lua::{Closure, Object, Prototype, Table};

const NAME_BYTES_MAX: usize = 40;

/// Where values from all the runs of a routine meet. The first number is the routine's.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Variable {
    Parameter(usize, usize),
    FurtherArguments(usize),
    Results(usize),
    /// A register that a closure shares.
    Captured(usize, usize),
}

#[derive(Clone, Copy)]
pub enum Upvalue<'o> {
    /// A variable of the library, with its value after the load.
    Lasting(Object<'o>),
    OfRun(Variable),
}

#[derive(PartialEq, Eq, Hash)]
pub enum Birth<'o> {
    BeforeRun(Closure<'o>),
    /// By an instruction of another routine.
    DuringRun {
        routine: usize,
        instruction: usize,
    },
}

/// A function, or all the closures that one instruction makes.
pub struct Routine<'o> {
    pub prototype: Prototype<'o>,
    pub upvalues: Vec<Upvalue<'o>>,
    pub is_called: bool,
    pub has_escaped: bool,
}

pub struct Analysis<'o> {
    pub registry: &'static Registry,
    pub sets: Sets<'o>,
    pub routines: IndexMap<Birth<'o>, Routine<'o>, ahash::RandomState>,
    pub risks: Risks,
    /// Whether another pass could find more.
    pub has_learned: bool,
    variables: AHashMap<Variable, Set>,
    /// Of the library's tables: each named field, and under `None` all values and followed keys.
    fields: AHashMap<(Table<'o>, Option<&'o [u8]>), Set>,
}

impl<'o> Analysis<'o> {
    pub fn new(registry: &'static Registry, steps: usize) -> Self {
        let (routines, risks, has_learned, variables, fields) = Default::default();
        Self { registry, sets: Sets::new(steps), routines, risks, has_learned, variables, fields }
    }

    /// Variables that may change could hold anything, so nothing else can be proved then.
    pub fn is_hopeless(&self) -> bool {
        self.risks.contains(Risks::KEEPS_STATE) || self.sets.steps_left == 0
    }

    pub fn read(&self, variable: Variable) -> Set {
        self.variables.get(&variable).copied().unwrap_or_default()
    }

    pub fn assign(&mut self, variable: Variable, value: Set) {
        let known = self.variables.entry(variable).or_default();
        let wider = self.sets.union(*known, value);
        self.has_learned |= std::mem::replace(known, wider) != wider;
    }

    pub fn routine(
        &mut self,
        birth: Birth<'o>,
        prototype: Prototype<'o>,
        upvalues: impl Iterator<Item = Upvalue<'o>>,
    ) -> Atom<'o> {
        let entry = self.routines.entry(birth);
        let number = entry.index();
        entry.or_insert_with(|| {
            self.sets.spend(size_of::<Routine>() + prototype.upvalues() * size_of::<Upvalue>());
            Routine {
                prototype,
                upvalues: upvalues.collect(),
                is_called: false,
                has_escaped: false,
            }
        });
        Atom::Function(number)
    }

    fn atom_of(&mut self, object: Object<'o>) -> Option<Atom<'o>> {
        Some(match object {
            Object::NilOrBoolean => return None,
            Object::String(name) if name.len() <= NAME_BYTES_MAX => Atom::Name(name),
            Object::String(_) | Object::Unchanging => Atom::Plain,
            Object::Table(table) => Atom::Table(table),
            Object::Closure(closure) => {
                let upvalues = closure.upvalues().map(Upvalue::Lasting);
                self.routine(Birth::BeforeRun(closure), closure.prototype(), upvalues)
            }
            Object::Opaque => {
                self.risks |= Risks::KEEPS_STATE;
                Atom::Plain
            }
        })
    }

    pub fn set_of(&mut self, object: Object<'o>) -> Set {
        self.atom_of(object).map_or(Set::NOTHING, |atom| self.sets.single(atom))
    }

    pub fn global(&mut self, name: Object) -> Set {
        let Object::String(name) = name else { return Set::PLAIN };
        self.sets.single(match name {
            b"KEYS" => Atom::Keys,
            b"ARGV" => Atom::Arguments,
            b"redis" | b"server" => Atom::Builtin(Builtin::Api),
            b"table" | b"cjson" | b"cmsgpack" => Atom::Builtin(Builtin::Library),
            b"type" | b"tostring" | b"rawequal" => Atom::Builtin(Builtin::Reader),
            b"unpack" => Atom::Builtin(Builtin::Unpack),
            b"pairs" | b"ipairs" => Atom::Builtin(Builtin::Pairs),
            b"next" => Atom::Builtin(Builtin::Next),
            // These lead to every global, though never to a library's variables.
            b"_G" | b"load" | b"loadstring" => {
                self.risks |= Risks::OTHER_KEYS | Risks::CHANGES_LISTS;
                Atom::Plain
            }
            _ => Atom::Plain,
        })
    }

    /// What indexing may give, with a known name or with any key.
    pub fn field(&mut self, of: Set, name: Option<&'o [u8]>) -> Set {
        self.sets.atoms(of).iter().fold(Set::NOTHING, |found, &atom| {
            let field = self.field_of(atom, name);
            self.sets.union(found, field)
        })
    }

    fn field_of(&mut self, of: Atom<'o>, name: Option<&'o [u8]>) -> Set {
        let atom = match (of, name) {
            (Atom::Keys, _) => Atom::Key,
            (Atom::Table(table), _) => return self.field_of_table(table, name),
            (Atom::Builtin(Builtin::Api), Some(b"call" | b"pcall")) => {
                Atom::Builtin(Builtin::Caller)
            }
            (Atom::Builtin(Builtin::Api), None) => {
                self.risks |= Risks::OTHER_KEYS;
                Atom::Plain
            }
            (Atom::Builtin(Builtin::Library), Some(b"concat" | b"getn" | b"encode" | b"pack")) => {
                Atom::Builtin(Builtin::Reader)
            }
            _ => return Set::PLAIN,
        };
        self.sets.single(atom)
    }

    fn field_of_table(&mut self, table: Table<'o>, name: Option<&'o [u8]>) -> Set {
        if !self.fields.contains_key(&(table, None)) {
            let mut all = Vec::new();
            for (key, value) in table.entries() {
                self.sets.spend(1);
                if let Object::String(name) = key {
                    let field = self.set_of(value);
                    self.fields.insert((table, Some(name)), field);
                }
                let unnamed = |atom| if let Atom::Name(_) = atom { Atom::Plain } else { atom };
                all.extend(self.atom_of(key).map(unnamed).filter(|&key| key != Atom::Plain));
                all.extend(self.atom_of(value).map(unnamed));
                if self.sets.steps_left == 0 {
                    break;
                }
            }
            self.fields.insert((table, None), self.sets.collect(all));
        }
        self.fields.get(&(table, name)).copied().unwrap_or_default()
    }
}
