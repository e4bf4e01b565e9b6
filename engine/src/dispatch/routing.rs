//! On a cluster node, refuses the requests that belong to another node or to several slots.
//!
//! A request is routed before it waits for anything, and its slot is looked at again once it holds
//! its locks. Slots are frozen or lost only under all of them, so no request runs on such a slot.

use super::named_slots::NamedSlots;
use super::{Call, Command, Context, Effect, Group, Keys, Locking, Origin, Routing, Stop};
use crate::error::{CommandError, Result};
use crate::keyspace::{Detour, Ownership, Wanted};
use crate::shard::Key;
use crate::slots::{Holdings, Slot, slot_of};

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

impl<'a> Context<'a> {
    #[inline]
    fn ownership(&self) -> &'a Ownership {
        self.keyspace().ownership().expect("only a cluster node routes")
    }

    /// A short cut past `route` for most requests: one key, which is served here.
    #[inline(always)]
    pub(super) fn serves_lone_key(&mut self, key: Option<Key>) -> bool {
        key.is_some_and(|key| {
            let slot = slot_of(key.bytes);
            self.slots = NamedSlots::One(slot);
            self.ownership().serves(slot, self.now())
        })
    }

    /// Notes the slot of a client's request. Fails if it is not for this node, and gives a `Stop`
    /// if that is not known yet.
    #[inline(never)]
    pub(super) fn route(&mut self, call: &Call) -> Result<Option<Stop>> {
        self.slots = match (call.command.locking, &self.session.transaction) {
            (Locking::Transaction, Some(transaction)) => transaction.slots,
            _ => NamedSlots::of(call),
        };
        if self.serves_slots(call) { Ok(None) } else { self.turn_away(call) }
    }

    #[inline(always)]
    pub(super) fn serves_slots(&self, call: &Call) -> bool {
        match self.slots {
            NamedSlots::Nothing => true,
            NamedSlots::One(slot) => self.may_use(slot, call),
            NamedSlots::Several => false,
        }
    }

    pub(super) fn serves_slot_of(&self, key: &[u8]) -> bool {
        self.keyspace().ownership().is_none_or(|it| it.serves(slot_of(key), self.now()))
    }

    #[inline(always)]
    fn may_use(&self, slot: Slot, call: &Call) -> bool {
        self.ownership().serves(slot, self.now()) || self.may_read_copy(slot, call)
    }

    #[inline(never)]
    fn may_read_copy(&self, slot: Slot, call: &Call) -> bool {
        let reads = || matches!(call.effect(self.host), Effect::None | Effect::MayWrite);
        self.ownership().has_copy_of(slot)
            && (call.command.name == "ssubscribe"
                || (self.session.routing == Routing::Copies && reads()))
    }

    #[cold]
    fn turn_away(&mut self, call: &Call) -> Result<Option<Stop>> {
        let slots = std::mem::take(&mut self.slots);
        if self.session.replays || self.session.routing == Routing::Off || miscounts_keys(call) {
            return Ok(None);
        }
        self.host.authorize(call)?;
        let NamedSlots::One(slot) = slots else { return Err(CROSS_SLOT) };
        match self.ownership().detour(slot, self.now()) {
            Some(Detour::Refuse(error)) => Err(error),
            Some(Detour::Wait) if self.host.await_slot(slot) => Ok(Some(Stop::Deferred)),
            _ => Ok(Some(Stop::Retry)),
        }
    }

    /// A request on shard channels has no keys to lock, yet needs its slot to stay.
    #[inline]
    pub(super) fn pin_slot(&self, wanted: &mut Wanted) {
        if let NamedSlots::One(slot) = self.slots
            && wanted.shards.is_empty()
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
            NamedSlots::One(_) if slots == self.slots => return Ok(()),
            NamedSlots::One(slot) if !self.may_use(slot, call) => CommandError::new(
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

    /// For a command that holds every lock, before it changes anything. If `holdings` gain slots,
    /// it may be stopped here and run again once they are sure to be empty.
    pub fn prepare_to_hold(&mut self, holdings: &Holdings) -> Result {
        let gained = &holdings.kept() - &self.ownership().holdings().kept();
        if gained.is_empty() { Ok(()) } else { self.db.leftovers().help_sweep() }
    }

    /// After `prepare_to_hold`, keeps the keys of these slots and no others. Those who wait on a
    /// lost key are redirected, its watchers are spoiled, and the host hears `keys_replaced`.
    pub fn hold(&mut self, holdings: Holdings) {
        self.mark_for_log();
        self.record(&["CLUSTER", "HOLD", &holdings.to_string()]);
        // So that the caller can tell when replicas have it.
        self.db.commit();
        for (slot, waiter) in self.db.leftovers().switch_holdings(holdings) {
            let refusal = self.ownership().refusal_for(slot);
            waiter.answer_with(|reply| self.fail_waiter(&waiter, &refusal, reply));
        }
        // A head start, which is all that a small cache needs.
        _ = self.db.leftovers().help_sweep();
    }
}

/// Whether the error redirects, and so reaches the client of a refused `EXEC` as it is.
pub(super) fn is_misrouted(error: &CommandError) -> bool {
    let begins = |code: &str| error.as_bytes().starts_with(code.as_bytes());
    *error == CROSS_SLOT || begins("MOVED ") || begins("CLUSTERDOWN ")
}
