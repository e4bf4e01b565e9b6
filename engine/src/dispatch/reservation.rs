//! How much room a request needs, and what becomes of it when there is none.

use super::context::Nesting;
use super::{Access, Call, Context, Effect, Flags, Origin, UNASKED_WORK_MAX};
use crate::error::{CommandError, Result};
use crate::keyspace::Room;

/// About what storing one argument costs beyond its bytes.
const OVERHEAD_PER_WORD: usize = 8;

/// The room to make for a request that may grow the data set.
#[inline]
pub(super) fn bytes_to_store(request: &[&[u8]]) -> usize {
    request.iter().map(|word| word.len() + OVERHEAD_PER_WORD).sum()
}

impl Context<'_> {
    /// False if the room is not there yet.
    #[inline(always)]
    pub(super) fn make_room_for(&mut self, call: &Call) -> Result<bool> {
        let need = match &self.session.transaction {
            Some(transaction) if call.origin == Origin::Client => transaction.need,
            // The room for queued commands is made by `EXEC`; this only finds out if it can be.
            Some(_) => 0,
            None if call.command.is(Flags::RUNS_SCRIPT) => bytes_to_store(&call.request[2..]),
            None => bytes_to_store(call.request).max(self.session.reserving),
        };
        if need > UNASKED_WORK_MAX && !self.affords_storing(call, need)? {
            return Ok(false);
        }
        self.nesting.lacks_room = false;
        let room = &mut self.session.room;
        if self.db.has_room(need) || (need > 0 && room.granted >= need) {
            room.granted = room.granted.max(need);
            return Ok(true);
        }
        // A script that only reads needs no room, and `SUBSCRIBE` must not wait out a pause for it.
        let needs_room = (call.command.flags | call.nested_flags).contains(Flags::DENYOOM);
        if (!needs_room || self.db.keyspace().holds_removals())
            && call.effect(self.host) < Effect::MayWrite
        {
            return Ok(true);
        }
        let nests = call.command.is(Flags::RUNS_SCRIPT) || !call.nested_flags.is_empty();
        let restored = !nests || self.db.overdraft().repay();
        match if restored { self.db.room().make_room(need, room) } else { Room::NotYet } {
            Room::Made => Ok(true),
            Room::NotYet => {
                self.db.keyspace().leave_line(&mut self.session.ticket);
                Ok(false)
            }
            // The primary has taken it, so `maxmemory` must not refuse it here.
            Room::Impossible if self.session.replays => {
                self.reserve_for_replay(need).map(|()| true)
            }
            Room::Impossible if needs_room => {
                call.command
                    .for_each_key(call.request, |key, _| self.db.probe().note_refusal(key, need));
                Err(CommandError::OUT_OF_MEMORY)
            }
            Room::Impossible => {
                self.nesting.lacks_room = true;
                Ok(true)
            }
        }
    }

    /// Makes sure of room for `bytes` more. Call it before changing anything: the command may be
    /// stopped here and run again from the start.
    #[inline]
    pub fn reserve(&mut self, bytes: usize) -> Result {
        if self.session.replays {
            return self.reserve_for_replay(bytes);
        }
        if !self.nesting.must_finish {
            self.afford_data(bytes)?;
        }
        if bytes <= self.session.room.granted {
            Ok(())
        } else if self.origin != Origin::Client {
            self.reserve_at_once(bytes)
        } else if self.db.has_room(bytes) {
            Ok(())
        } else {
            Err(CommandError::NeedsRoom(bytes))
        }
    }

    /// As `reserve`, but without stopping the command, and going over the limit if need be.
    #[inline]
    pub(crate) fn reserve_at_once(&mut self, bytes: usize) -> Result {
        if self.session.replays {
            return self.reserve_for_replay(bytes);
        }
        let Nesting { must_finish, reserved_bytes, .. } = self.nesting;
        let reserved_bytes = reserved_bytes.saturating_add(bytes);
        let is_allowed = (self.db.has_room(bytes)
            || self.db.overdraft().make_room(bytes, &mut self.session.room, must_finish))
            && (reserved_bytes <= UNASKED_WORK_MAX
                || self.keyspace().can_survive(bytes)
                || (must_finish && self.db.overdraft().evict_to_survive(bytes)));
        if is_allowed && self.origin != Origin::Client {
            self.nesting.reserved_bytes = reserved_bytes;
        }
        if is_allowed { Ok(()) } else { Err(CommandError::OUT_OF_MEMORY) }
    }

    fn reserve_for_replay(&mut self, bytes: usize) -> Result {
        let fits = self.db.overdraft().is_addressable(bytes)
            && (bytes <= UNASKED_WORK_MAX || self.keyspace().can_survive(bytes));
        if fits { Ok(()) } else { Err(CommandError::OUT_OF_MEMORY) }
    }

    /// Whether `bytes` could fit beside the values that the command works on. If not, making room
    /// would evict every other key, and then those.
    #[cold]
    pub(super) fn could_hold_with_inputs(&mut self, call: &Call, bytes: usize) -> bool {
        let mut inputs = ahash::AHashMap::new();
        call.command.for_each_key(call.request, |key, access| {
            if !access.contains(Access::OW) {
                inputs.insert(key, self.db.again(key).map_or(0, |entry| entry.stored_bytes()));
            }
        });
        self.db.room().could_ever_hold(bytes.saturating_add(inputs.values().sum()))
    }

    /// Whether the script that is starting found memory full with nothing to evict. Its first
    /// write is then refused if it could grow, unless it calls `allow_writes_without_room`.
    pub fn script_lacks_room(&self) -> bool {
        self.nesting.lacks_room
    }

    pub fn allow_writes_without_room(&mut self) {
        (self.nesting.lacks_room, self.nesting.must_finish) = (false, true);
    }
}
