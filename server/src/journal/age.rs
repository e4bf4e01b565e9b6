//! Decides whether a log or the snapshot beside it is the newer.
//!
//! What ebbcache has written says so itself: a manifest names the snapshot that it covers, and a
//! snapshot names how far the log had come. Times decide only between files that know nothing of
//! each other, and only if the times inside them agree with those that the disk gives.

use std::time::{SystemTime, UNIX_EPOCH};

use super::manifest::{Closing, Notes};
use crate::snapshots::{LogPlace, Sighting};

pub struct LogFacts {
    /// Without any that another server's writes have made untrue.
    pub notes: Notes,
    /// The number and the length of its last increment.
    pub end: (u64, u64),
    /// The UNIX second of its base, or 0.
    pub began: u64,
    pub modified: SystemTime,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Newer {
    Log,
    /// They are of one clean stop.
    Neither,
    /// Redis or Valkey wrote both, and the snapshot last. Those go by `appendonly`.
    AsSet,
    Snapshot,
    Unclear,
}

impl LogFacts {
    pub fn closing(&self) -> Option<Closing> {
        self.notes.closed.map(|(closing, _)| closing)
    }

    pub fn compare(&self, snapshot: &Sighting) -> Newer {
        if self.notes.covers.as_ref() == Some(&snapshot.fingerprint) {
            let is_twin = self.closing() == Some(Closing::StoppedAndSaved);
            return if is_twin { Newer::Neither } else { Newer::Log };
        }
        let is_ours = self.notes.id.is_some();
        if let Some(LogPlace { id, increment, bytes }) = &snapshot.log
            && self.notes.id.as_ref() == Some(id)
        {
            // An older copy of the log has been put there, or its end was cut off.
            let has_passed = (*increment, *bytes) > self.end && !snapshot.is_stale;
            return if has_passed { Newer::Snapshot } else { Newer::Log };
        }
        let modified = self.modified.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs();
        let was_written_later = snapshot.modified >= self.modified;
        let is_later = was_written_later && snapshot.taken >= modified;
        match snapshot.is_ours {
            true if is_later => Newer::Snapshot,
            true if snapshot.taken < self.began => Newer::Log,
            // Redis has gone on with a log of ours.
            true if snapshot.log.is_some() && !is_ours => Newer::Log,
            true if self.closing() == Some(Closing::TurnedOff) => Newer::Snapshot,
            true => Newer::Unclear,
            false if is_ours && was_written_later => Newer::Unclear,
            false if is_later => Newer::AsSet,
            false => Newer::Log,
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    /// A log whose base is of second 100, and that was last written in second 200.
    fn log(id: Option<&str>, closing: Option<Closing>) -> LogFacts {
        let covers = id.map(|_| "covered".into());
        let (id, closed) = (id.map(Into::into), closing.map(|it| (it, 50)));
        let notes = Notes { id, covers, closed, superseded_by: None };
        LogFacts {
            notes,
            end: (2, 50),
            began: 100,
            modified: UNIX_EPOCH + Duration::from_secs(200),
        }
    }

    fn snapshot(is_ours: bool, taken: u64, modified: u64) -> Sighting {
        let modified = UNIX_EPOCH + Duration::from_secs(modified);
        let (fingerprint, aux) = Default::default();
        Sighting { is_ours, taken, modified, fingerprint, aux, log: None, is_stale: false }
    }

    #[test]
    fn marks_outrank_times() {
        let covered = Sighting { fingerprint: "covered".into(), ..snapshot(false, 900, 900) };
        assert_eq!(log(Some("a"), None).compare(&covered), Newer::Log);
        assert_eq!(
            log(Some("a"), Some(Closing::StoppedAndSaved)).compare(&covered),
            Newer::Neither
        );
        for (increment, bytes, is_stale, newer) in [
            (1, 99, false, Newer::Log),
            (2, 50, false, Newer::Log),
            (2, 51, false, Newer::Snapshot),
            (3, 0, false, Newer::Snapshot),
            (3, 0, true, Newer::Log),
        ] {
            let place = Some(LogPlace { id: "a".into(), increment, bytes });
            let beside = Sighting { log: place, is_stale, ..snapshot(true, 900, 900) };
            assert_eq!(log(Some("a"), None).compare(&beside), newer);
        }
    }

    #[test]
    fn times_decide_only_where_they_agree() {
        for (id, (is_ours, taken, modified), newer) in [
            (None, (true, 300, 300), Newer::Snapshot),
            (None, (true, 50, 50), Newer::Log),
            (None, (true, 50, 900), Newer::Log),
            (None, (true, 150, 150), Newer::Unclear),
            (None, (true, 150, 900), Newer::Unclear),
            (None, (true, 300, 150), Newer::Unclear),
            (None, (false, 150, 900), Newer::Log),
            (None, (false, 200, 200), Newer::AsSet),
            (Some("a"), (false, 150, 150), Newer::Log),
            (Some("a"), (false, 50, 900), Newer::Unclear),
        ] {
            assert_eq!(log(id, None).compare(&snapshot(is_ours, taken, modified)), newer);
        }
    }
}
