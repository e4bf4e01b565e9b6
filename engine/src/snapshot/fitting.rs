//! Keeps a log that is being replayed within memory, as a load does for its file.

use super::load::Unobserved;
use crate::dispatch::Worker;

impl Worker {
    /// Runs `work`, which replays a log on this worker and calls `fit` as it goes.
    pub fn while_loading<R>(&mut self, work: impl FnOnce(&mut Self) -> R) -> R {
        self.driver(&Unobserved).filler().begin();
        let outcome = work(self);
        self.driver(&Unobserved).filler().finish();
        outcome
    }

    /// Compresses as far as `need` more bytes call for. False if the process cannot hold them.
    pub fn fit(&mut self, need: usize, is_nearly_loaded: bool) -> bool {
        let mut driver = self.driver(&Unobserved);
        let mut db = driver.filler();
        if !db.has_room(need) {
            db.compress_to_fit(need, is_nearly_loaded);
        }
        db.evict_to_fit(need)
    }
}
