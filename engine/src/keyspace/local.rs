//! One worker's own state, which needs no lock.

use std::collections::VecDeque;
use std::sync::Arc;

use rand::SeedableRng;
use rand::rngs::SmallRng;

use super::effects::pending::Pending;
use super::effects::unconfirmed::Changed;
use super::lock;
use super::reclaim::candidates::EvictionState;
use super::reclaim::compression::pace::Pace;
use super::reclaim::pinned::PinnedKeys;
use crate::config::Config;
use crate::insight::Samplers;
use crate::stats::WorkerStats;
use crate::value::{Editing, Editor, Kind, ValueType};

/// What a worker keeps from one command to the next.
pub struct Local {
    pub(super) worker: usize,
    pub(super) reader: lock::Reader,
    pub(super) config: Config,
    pub(super) config_version: u64,
    pub(super) rng: SmallRng,
    /// For stamps alone, so that the next can be foreseen.
    pub(super) usage_rng: SmallRng,
    pub(super) scratch: Vec<u8>,
    /// Of the hash that is being edited, for field events or for the log.
    pub(super) changed_fields: Vec<Vec<u8>>,
    pub(super) effects: Pending,
    pub(super) changed: Changed,
    pub(super) eviction: EvictionState,
    pub(super) pinned: PinnedKeys,
    pub(super) pace: Pace,
    pub(super) samplers: Samplers,
    pub(super) stats: Arc<WorkerStats>,
    /// Keys with waiters that were written, each with its database.
    pub(super) ready: VecDeque<(usize, Vec<u8>)>,
}

impl Local {
    pub fn new(worker: usize, seed: u64, stats: Arc<WorkerStats>) -> Self {
        Self {
            worker,
            reader: lock::Reader::new(worker),
            config: Config::default(),
            config_version: u64::MAX,
            rng: SmallRng::seed_from_u64(seed.wrapping_add(worker as u64)),
            usage_rng: SmallRng::seed_from_u64(!seed.wrapping_add(worker as u64)),
            scratch: Vec::new(),
            changed_fields: Vec::new(),
            effects: Pending::default(),
            changed: Changed::default(),
            eviction: EvictionState::default(),
            pinned: PinnedKeys::default(),
            pace: Pace::default(),
            samplers: Samplers::default(),
            stats,
            ready: VecDeque::new(),
        }
    }

    #[inline]
    pub(super) fn editor<'a, T: ValueType>(
        &'a mut self,
        stored: Editing<'a, T>,
        records_fields: bool,
    ) -> Editor<'a, T> {
        let Self { config, scratch, changed_fields, .. } = self;
        let mut editor = Editor::new(stored, scratch, &config.packing);
        if T::KIND == Kind::Hash && (records_fields || config.announces_fields()) {
            editor.changed_fields = Some(changed_fields);
        }
        editor
    }
}
