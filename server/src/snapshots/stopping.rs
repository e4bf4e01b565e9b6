//! The snapshot of a clean stop. Its cut ends all writing, so it holds every acknowledged write.

use std::io;
use std::time::Instant;

use super::Purpose;
use super::Snapshots;
use super::saving::{POLL_PERIOD, STALL_TIMEOUT};
use super::settings::{Save, Stop};

impl Snapshots {
    /// The first stop that is asked for decides.
    pub fn begin_stop(&self, stop: Stop) {
        self.status().stop.get_or_insert(stop);
        self.folder.announce_stop();
        self.cancel_job("the server is stopping", |job| !matches!(job, Purpose::Stop { .. }));
    }

    pub fn is_stop_urgent(&self) -> bool {
        self.status().stop.is_some_and(|stop| stop.now)
    }

    /// Blocks until the snapshot is on the disk, if the stop calls for one. Says whether it is.
    pub fn save_at_stop(&self, is_script_busy: impl Fn() -> bool) -> io::Result<bool> {
        let stop = self.status().stop.unwrap_or_default();
        let Some(purpose) = self.last_snapshot(stop) else { return Ok(false) };
        let started = Instant::now();
        // A script may keep the save before from ending.
        let is_stuck = || is_script_busy() && started.elapsed() > STALL_TIMEOUT;
        let saved = loop {
            match self.begin_job(purpose.clone()) {
                Some(job) => break self.save(&job, None),
                None if is_stuck() => break Err(io::Error::other("a script is busy")),
                None => std::thread::sleep(POLL_PERIOD),
            }
        };
        let failure = |error| io::Error::other(format!("stopped without a snapshot: {error}"));
        saved
            .map(|()| true)
            .or_else(|error| if stop.force { Ok(false) } else { Err(failure(error)) })
    }

    fn last_snapshot(&self, stop: Stop) -> Option<Purpose> {
        let (folder, save) = (&self.folder, &self.settings.get().snapshots.save);
        let (address, rivals) = (self.address(), folder.rivals());
        let is_claimed = folder.is_claimed();
        let status = self.status();
        let by_default = match save {
            Save::Never => false,
            Save::OnStop => is_claimed || !status.is_off,
            Save::Points(_) => true,
        };
        // Part of the keys must not replace all of them.
        if status.loading.is_some() || !stop.save.unwrap_or(by_default) {
            return None;
        }
        if let Save::Points(_) = save {
            return Some(Purpose::Stop { load_once_by: None });
        }
        if stop.save.is_none() && rivals.contains(&address) {
            tracing::warn!(
                "not saving: a server with this one's address and folder has newer data"
            );
            return None;
        }
        let is_shared = status.shares_folder || !rivals.is_empty();
        Some(Purpose::Stop { load_once_by: Some(if is_shared { address } else { String::new() }) })
    }
}
