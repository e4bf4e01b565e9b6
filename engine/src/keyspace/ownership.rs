//! What a cluster node does with each slot.
//!
//! That follows from three things: the `Holdings`, the `Routes` that the server gives, and the
//! slots that a handover has frozen. A table sums them up, so that a request takes no lock to ask.
//!
//! The holdings change, and slots are frozen, only while every lock is held. Routes change at any
//! time, since a request that is already running when a node stops serving may as well finish.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU64};

use parking_lot::RwLock;

use super::export::Exports;
use crate::error::CommandError;
use crate::slots::{Holdings, SLOT_COUNT, Slot, SlotSet};

/// A cluster node has no other.
pub(super) const DATABASE: usize = 0;
/// Searches by slot are frequent if one follows another within this time.
const SEARCH_GAP_MS: u64 = 60_000;

const KEPT: u8 = 1;
const HELD: u8 = 2;
const SERVED: u8 = 4;
const COPIED: u8 = 8;

#[derive(Clone, PartialEq)]
pub struct Routes {
    /// As far as they are held.
    pub served: SlotSet,
    /// Whether clients that ask for it may read the slots that are held.
    pub is_replica: bool,
    /// Requests for these wait, since it will soon be known where they belong.
    pub paused: SlotSet,
    /// Where the slots are served, or will be once they are handed over.
    pub elsewhere: Vec<(String, SlotSet)>,
    /// For any other slot.
    pub refusal: CommandError,
}

/// What becomes of a request for a slot that is not served here.
pub enum Detour {
    Wait,
    Refuse(CommandError),
}

struct State {
    holdings: Arc<Holdings>,
    routes: Routes,
    frozen: SlotSet,
}

pub struct Ownership {
    table: [AtomicU8; SLOT_COUNT],
    /// In UNIX milliseconds. Requests look at it themselves, so that a process that has been
    /// suspended for longer serves none.
    serves_until: AtomicU64,
    has_arrival: AtomicBool,
    /// When keys were last searched for by slot, and until when that counts as frequent.
    searched_at: AtomicU64,
    searched_often_until: AtomicU64,
    state: RwLock<State>,
    pub(super) exports: Exports,
}

impl Ownership {
    const DOWN: CommandError = CommandError::new("CLUSTERDOWN The cluster is down");

    pub(super) fn new() -> Box<Self> {
        let (served, paused, elsewhere, holdings, frozen) = Default::default();
        let routes = Routes { served, is_replica: false, paused, elsewhere, refusal: Self::DOWN };
        Box::new(Self {
            table: [const { AtomicU8::new(0) }; SLOT_COUNT],
            serves_until: 0.into(),
            has_arrival: false.into(),
            searched_at: 0.into(),
            searched_often_until: 0.into(),
            state: State { holdings, routes, frozen }.into(),
            exports: Exports::default(),
        })
    }

    #[inline]
    fn is(&self, slot: Slot, mark: u8) -> bool {
        self.table[usize::from(slot) % SLOT_COUNT].load(Relaxed) & mark != 0
    }

    #[inline]
    pub fn keeps(&self, slot: Slot) -> bool {
        self.is(slot, KEPT)
    }

    #[inline]
    pub fn holds(&self, slot: Slot) -> bool {
        self.is(slot, HELD)
    }

    #[inline]
    pub fn serves(&self, slot: Slot, now: u64) -> bool {
        self.is(slot, SERVED) && now <= self.serves_until.load(Relaxed)
    }

    #[inline]
    pub fn has_copy_of(&self, slot: Slot) -> bool {
        self.is(slot, COPIED)
    }

    pub(super) fn has_arrival(&self) -> bool {
        self.has_arrival.load(Relaxed)
    }

    /// Told once of each search by slot, with every shard held.
    pub fn note_search(&self, now: u64) {
        if now.abs_diff(self.searched_at.load(Relaxed)) <= SEARCH_GAP_MS {
            self.searched_often_until.store(now + SEARCH_GAP_MS, Relaxed);
        }
        self.searched_at.store(now, Relaxed);
    }

    pub(super) fn forget_searches(&self) {
        self.searched_often_until.store(0, Relaxed);
    }

    pub(super) fn is_searched_often(&self, now: u64) -> bool {
        now <= self.searched_often_until.load(Relaxed)
    }

    pub fn holdings(&self) -> Arc<Holdings> {
        Arc::clone(&self.state.read().holdings)
    }

    /// `None` if the slot has come to be served.
    pub fn detour(&self, slot: Slot, now: u64) -> Option<Detour> {
        let State { routes, frozen, .. } = &*self.state.read();
        if self.is(slot, SERVED) {
            return (!self.serves(slot, now)).then_some(Detour::Refuse(Self::DOWN));
        }
        let waits = frozen.contains(slot) || routes.paused.contains(slot);
        Some(if waits { Detour::Wait } else { Detour::Refuse(routes.refusal_for(slot)) })
    }

    /// The answer to a request that cannot wait.
    pub fn refusal_for(&self, slot: Slot) -> CommandError {
        self.state.read().routes.refusal_for(slot)
    }

    /// Says whether they differ from those before.
    pub fn set_routes(&self, routes: Routes, serves_until: u64) -> bool {
        let is_new = self.state.read().routes != routes;
        if is_new {
            self.change(|state| state.routes = routes);
        }
        self.serves_until.store(serves_until, Relaxed);
        is_new
    }

    /// For a keyspace that is empty. Any other needs `Context::hold`.
    pub fn set_holdings(&self, holdings: Holdings) {
        self.has_arrival.store(holdings.arrival.is_some(), Relaxed);
        self.change(|state| state.holdings = holdings.into());
    }

    pub(super) fn set_frozen(&self, frozen: SlotSet) {
        self.change(|state| state.frozen = frozen);
    }

    fn change(&self, change: impl FnOnce(&mut State)) {
        let mut state = self.state.write();
        let before = state.marked();
        change(&mut state);
        let after = state.marked();
        let differences =
            before.iter().zip(&after).map(|((_, old), (_, new))| &(old - new) | &(new - old));
        for slot in differences.fold(SlotSet::default(), |all, more| &all | &more).iter() {
            let marks = after.iter().filter(|(_, slots)| slots.contains(slot)).map(|it| it.0);
            self.table[usize::from(slot)].store(marks.sum(), Relaxed);
        }
    }
}

impl State {
    fn marked(&self) -> [(u8, SlotSet); 4] {
        let Self { holdings, routes, frozen } = self;
        [
            (KEPT, holdings.kept()),
            (HELD, holdings.held.clone()),
            (SERVED, &(&routes.served & &holdings.held) - frozen),
            (COPIED, if routes.is_replica { holdings.held.clone() } else { SlotSet::default() }),
        ]
    }
}

impl Routes {
    fn refusal_for(&self, slot: Slot) -> CommandError {
        match self.elsewhere.iter().find(|(_, slots)| slots.contains(slot)) {
            Some((address, _)) => CommandError::text(format!("MOVED {slot} {address}")),
            None => self.refusal.clone(),
        }
    }
}
