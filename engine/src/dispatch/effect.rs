//! The one answer to "may this call write?", for pauses, snapshots, scripts and whatever else asks.

use super::{Command, Flags, Locking};

/// What a call may do besides reply, from least to most.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Effect {
    #[default]
    None,
    /// Changes no key, yet waits out a pause and is refused to a read-only script, as `PUBLISH`.
    SideEffects,
    /// A script that has not said. Whatever refuses writes refuses its first one, not the script.
    MayWrite,
    Writes,
}

impl Command {
    /// The flags without which it has no effect.
    pub(super) const EFFECT_FLAGS: Flags =
        Flags::WRITE.union(Flags::RUNS_SCRIPT).union(Flags::SIDE_EFFECTS);

    /// Whether it can run again as if it had not run. A read-only function may keep variables.
    #[inline(always)]
    pub(super) fn can_be_taken_back(&self) -> bool {
        self.flags.intersection(Flags::READONLY.union(Flags::RUNS_SCRIPT)) == Flags::READONLY
    }

    /// Whether its handler does nothing to a shard but look up the keys that it names.
    #[inline(always)]
    pub(crate) fn only_reads(&self) -> bool {
        self.flags.intersection(Flags::READONLY | Flags::BLOCKING | Self::EFFECT_FLAGS)
            == Flags::READONLY
            && matches!(self.locking, Locking::Keys)
    }

    /// As far as the declaration tells. `Call::effect` also knows scripts and transactions.
    #[inline]
    pub fn effect(&self) -> Effect {
        if self.is(Flags::WRITE) {
            Effect::Writes
        } else if self.is(Flags::RUNS_SCRIPT) && !self.is(Flags::READONLY) {
            Effect::MayWrite
        } else if self.is(Flags::SIDE_EFFECTS) {
            Effect::SideEffects
        } else {
            Effect::None
        }
    }
}
