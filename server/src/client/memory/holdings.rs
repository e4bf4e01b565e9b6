//! What one client has been charged.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use crossbeam::atomic::AtomicCell;
use parking_lot::Mutex;

use super::line::Ask;

/// What the tables of the client and of the server spend on a subscription, a prefix or a watched
/// key, beyond their two copies of its name.
const BYTES_PER_NAME: usize = 192;

pub fn cost_of_names(names: &[&[u8]]) -> usize {
    names.iter().map(|name| 2 * name.len() + BYTES_PER_NAME).sum()
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Fate {
    #[default]
    Open,
    /// Closed for its memory, which its worker has yet to free.
    Evicted,
    Gone,
}

/// Only the client's own thread writes here, but for `mail` and `fate`.
#[derive(Default)]
pub struct Holdings {
    /// What its connection holds.
    pub(super) own: AtomicUsize,
    /// What its connection holds while that is too little to be charged for.
    pub(super) petty: AtomicUsize,
    pub(super) mail: AtomicUsize,
    /// Given to the request under way, and not yet part of `own`.
    pub(super) promised: AtomicUsize,
    /// Likewise, but only until the request ends, and outside `maxmemory-clients`.
    pub(super) work: AtomicUsize,
    /// Subscriptions and tracked prefixes, which the connection includes in `own`.
    names: AtomicUsize,
    /// How much of `names` there was when `own` was last set.
    names_charged: AtomicUsize,
    /// What it has said about itself, which the connection includes too.
    labels: AtomicUsize,
    /// Whether it may have a promise, a refusal or the lead.
    pub(super) has_asked: AtomicBool,
    pub(super) is_in_line: AtomicBool,
    /// What it is in line for, and `Asker::beside`.
    pub(super) awaited: Mutex<Option<(Ask, usize)>>,
    /// Whether the request under way has waited in vain.
    pub(super) is_refused: AtomicBool,
    pub(super) fate: AtomicCell<Fate>,
}

impl Holdings {
    pub fn charged(&self) -> usize {
        self.own.load(Relaxed) + self.mail.load(Relaxed) + self.promised.load(Relaxed)
    }

    #[inline]
    pub fn petty_bytes(&self) -> usize {
        self.petty.load(Relaxed)
    }

    #[inline]
    pub fn name_bytes(&self) -> usize {
        self.names.load(Relaxed) + self.labels.load(Relaxed)
    }

    pub fn add_name(&self, name: &[u8]) {
        self.names.fetch_add(cost_of_names(&[name]), Relaxed);
    }

    pub fn remove_name(&self, name: &[u8]) {
        self.names.fetch_sub(cost_of_names(&[name]), Relaxed);
    }

    pub fn set_label_bytes(&self, bytes: usize) {
        self.labels.store(bytes, Relaxed);
    }

    pub(super) fn uncharged_name_bytes(&self) -> usize {
        self.names.load(Relaxed).saturating_sub(self.names_charged.load(Relaxed))
    }

    pub(super) fn note_names_charged(&self) {
        self.names_charged.store(self.names.load(Relaxed), Relaxed);
    }
}
