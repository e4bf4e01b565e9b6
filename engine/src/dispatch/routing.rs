//! On a cluster node, refuses the requests that belong to another node or to several slots.
//!
//! A request is routed before it waits for anything, and its slot is looked at again once it holds
//! its locks. The layout changes only under all of them, so no request runs on a lost slot.

use std::sync::Arc;

use super::named_slots::NamedSlots;
use super::{Call, Command, Context, Group, Keys, Locking, Origin};
use crate::error::{CommandError, Result};
use crate::keyspace::Wanted;
use crate::slots::{Layout, Slot, slot_of};

const CROSS_SLOT: CommandError =
    CommandError::new("CROSSSLOT Keys in request don't hash to the same slot");

impl NamedSlots {
    #[inline(always)]
    fn of(call: &Call) -> Self {
        let mut slots = Self::Nothing;
        let mut add = |name| slots = slots.and(Self::One(slot_of(name)));
        call.command.for_each_key(call.request, |key, _| add(key));
        if let Some(channels) = routed_channels(call.command) {
            channels.positions(call.request).for_each(|at| add(call.request[at]));
        }
        slots
    }
}

/// Shard channels are routed as keys are, though a client may leave any.
#[inline]
fn routed_channels(command: &Command) -> Option<Keys> {
    match command.group {
        Group::PubSub if command.name == "spublish" => Some(Keys::FIRST),
        Group::PubSub if command.name == "ssubscribe" => Some(Keys::ALL),
        _ => None,
    }
}

/// A request that miscounts its keys is left to its handler, which refuses it.
fn miscounts_keys(call: &Call) -> bool {
    !call.command.key_specs().iter().all(|spec| spec.keys.fit(call.request))
}

impl Context<'_> {
    /// Notes the slot of a client's request. Fails if it is not for this node.
    #[inline(never)]
    pub(super) fn route(&mut self, call: &Call) -> Result {
        self.slots = match (call.command.locking, &self.session.transaction) {
            (Locking::Transaction, Some(transaction)) => transaction.slots,
            _ => NamedSlots::of(call),
        };
        if self.serves_slots() { Ok(()) } else { self.turn_away(call) }
    }

    #[inline]
    pub(super) fn serves_slots(&self) -> bool {
        match self.slots {
            NamedSlots::Nothing => true,
            NamedSlots::One(slot) => self.keyspace().serves(slot),
            NamedSlots::Several => false,
        }
    }

    #[cold]
    fn turn_away(&mut self, call: &Call) -> Result {
        let slots = std::mem::take(&mut self.slots);
        if miscounts_keys(call) {
            return Ok(());
        }
        self.host.authorize(call)?;
        Err(if let NamedSlots::One(slot) = slots { self.moved(slot) } else { CROSS_SLOT })
    }

    fn moved(&self, slot: Slot) -> CommandError {
        let layout = self.keyspace().layout().expect("only a cluster node redirects");
        CommandError::text(format!("MOVED {slot} {}", layout.owner_of(slot)))
    }

    /// A request on shard channels has no keys to lock, yet needs the layout to stand still.
    #[inline]
    pub(super) fn pin_layout(&self, wanted: &mut Wanted) {
        if let NamedSlots::One(slot) = self.slots
            && wanted.shards == Default::default()
        {
            wanted.shards.insert(usize::from(slot) % self.keyspace().shard_count());
        }
    }

    /// Whether the script that is starting may use only one slot, and not any of this node's.
    #[inline]
    pub fn keep_script_to_one_slot(&mut self, is_kept: bool) {
        self.script_keeps_to_slot = is_kept;
    }

    /// Fails if the running script may not make this call.
    #[inline(never)]
    pub(super) fn route_for_script(&mut self, call: &Call) -> Result {
        let slots = NamedSlots::of(call);
        let refusal = match slots {
            NamedSlots::Nothing => return Ok(()),
            NamedSlots::Several => CommandError::quoting(
                "ERR Command '",
                call.command.name.as_bytes(),
                "' in script attempted to access keys that don't hash to the same slot",
            ),
            NamedSlots::One(slot) if !self.keyspace().serves(slot) => CommandError::new(
                "ERR Script attempted to access a non local key in a cluster node",
            ),
            NamedSlots::One(_) if !self.script_keeps_to_slot => return Ok(()),
            NamedSlots::One(_) if self.slots.and(slots) == slots => {
                self.slots = slots;
                return Ok(());
            }
            NamedSlots::One(_) => CommandError::new(
                "ERR Script attempted to access keys that do not hash to the same slot",
            ),
        };
        if miscounts_keys(call) { Ok(()) } else { Err(refusal) }
    }

    /// Fails on a cluster node, which has one database.
    pub(crate) fn forbid_in_cluster(&self, name: &str) -> Result {
        if self.keyspace().is_clustered() {
            return Err(CommandError::text(format!("ERR {name} is not allowed in cluster mode")));
        }
        Ok(())
    }

    /// Has a client's command, which holds every shard, wait until the keys of lost slots are gone.
    pub(crate) fn await_sweep(&mut self) -> Result {
        if self.origin == Origin::Client { self.db.leftovers().help_sweep() } else { Ok(()) }
    }

    /// Takes every shard, which needs the token. Call it before changing anything: if `layout`
    /// gains slots, the command may be stopped here and run again once they are sure to be empty.
    pub fn prepare_for_layout(&mut self, layout: &Layout) -> Result {
        self.db.hold_all();
        let gains = layout.own_slots().any(|slot| !self.keyspace().serves(slot));
        if gains { self.db.leftovers().help_sweep() } else { Ok(()) }
    }

    /// After `prepare_for_layout`, serves the layout's slots and no others. Those who wait on a
    /// lost key are redirected, its watchers are spoiled, and the host hears `keys_replaced`.
    pub fn adopt_layout(&mut self, layout: Arc<Layout>) {
        for (slot, waiter) in self.db.leftovers().switch_layout(layout) {
            waiter.answer_with(|reply| self.fail_waiter(&waiter, &self.moved(slot), reply));
        }
        // A head start, which is all that a small cache needs.
        _ = self.db.leftovers().help_sweep();
    }
}

/// Whether the error redirects, and so reaches the client of a refused `EXEC` as it is.
pub(super) fn is_misrouted(error: &CommandError) -> bool {
    *error == CROSS_SLOT || error.as_bytes().starts_with(b"MOVED ")
}
