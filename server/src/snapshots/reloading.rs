//! Loads a primary's snapshot in place of the keys, on a server that is running.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use ebbcache_engine::snapshot::{LoadError, Source};

use super::Snapshots;
use super::saving::{POLL_PERIOD, Purpose};
use crate::client::ClientFlags;

impl Snapshots {
    /// Until `end_reload`, clients get `LOADING` and nothing is saved.
    pub fn begin_reload(&self, bytes: u64) {
        let mut status = self.status();
        (status.loading, status.is_scheduled) = (Some((Instant::now(), bytes)), false);
        drop(status);
        self.load.bytes.store(0, Relaxed);
        [&self.load.keys, &self.load.expired].iter().for_each(|count| count.store(0, Relaxed));
        self.load.libraries.lock().clear();
        self.clients.set_on_all(ClientFlags::LOADING, true);
        self.engine.keyspace.admit_again();
        self.give_way_to_reload();
        // Whatever comes of the load, the append-only file cannot go on from the old keys.
        let log = self.engine.keyspace.log();
        log.restart_at(log.end());
    }

    fn give_way_to_reload(&self) {
        let is_chosen = |purpose: &Purpose| !matches!(purpose, Purpose::Stop { .. });
        self.cancel_job("a primary's copy is being loaded", is_chosen);
    }

    /// Follows the flush of the old keys, and blocks. `adopt` is given each function library.
    pub fn reload(
        &self,
        source: Source,
        adopt: impl Fn(&[u8]) -> Result<(), String>,
    ) -> Result<(), LoadError> {
        // Either would keep the old keys in memory beside the new.
        while self.status().job.is_some() || self.engine.keyspace.objects_awaiting_free() > 0 {
            self.give_way_to_reload();
            std::thread::sleep(POLL_PERIOD);
        }
        self.adopt_holdings(&source.aux);
        self.load_whole(source, adopt)?;
        let seconds =
            self.status().loading.map_or(0.0, |(started, _)| started.elapsed().as_secs_f64());
        tracing::info!("loaded {} keys in {seconds:.3} seconds", self.load.keys.load(Relaxed));
        Ok(())
    }

    pub(super) fn load_whole(
        &self,
        source: Source,
        adopt: impl Fn(&[u8]) -> Result<(), String>,
    ) -> Result<(), LoadError> {
        source.load(&self.engine, &self.load)?;
        let libraries = std::mem::take(&mut *self.load.libraries.lock());
        libraries.iter().try_for_each(|code| adopt(code).map_err(LoadError::Library))
    }

    pub fn end_reload(&self) {
        self.status().loading = None;
        self.clients.set_on_all(ClientFlags::LOADING, false);
    }
}
