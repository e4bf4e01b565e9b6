//! The tables of a run's keys and arguments. Scripts find them in `KEYS` and `ARGV`, and functions
//! are given them.
//!
//! Making the two tables costs about as much as a short script, so they are filled again if the
//! last run is proved to have left them alone.

use super::busy::Kind;
use super::facts::Risks;
use super::lua::{Kept, Result, Stack};
use super::run::{Callee, Invocation};

/// A longer list would leave its table too large for the next.
const REUSED_LEN_MAX: usize = 128;
/// Where each is kept, and what scripts call it.
const PLACES: [(Kept, Kept); 2] = [(Kept::KeyList, Kept::Keys), (Kept::ArgumentList, Kept::Argv)];

#[derive(Default)]
pub struct Lists {
    /// Their lengths, if they can be filled again.
    reusable: Option<[usize; 2]>,
    are_global: bool,
}

impl Lists {
    /// Leaves the lists on the stack for a function, and in the globals for a script.
    #[inline]
    pub fn fill(&mut self, lua: &mut Stack, callee: &Callee, invocation: &Invocation) -> Result {
        let (lists, reusable) = ([invocation.keys, invocation.arguments], self.reusable.take());
        let top = lua.top();
        for (at, words) in lists.into_iter().enumerate() {
            if reusable.is_none() || words.len() > REUSED_LEN_MAX {
                self.hide(lua)?;
                lua.push_table(words.len(), 0)?;
                lua.keep(PLACES[at].0);
            }
            let list = lua.push_kept(PLACES[at].0)?;
            for index in 0..words.len().max(reusable.map_or(0, |lengths| lengths[at])) {
                match words.get(index) {
                    Some(word) => lua.push_bytes(word)?,
                    None => lua.push_nil()?,
                };
                lua.store_element(list, index as i32 + 1)?;
            }
        }
        let is_script = callee.kind == Kind::Script;
        if is_script {
            lua.truncate(top);
        }
        if self.are_global != is_script {
            self.set_globals(lua, is_script)?;
        }
        let lengths = lists.map(<[_]>::len);
        let is_reusable = !callee.facts.risks.contains(Risks::CHANGES_LISTS)
            && lengths.iter().all(|&len| len <= REUSED_LEN_MAX);
        self.reusable = is_reusable.then_some(lengths);
        Ok(())
    }

    /// Takes them out of the globals.
    pub fn hide(&mut self, lua: &mut Stack) -> Result {
        if self.are_global { self.set_globals(lua, false) } else { Ok(()) }
    }

    /// Lets the collector have them.
    pub fn release(&mut self, lua: &mut Stack) -> Result {
        self.reusable = None;
        for (kept, _) in PLACES {
            lua.push_nil()?;
            lua.keep(kept);
        }
        self.hide(lua)
    }

    fn set_globals(&mut self, lua: &mut Stack, are_global: bool) -> Result {
        let globals = lua.push_globals()?;
        for (kept, name) in PLACES {
            lua.push_kept(name)?;
            if are_global { lua.push_kept(kept) } else { lua.push_nil() }?;
            lua.store(globals)?;
        }
        lua.pop();
        self.are_global = are_global;
        Ok(())
    }
}
