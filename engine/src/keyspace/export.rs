//! Spells out the keys of slots that another node is taking over, while they are still served.
//!
//! A scan of all keys finds those of the slots, and every change to one of them is noted by name.
//! Either way the key is then sent whole, as it is at that time. So once the scan has ended and the
//! slots are frozen, what is left to send is only what has just changed.

use std::collections::BTreeSet;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};

use super::effects::pending::Pending;
use super::effects::results::Results;
use super::{Db, Held, Keyspace, Lookup};
use crate::error::{CommandError, Result};
use crate::slots::{SlotSet, slot_of};
use crate::value::NEVER;

/// A step scans and sends so many keys at most, which takes about a millisecond.
const STEP_KEYS: usize = 2048;
/// A step takes no further key once it has this much.
const STEP_BYTES: usize = 512 << 10;
/// What a name takes in the set, besides its bytes.
const NAME_BYTES: usize = 48;
const ENDED: CommandError = CommandError::new("ERR the handover has been given up");

#[derive(Default)]
pub(super) struct Exports {
    is_on: AtomicBool,
    current: Mutex<Option<Export>>,
    flushes: AtomicU64,
}

struct Export {
    ticket: u64,
    slots: SlotSet,
    /// `None` once the scan has ended.
    cursor: Option<u64>,
    unsent: BTreeSet<Box<[u8]>>,
    held: Held,
}

impl Export {
    fn note(&mut self, key: &[u8]) {
        if self.slots.contains(slot_of(key)) && self.unsent.insert(key.into()) {
            self.held.add((key.len() + NAME_BYTES).cast_signed());
        }
    }

    fn take_name(&mut self) -> Option<Box<[u8]>> {
        self.unsent
            .pop_first()
            .inspect(|key| self.held.add(-(key.len() + NAME_BYTES).cast_signed()))
    }
}

pub struct ExportStep {
    /// Commands that store or delete keys.
    pub commands: Vec<u8>,
    /// The keys that are still to be sent. `None` until the scan has ended.
    pub left: Option<usize>,
}

impl Keyspace {
    fn export(&self, ticket: u64) -> Result<MappedMutexGuard<'_, Export>> {
        let current = self.ownership().ok_or(CommandError::NO_CLUSTER)?.exports.current.lock();
        MutexGuard::try_map(current, |it| it.as_mut().filter(|it| it.ticket == ticket))
            .or(Err(ENDED))
    }

    /// Follows every change to a key, while its shard is held.
    #[inline(always)]
    pub(super) fn note_for_export(&self, key: &[u8]) {
        if let Some(ownership) = self.ownership()
            && ownership.exports.is_on.load(Relaxed)
        {
            ownership.exports.note(key);
        }
    }

    /// What has been sent would bring the keys back.
    pub(super) fn note_flush_for_export(&self) {
        self.ownership().inspect(|it| _ = it.exports.flushes.fetch_add(1, Relaxed));
        self.end_export();
    }

    /// On a cluster node, how often it has been emptied.
    pub fn flushes(&self) -> u64 {
        self.ownership().map_or(0, |it| it.exports.flushes.load(Relaxed))
    }

    pub fn is_exporting(&self, ticket: u64) -> bool {
        self.export(ticket).is_ok()
    }

    /// Also thaws the slots.
    pub fn end_export(&self) {
        let Some(ownership) = self.ownership() else { return };
        let mut current = ownership.exports.current.lock();
        if current.take().is_some() {
            ownership.exports.is_on.store(false, Relaxed);
            ownership.set_frozen(SlotSet::default());
        }
    }
}

impl Exports {
    #[cold]
    #[inline(never)]
    fn note(&self, key: &[u8]) {
        self.current.lock().iter_mut().for_each(|export| export.note(key));
    }
}

/// Each of these needs every shard.
impl Db<'_> {
    /// No other export may be under way.
    pub fn begin_export(&mut self, ticket: u64, slots: SlotSet) {
        let Some(ownership) = self.keyspace.ownership() else { return };
        let (unsent, held) = (BTreeSet::new(), self.keyspace.new_held());
        *ownership.exports.current.lock() =
            Some(Export { ticket, slots, cursor: Some(0), unsent, held });
        ownership.exports.is_on.store(true, Relaxed);
    }

    /// Requests for the slots wait from here on. It needs every lock.
    pub fn freeze_export(&mut self, ticket: u64) -> Result {
        let export = self.keyspace.export(ticket)?;
        self.keyspace.ownership().inspect(|it| it.set_frozen(export.slots.clone()));
        Ok(())
    }

    pub fn export_step(&mut self, ticket: u64) -> Result<ExportStep> {
        // Looking at a key may expire it, which is a change, so the export is not locked meanwhile.
        let keyspace = self.keyspace;
        let export = || keyspace.export(ticket);
        let (cursor, slots, backlog) =
            export().map(|it| (it.cursor, it.slots.clone(), it.unsent.len()))?;
        if let Some(cursor) = cursor {
            // The scan gives way to a backlog, but never stands still.
            let count = STEP_KEYS.saturating_sub(backlog).max(STEP_KEYS / 16);
            let next = self.scan(cursor, count, |entry| {
                if slots.contains(slot_of(entry.key())) {
                    keyspace.note_for_export(entry.key());
                }
            });
            export()?.cursor = Some(next).filter(|&next| next != 0);
        }
        let mut pending = Pending::default();
        while pending.count < STEP_KEYS && pending.bytes.len() < STEP_BYTES {
            let Some(key) = export()?.take_name() else { break };
            let mut results = Results { keyspace, pending: &mut pending, database: 0, key: &key };
            match self.entry(&key, Lookup::empty()) {
                Some(entry) => results.stored(entry.value(), entry.deadline().unwrap_or(NEVER)),
                None => results.deleted(),
            }
            if pending.is_given_up {
                keyspace.end_export();
                return Err(CommandError::new("OOM there is no memory for the copy of a key"));
            }
        }
        let left = export().map(|it| it.cursor.is_none().then_some(it.unsent.len()))?;
        Ok(ExportStep { commands: pending.bytes, left })
    }
}
