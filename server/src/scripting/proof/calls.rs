//! What a call does with its arguments, and what follows when a value escapes.

use ebbcache_engine::dispatch::{Keys, Locking};

use super::analysis::{Analysis, Variable};
use super::values::{Atom, Builtin, List, Set};
use crate::scripting::facts::Risks;

/// Enough further arguments to show any key that a call's last expression could add.
const EXTRA_ARGUMENTS: usize = 4;

impl<'o> Analysis<'o> {
    /// Assumes that anything may be done with the value.
    pub fn escape(&mut self, value: Set) {
        for &atom in &*self.sets.atoms(value) {
            match atom {
                Atom::Keys => self.risks |= Risks::OTHER_KEYS | Risks::CHANGES_LISTS,
                Atom::Arguments => self.risks |= Risks::CHANGES_LISTS,
                Atom::Builtin(Builtin::Api | Builtin::Caller) => self.risks |= Risks::OTHER_KEYS,
                Atom::Table(_) => self.risks |= Risks::KEEPS_STATE,
                Atom::Function(routine) => {
                    self.has_learned |=
                        !std::mem::replace(&mut self.routines[routine].has_escaped, true);
                    self.call_routine(routine, &List::repeating(Set::PLAIN));
                }
                Atom::Plain | Atom::Name(_) | Atom::Key | Atom::Builtin(_) => {}
            }
        }
    }

    /// Gives the results.
    pub fn call(&mut self, callee: Set, given: &List) -> List {
        let mut all = List::default();
        for &atom in &*self.sets.atoms(callee) {
            let results = self.call_one(atom, given);
            let fixed = 0..all.fixed.len().max(results.fixed.len());
            all = List {
                fixed: fixed.map(|at| self.sets.union(all.get(at), results.get(at))).collect(),
                rest: self.sets.union(all.rest, results.rest),
            };
        }
        all
    }

    fn call_one(&mut self, callee: Atom, given: &List) -> List {
        self.sets.spend(given.fixed.len());
        match callee {
            Atom::Function(routine) => return self.call_routine(routine, given),
            Atom::Builtin(Builtin::Unpack) => {
                return List::repeating(self.field(given.get(0), None));
            }
            Atom::Builtin(Builtin::Pairs) => {
                return List::of([self.sets.single(Atom::Builtin(Builtin::Next)), given.get(0)]);
            }
            Atom::Builtin(Builtin::Next) => {
                let contents = self.field(given.get(0), None);
                return List::of([self.sets.union(contents, Set::PLAIN), contents]);
            }
            Atom::Builtin(Builtin::Caller) if !self.keeps_to_keys(given) => {
                self.risks |= Risks::OTHER_KEYS;
            }
            Atom::Builtin(Builtin::Caller | Builtin::Reader) => {}
            _ => given.from(0).for_each(|argument| self.escape(argument)),
        }
        List::repeating(Set::PLAIN)
    }

    fn call_routine(&mut self, routine: usize, given: &List) -> List {
        self.has_learned |= !std::mem::replace(&mut self.routines[routine].is_called, true);
        let parameters = self.routines[routine].prototype.parameters();
        self.sets.spend(parameters);
        (0..parameters).for_each(|at| self.assign(Variable::Parameter(routine, at), given.get(at)));
        given.from(parameters).for_each(|it| self.assign(Variable::FurtherArguments(routine), it));
        List::repeating(self.read(Variable::Results(routine)))
    }

    /// Whether every command that the words could name locks only its keys, which are given ones.
    fn keeps_to_keys(&mut self, given: &List) -> bool {
        let mut words = given.fixed.to_vec();
        if given.rest != Set::NOTHING {
            words.extend([given.rest; EXTRA_ARGUMENTS]);
        }
        let key = self.sets.single(Atom::Key);
        let are_keys: Vec<_> = words.iter().map(|&it| it == key || it == Set::NOTHING).collect();
        let (names, mut subcommands) = (self.names(given.get(0)), self.names(given.get(1)));
        subcommands.extend(subcommands.is_empty().then_some(&b""[..]));
        self.sets.spend(names.len() * subcommands.len() * words.len());
        let mut request = vec![&b""[..]; words.len()];
        let mut is_confined = |name, subcommand| {
            request.iter_mut().zip([name, subcommand]).for_each(|(word, text)| *word = text);
            self.registry.lookup(&request).is_some_and(|command| {
                matches!(command.locking, Locking::Keys)
                    && command.handler.is_some()
                    && command.key_specs().iter().all(|spec| {
                        matches!(spec.keys, Keys::Range { .. })
                            && spec.keys.positions(&request).all(|at| are_keys[at])
                    })
            })
        };
        self.sets.steps_left > 0
            && names.iter().all(|name| subcommands.iter().all(|second| is_confined(*name, *second)))
    }

    /// A possibility that is no known name counts as the empty one.
    fn names(&mut self, word: Set) -> Vec<&'o [u8]> {
        let name = |atom: &Atom<'o>| if let Atom::Name(name) = *atom { name } else { b"" };
        self.sets.atoms(word).iter().map(name).collect()
    }
}
