//! Knows whether a write has come after the snapshot, and under `save on-stop` leaves a marker on
//! the disk that says so, so that a start after a crash does not load stale keys.
//!
//! From a cut or a load until the next write, every client carries `WATCHED_FOR_WRITES`. That
//! write stores the marker while its shards are still held, and other writers wait behind it, so no
//! client learns of a change that the marker does not cover. Later writes cost nothing.
//!
//! Invariant: under `save on-stop`, a file that a write has passed has its marker before it has
//! the snapshot's name, or before that write is answered.

use std::io;
use std::sync::Arc;

use parking_lot::Mutex;

use super::folder::{Draft, FileId, Folder};
use super::settings::Save;
use crate::client::{ClientFlags, Roster};
use crate::settings::CurrentSettings;

pub struct Freshness {
    folder: Arc<Folder>,
    settings: Arc<CurrentSettings>,
    clients: Arc<Roster>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// The file that this server last saved or loaded, until it has a marker.
    unmarked: Option<FileId>,
    is_file_passed: bool,
    /// Likewise for the latest cut, whose file may not have been published yet.
    is_cut_passed: bool,
}

impl Freshness {
    pub(super) fn new(
        folder: &Arc<Folder>,
        settings: &Arc<CurrentSettings>,
        clients: &Arc<Roster>,
    ) -> Self {
        Self {
            folder: Arc::clone(folder),
            settings: Arc::clone(settings),
            clients: Arc::clone(clients),
            state: Mutex::default(),
        }
    }

    /// Comes just before a cut that is to be saved, or while its shards are still held.
    pub(super) fn watch_cut(&self) {
        let mut state = self.state.lock();
        state.is_cut_passed = false;
        self.clients.set_on_all(ClientFlags::WATCHED_FOR_WRITES, true);
    }

    /// For a file that has been loaded and keeps its name, before any client may write.
    pub(super) fn watch_file(&self, file: FileId) {
        self.state.lock().unmarked = Some(file);
        self.watch_cut();
    }

    /// Follows a write by a client that is `WATCHED_FOR_WRITES`. It may block on the disk.
    #[cold]
    pub fn note_write(&self) {
        let mut state = self.state.lock();
        (state.is_file_passed, state.is_cut_passed) = (true, true);
        self.mark_if_due(&mut state);
        self.clients.set_on_all(ClientFlags::WATCHED_FOR_WRITES, false);
    }

    /// `save` may have become `on-stop` since the file was passed.
    pub fn follow_settings(&self) {
        self.mark_if_due(&mut self.state.lock());
    }

    /// Makes the draft of the watched cut the snapshot, durably, unless `check` fails at the last
    /// moment.
    pub(super) fn publish(
        &self,
        draft: Draft,
        check: impl FnOnce() -> io::Result<()>,
    ) -> io::Result<()> {
        draft.file.sync_all()?;
        let file = FileId::of(&draft.file.metadata()?);
        let mut state = self.state.lock();
        let needs_marker = state.is_cut_passed && self.wants_markers();
        if needs_marker {
            self.folder.mark_stale(file)?;
        }
        let published = self.folder.publish(draft, check);
        // It may have its name even though the folder could not be synced.
        if self.folder.file_id() == Some(file) {
            state.unmarked = (!needs_marker).then_some(file);
            state.is_file_passed = state.is_cut_passed;
        }
        published.inspect(|()| self.folder.remove_markers_except(Some(file)))
    }

    fn wants_markers(&self) -> bool {
        self.settings.get().snapshots.save == Save::OnStop
    }

    fn mark_if_due(&self, state: &mut State) {
        let is_due = state.is_file_passed && self.wants_markers();
        let Some(file) = state.unmarked.take_if(|_| is_due) else { return };
        let folder = &self.folder;
        // A disk that has no room for a marker has room for a rename.
        let outcome = folder.claim().and_then(|()| {
            folder.mark_stale(file).or_else(|error| {
                let kept = folder.keep_unloaded()?;
                tracing::warn!("the snapshot is now {}: cannot mark it: {error}", kept.display());
                Ok(())
            })
        });
        if let Err(error) = outcome {
            let path = folder.file.display();
            tracing::error!("{path} is stale and cannot be marked so; remove it: {error}");
        }
    }
}
