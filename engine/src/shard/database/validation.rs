//! Recounts a database, for tests and fuzzing.

use super::{Database, Key, Keys, record_len, wheel_for};
use crate::memory::Mover;
use crate::shard::wheel::Wheel;
use crate::value::NEVER;

impl Database {
    /// Moves all its memory, and checks that this is the memory that it counts.
    pub fn validate_moves(&mut self) {
        let counted = self.arena.heap_bytes() + self.index_bytes() + self.outside.heap_bytes();
        let unmovable: usize = self.wheels.iter().map(Wheel::map_bytes).sum();
        if let Some(moved) = Mover::move_whole(self) {
            let message = "heap_bytes differs from what relocate walks over";
            assert_eq!(moved + unmovable, counted + self.outside_bytes, "{message}");
        }
    }

    pub fn validate(&self) {
        let handles = self.arena.validate(record_len);
        self.table.validate(&handles, &Keys(&self.arena));
        self.validate_cut(&handles);
        self.validate_forms(&handles);
        self.validate_slot_index(&handles);
        let (mut timed, mut outside) = ([Vec::new(), Vec::new()], 0);
        let (mut deadline_sum, mut expiring_bytes) = (0, 0);
        for handle in handles {
            let record = self.record(handle);
            assert_eq!(self.find(Key::new(record.key())), Some(handle), "a key is stored twice");
            let due = record.deadline().min(self.field_deadline(record));
            assert_eq!(record.timer().is_some(), due != NEVER);
            let filed = record.timer().map(|timer| (handle, timer.chunk, due));
            timed[wheel_for(record.deadline())].extend(filed);
            if record.deadline() != NEVER {
                deadline_sum += u128::from(record.deadline());
                expiring_bytes += self.bytes_of(record);
            }
            outside += usize::from(record.outside().is_some());
        }
        self.wheels.iter().zip(&timed).for_each(|(wheel, timed)| wheel.validate(timed));
        assert_eq!((self.deadline_sum, self.expiring_bytes), (deadline_sum, expiring_bytes));
        assert_eq!(self.outside.len(), outside);
        assert_eq!(self.outside_bytes, self.outside.iter().map(|it| it.total_bytes()).sum());
        for large in self.outside.iter() {
            assert!(!large.is_emptied());
            large.validate();
        }
        assert!(self.credit.covers(self.footprint()));
    }
}
