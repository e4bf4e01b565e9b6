//! The scripts and functions that have run past `busy-reply-threshold`. While there is one, clients
//! get `BUSY`, and can kill it if it has not written.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU8, AtomicUsize};
use std::time::Instant;

use ebbcache_engine::error::{CommandError, Result};
use parking_lot::Mutex;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Script,
    Function,
}

impl Kind {
    /// What Lua calls the code, in errors.
    pub fn chunk(self) -> &'static str {
        match self {
            Self::Script => "user_script",
            Self::Function => "user_function",
        }
    }

    pub fn killer(self) -> &'static str {
        match self {
            Self::Script => "SCRIPT KILL",
            Self::Function => "FUNCTION KILL",
        }
    }

    fn refusal(self) -> CommandError {
        let killer = self.killer();
        CommandError::text(format!(
            "BUSY Redis is busy running a script. You can only call {killer} or SHUTDOWN NOSAVE."
        ))
    }
}

/// A run's fate. One compare-and-swap decides between its first write and a kill.
const OPEN: u8 = 0;
const WROTE: u8 = 1;
const KILLED: u8 = 2;

pub struct Overdue {
    pub kind: Kind,
    pub name: Vec<u8>,
    pub request: Vec<Vec<u8>>,
    pub started: Instant,
    fate: AtomicU8,
}

impl Overdue {
    pub fn new(kind: Kind, name: &[u8], request: &[&[u8]], started: Instant) -> Self {
        // Only `FUNCTION STATS` shows it.
        let shown = if kind == Kind::Function { request } else { &[] };
        let request = shown.iter().map(|word| word.to_vec()).collect();
        Self { kind, name: name.into(), request, started, fate: OPEN.into() }
    }

    fn settle(&self, wanted: u8) -> bool {
        let before = self.fate.compare_exchange(OPEN, wanted, Relaxed, Relaxed);
        before.err().is_none_or(|fate| fate == wanted)
    }
}

#[derive(Default)]
pub struct Busy {
    /// The length of `runs`, and one more for each worker in `prolong`.
    count: AtomicUsize,
    runs: Mutex<Vec<Arc<Overdue>>>,
}

impl Busy {
    #[inline]
    pub fn any(&self) -> bool {
        self.count.load(Relaxed) > 0
    }

    /// What other commands get meanwhile.
    #[cold]
    pub fn refusal(&self) -> CommandError {
        self.runs.lock().first().map_or(Kind::Script, |run| run.kind).refusal()
    }

    /// Keeps clients getting `BUSY` during `work`, even if the scripts end.
    pub fn prolong(&self, work: impl FnOnce()) {
        self.count.fetch_add(1, Relaxed);
        work();
        self.count.fetch_sub(1, Relaxed);
    }

    /// The function that became busy first. Fails if only scripts are busy.
    pub fn function(&self) -> Result<Option<Arc<Overdue>>> {
        let runs = self.runs.lock();
        match runs.iter().find(|run| run.kind == Kind::Function) {
            None if !runs.is_empty() => Err(Kind::Script.refusal()),
            found => Ok(found.cloned()),
        }
    }

    /// Kills each run of this kind that has not written. Fails if there is none.
    pub fn kill(&self, kind: Kind) -> Result {
        let runs = self.runs.lock();
        if runs.is_empty() {
            return Err(CommandError::new("NOTBUSY No scripts in execution right now."));
        }
        if runs.iter().filter(|run| run.kind == kind && run.settle(KILLED)).count() > 0 {
            return Ok(());
        }
        Err(match runs.iter().find(|run| run.fate.load(Relaxed) != WROTE) {
            Some(other) => other.kind.refusal(),
            None => CommandError::new(
                "UNKILLABLE Sorry the script already executed write commands against the dataset. \
                 You can either wait the script termination or kill the server in a hard way \
                 using the SHUTDOWN NOSAVE command.",
            ),
        })
    }

    pub fn kill_all(&self) {
        self.runs.lock().iter().for_each(|run| _ = run.settle(KILLED));
    }

    pub fn list(&self, run: Overdue, has_written: bool) -> Listed<'_> {
        let run = Arc::new(Overdue { fate: if has_written { WROTE } else { OPEN }.into(), ..run });
        self.runs.lock().push(Arc::clone(&run));
        self.count.fetch_add(1, Relaxed);
        Listed { busy: self, run }
    }
}

/// A run is busy until this is dropped.
pub struct Listed<'b> {
    busy: &'b Busy,
    run: Arc<Overdue>,
}

impl Listed<'_> {
    pub fn is_killed(&self) -> bool {
        self.run.fate.load(Relaxed) == KILLED
    }

    /// False if the run has been killed; otherwise it no longer can be.
    pub fn may_write(&self) -> bool {
        self.run.settle(WROTE)
    }
}

impl Drop for Listed<'_> {
    fn drop(&mut self) {
        self.busy.count.fetch_sub(1, Relaxed);
        self.busy.runs.lock().retain(|run| !Arc::ptr_eq(run, &self.run));
    }
}
