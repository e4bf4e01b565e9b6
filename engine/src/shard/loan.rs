//! A huge value that a snapshot reads while its database goes on changing it; see `value::trail`.
//!
//! The snapshot takes no shard for it, so the key may be renamed, moved, flushed or deleted. It
//! reaches the value only under the loan's lock, which an edit holds too. The edit first drops the
//! snapshot's reference, and so has the only one. Reads need no lock.

use std::io;
use std::ops::Deref;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{Mutex, MutexGuard};

use super::ledger::{Charge, Ledger};
use super::shared::Shared;
use crate::value::Large;
use crate::value::trail::{Encoded, Kept, Outline, Trail};

/// A trail is charged in multiples of this, so few edits touch the shared totals. One that holds
/// less holds up nobody.
const CHARGE_STEP: usize = if cfg!(test) { 64 } else { 16 << 10 };
/// After a step that has held the lock for longer, a writer is left alone for a while.
const BRIEF_STEP: Duration = Duration::from_micros(50);

pub struct Loan {
    /// Of the value as it was at the cut.
    pub outline: Outline,
    bytes_at_cut: usize,
    ledger: Arc<Ledger>,
    /// `None` once the loan has ended.
    state: Mutex<Option<State>>,
}

struct State {
    /// `None` during an edit, and while the key is being renamed or moved.
    value: Option<Arc<Shared>>,
    trail: Trail,
    /// By how much the value is smaller than it was. So much of the trail is no growth.
    shrunk: usize,
    /// For all of the trail, and for the part of it that writers wait for.
    retained: Charge,
    backlog: Charge,
    was_step_slow: bool,
    is_edited_since: bool,
}

pub enum Step {
    Write(Kept),
    /// Ask again after a pause.
    Wait,
    End,
}

impl State {
    fn recharge(&mut self, ledger: &Ledger) {
        let in_steps = |bytes: usize| bytes - bytes % CHARGE_STEP;
        let held = self.trail.held_bytes();
        let (retained, backlog) = (
            in_steps(held + self.trail.overhead_bytes()),
            in_steps(held.saturating_sub(self.shrunk)),
        );
        if (retained, backlog) != (self.retained.bytes(), self.backlog.bytes()) {
            (self.retained, self.backlog) =
                (ledger.retain(retained), ledger.add_to_trails(backlog));
        }
    }
}

/// The database's side.
impl Loan {
    pub fn new(value: Arc<Shared>, outline: Outline, ledger: &Arc<Ledger>) -> Arc<Self> {
        let bytes_at_cut = value.value().heap_bytes();
        let state = State {
            value: Some(value),
            trail: Trail::new(outline, bytes_at_cut),
            shrunk: 0,
            retained: ledger.retain(0),
            backlog: ledger.add_to_trails(0),
            was_step_slow: false,
            is_edited_since: false,
        };
        let (ledger, state) = (Arc::clone(ledger), Mutex::new(Some(state)));
        Arc::new(Self { outline, bytes_at_cut, ledger, state })
    }

    /// `shared` is the database's reference to the value.
    #[inline(never)]
    pub fn edit<'a>(&'a self, shared: &'a mut Arc<Shared>) -> LentEdit<'a> {
        LentEdit { loan: self, shared, state: self.suspend() }
    }

    /// Takes the value from the snapshot, which waits for `resume`.
    pub(super) fn withdraw(&self) {
        drop(self.suspend());
    }

