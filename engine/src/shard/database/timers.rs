//! Keeps a database's wheels, and its totals of expiring keys, in step with its records.

use super::{Database, wheel_for};
use crate::memory::Handle;
use crate::shard::record::{self, Timer};
use crate::value::NEVER;

#[derive(Clone, Copy)]
pub(super) struct Times {
    /// The key's own.
    pub deadline: u64,
    /// The earliest of the key's and its fields'.
    pub due: u64,
    pub now: u64,
}

impl Database {
    /// Brings the wheels and the timer of the record at `handle` in line with `times`.
    pub(super) fn retime(&mut self, old: Option<(Handle, Timer)>, handle: Handle, times: Times) {
        let Times { deadline, due, now } = times;
        let mut chunk = None;
        if let Some((old, timer)) = old {
            let wheel = &mut self.wheels[wheel_for(timer.deadline)];
            if due != NEVER
                && wheel_for(deadline) == wheel_for(timer.deadline)
                && (due >= timer.deadline || wheel.fires_in_time(timer.chunk, due))
            {
                chunk = Some(timer.chunk);
                if old != handle {
                    wheel.replace(timer.chunk, old, handle);
                }
            } else {
                wheel.remove(timer.chunk, old);
            }
        }
        if due != NEVER {
            let wheel = &mut self.wheels[wheel_for(deadline)];
            let chunk = chunk.unwrap_or_else(|| wheel.file(handle, due, now));
            record::set_timer(self.arena.bytes_mut(handle), Timer { deadline, chunk });
        }
    }

    /// Files a timed key again, because its slot fired before it was due.
    pub fn refile(&mut self, handle: Handle, now: u64) {
        let record = self.record(handle);
        let Some(Timer { deadline, chunk }) = record.timer() else { return };
        let due = self.due(record);
        let wheel = &mut self.wheels[wheel_for(deadline)];
        wheel.remove(chunk, handle);
        let chunk = wheel.file(handle, due, now);
        record::set_timer(self.arena.bytes_mut(handle), Timer { deadline, chunk });
    }

    /// Adds a key to the totals of those with deadlines (1) or takes it out (-1), if it has one.
    #[inline(always)]
    pub(super) fn count_expiring(&mut self, handle: Handle, sign: i8) {
        let record = self.record(handle);
        let deadline = record.deadline();
        if deadline != NEVER {
            let bytes = self.bytes_of(record) as isize * isize::from(sign);
            self.expiring_bytes = self.expiring_bytes.wrapping_add_signed(bytes);
            let change = i128::from(deadline) * i128::from(sign);
            self.deadline_sum = self.deadline_sum.wrapping_add_signed(change);
        }
    }
}
