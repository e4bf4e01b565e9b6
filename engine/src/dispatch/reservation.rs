//! How much room a request needs, and what becomes of it when there is none.

use super::{Access, Call, Context, Flags, Origin, UNASKED_WORK_MAX};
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
        self.script_lacks_room = false;
        let room = &mut self.session.room;
        if self.db.has_room(need) || (need > 0 && room.granted >= need) {
            room.granted = room.granted.max(need);
            return Ok(true);
        }
        let nests = call.command.is(Flags::RUNS_SCRIPT) || !call.nested_flags.is_empty();
        let restored = !nests || self.db.room().restore_reserve();
        match if restored { self.db.room().make_room(need, room) } else { Room::NotYet } {
            Room::Made => Ok(true),
            Room::NotYet => {
                self.db.keyspace().leave_line(&mut self.session.ticket);
                Ok(false)
            }
            Room::Impossible
                if (call.command.flags | call.nested_flags).contains(Flags::DENYOOM) =>
            {
                call.command
                    .for_each_key(call.request, |key, _| self.db.probe().note_refusal(key, need));
                Err(CommandError::OUT_OF_MEMORY)
            }
            Room::Impossible => {
                self.script_lacks_room = true;
                Ok(true)
            }
        }
    }

    /// Makes sure of room for `bytes` more. Call it before changing anything: the command may be
    /// stopped here and run again from the start.
    #[inline]
    pub fn reserve(&mut self, bytes: usize) -> Result {
        self.afford_data(bytes)?;
        if bytes <= self.session.room.granted || self.db.has_room(bytes) {
            Ok(())
        } else if self.origin == Origin::Client {
            Err(CommandError::NeedsRoom(bytes))
        } else {
            self.reserve_at_once(bytes)
        }
    }

    /// As `reserve`, but without stopping the command, and drawing on the reserve if need be.
    pub(crate) fn reserve_at_once(&mut self, bytes: usize) -> Result {
        if self.db.has_room(bytes) {
            return Ok(());
        }
        self.db.room().make_room_at_once(bytes, self.session.room.baseline)
    }

    /// Whether `bytes` could fit beside the values that the command works on. If not, making room
    /// would evict every other key, and then those.
    #[cold]
    pub(super) fn could_hold_with_inputs(&mut self, call: &Call, bytes: usize) -> bool {
        let mut inputs = ahash::AHashMap::new();
        call.command.for_each_key(call.request, |key, access| {
            if !access.contains(Access::OW) {
                inputs.insert(key, self.db.again(key).map_or(0, |entry| entry.bytes()));
            }
        });
        self.db.room().could_ever_hold(bytes.saturating_add(inputs.values().sum()))
    }

    /// Whether the script that is starting found memory full with nothing to evict. Its first
    /// write is then refused if it could grow, unless it calls `allow_writes_without_room`.
    pub fn script_lacks_room(&self) -> bool {
        self.script_lacks_room
    }

    pub fn allow_writes_without_room(&mut self) {
        self.script_lacks_room = false;
    }
}