    fn suspend(&self) -> MutexGuard<'_, Option<State>> {
        let mut state = self.state.lock();
        state.iter_mut().for_each(|state| state.value = None);
        state
    }

    /// Gives the snapshot the value again, as it was when it was withdrawn.
    pub(super) fn resume(&self, share: impl FnOnce(&Arc<Ledger>) -> Arc<Shared>) {
        let shared = share(&self.ledger);
        if let Some(state) = &mut *self.state.lock() {
            state.value = Some(shared);
        }
    }

    pub(super) fn end_if_abandoned(&self) {
        if self.ledger.is_abandoned() {
            self.end();
        }
    }

    fn end(&self) {
        let mut state = self.state.lock();
        // An edit that finds the loan ended must have the only reference.
        let garbage = state.take().map(|it| (it.value.and_then(Arc::into_inner), it.trail));
        drop(state);
        drop(garbage);
    }

    pub(super) fn has_ended(&self) -> bool {
        self.state.lock().is_none()
    }

    /// Its part of the backlog.
    pub fn backlog_bytes(&self) -> usize {
        self.state.lock().as_ref().map_or(0, |state| state.backlog.bytes())
    }
}

/// The snapshot's side, for one thread at a time.
impl Loan {
    pub fn step(&self) -> Step {
        let mut guard = self.state.lock();
        let Some(state) = &mut *guard else { return Step::End };
        if state.trail.needs_walk() {
            let gives_way = std::mem::take(&mut state.was_step_slow) && state.is_edited_since;
            let Some(shared) = state.value.as_ref().filter(|_| !gives_way) else {
                return Step::Wait;
            };
            let started = Instant::now();
            shared.value().keep_next(&mut state.trail);
            (state.was_step_slow, state.is_edited_since) = (started.elapsed() > BRIEF_STEP, false);
        }
        let step = match state.trail.take_next() {
            Some(kept) => Step::Write(kept),
            None if state.trail.needs_walk() => Step::Wait,
            None => Step::End,
        };
        state.recharge(&self.ledger);
        MutexGuard::unlock_fair(guard);
        step
    }

    /// Moves about `bytes` of the trail out of memory. `store` says where it has put them.
    pub fn put_aside(
        &self,
        bytes: usize,
        store: impl FnOnce(&[u8]) -> io::Result<u64>,
    ) -> io::Result<()> {
        let (mut batches, mut taken) = (Vec::new(), 0);
        if let Some(state) = &mut *self.state.lock() {
            while taken < bytes
                && let Some((order, batch)) = state.trail.take_to_store()
            {
                taken += batch.bytes();
                batches.push((order, batch));
            }
        }
        let (mut encoded, mut places) = (Encoded::default(), Vec::new());
        for (order, batch) in batches {
            let start = encoded.0.len() as u64;
            batch.visit(&mut |member| encoded.push(member));
            places.push((order, start, encoded.0.len() as u64));
        }
        let offset = store(&encoded.0)?;
        if let Some(state) = &mut *self.state.lock() {
            for (order, start, end) in places {
                state.trail.note_stored(order, offset + start..offset + end);
            }
            state.recharge(&self.ledger);
        }
        Ok(())
    }
}

/// The snapshot's hold on a loan, which ends with it.
pub struct Borrowed(pub(super) Arc<Loan>);

impl Deref for Borrowed {
    type Target = Loan;

    fn deref(&self) -> &Loan {
        &self.0
    }
}

impl Drop for Borrowed {
    fn drop(&mut self) {
        self.0.end();
    }
}

/// Keeps the snapshot from a value for as long as it is being edited.
pub struct LentEdit<'a> {
    loan: &'a Loan,
    shared: &'a mut Arc<Shared>,
    state: MutexGuard<'a, Option<State>>,
}

impl LentEdit<'_> {
    pub fn parts(&mut self) -> (&mut dyn Large, Option<&mut Trail>) {
        let value = self.shared.value_mut().expect("the snapshot's reference was dropped");
        (value, self.state.as_mut().map(|state| &mut state.trail))
    }
}

impl Drop for LentEdit<'_> {
    #[inline(never)]
    fn drop(&mut self) {
        if let Some(state) = &mut *self.state {
            state.shrunk = self.loan.bytes_at_cut.saturating_sub(self.shared.value().heap_bytes());
            (state.value, state.is_edited_since) = (Some(Arc::clone(self.shared)), true);
            state.recharge(&self.loan.ledger);
        }
    }
}
