//! Proves what it can about a script or a function before it runs:
//!
//! - that it touches only the keys that it is given, so it needs no wide token and runs in parallel;
//! - that it leaves its lists of keys and arguments alone, so they can be filled again;
//! - that it leaves its library's variables alone, so each worker may have a copy of them.
//!
//! The proof runs the compiled code on sets of possible values instead of on values, and takes
//! both sides of every branch. It follows the few values that matter, such as the list of keys and
//! `redis.call`, through variables, closures and calls. One that goes where it cannot be followed,
//! as into a table, has *escaped*, and the worst is assumed of it. That costs only speed.
//!
//! Cost: a few passes over the code, and never more than `STEPS_MAX`.

mod analysis;
mod calls;
mod instructions;
#[cfg(test)]
mod tests;
mod values;

use ebbcache_engine::dispatch::Registry;

use super::facts::Risks;
use super::lua::Object;
use analysis::Analysis;
use values::{Atom, List};

/// For a script, or for all the functions of a library: some tens of milliseconds.
const STEPS_MAX: usize = 4_000_000;

pub struct Prover {
    registry: &'static Registry,
    steps_left: usize,
}

impl Prover {
    pub fn new(registry: &'static Registry) -> Self {
        Self { registry, steps_left: STEPS_MAX }
    }

    /// Of a script's chunk, which finds its lists in the globals.
    pub fn risks_of_script(&mut self, chunk: Object) -> Risks {
        self.risks(chunk, &[])
    }

    /// Of a registered function, which is given its lists.
    pub fn risks_of_function(&mut self, callback: Object) -> Risks {
        self.risks(callback, &[Atom::Keys, Atom::Arguments])
    }

    fn risks<'o>(&mut self, function: Object<'o>, given: &[Atom<'o>]) -> Risks {
        let mut analysis = Analysis::new(self.registry, self.steps_left);
        let callee = analysis.set_of(function);
        let given = List::of(given.iter().map(|&atom| analysis.sets.single(atom)));
        analysis.call(callee, &given);
        while std::mem::take(&mut analysis.has_learned) && !analysis.is_hopeless() {
            let mut routine = 0;
            while routine < analysis.routines.len() {
                if analysis.routines[routine].is_called {
                    instructions::walk(&mut analysis, routine);
                }
                routine += 1;
            }
        }
        self.steps_left = analysis.sets.steps_left;
        if analysis.is_hopeless() { Risks::all() } else { analysis.risks }
    }
}
