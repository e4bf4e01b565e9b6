//! Tells the log why a start has found no snapshot.

use super::Snapshots;
use super::settings::Save;

impl Snapshots {
    /// `was_locked` says that the last server left its lock behind, which a clean stop removes.
    pub(super) fn explain_absence(&self, was_locked: bool) {
        let start = format!("starting empty: there is no {}", self.folder.file.display());
        let has_crashed = was_locked && self.folder.is_claimed();
        match self.settings.get().snapshots.save {
            _ if self.settings.get().journal.is_on => {
                tracing::info!("{start}, and no append-only file")
            }
            Save::Never => tracing::info!("{start}, and save \"\" writes none"),
            Save::OnStop if has_crashed => tracing::warn!(
                "{start}, because the last server here was killed or crashed, and save on-stop \
                 saves only at a clean stop. To keep keys through a crash, set appendonly yes, \
                 or save points such as save 3600 1"
            ),
            Save::Points(_) if has_crashed => tracing::warn!(
                "{start}, because the last server here was killed or crashed before it had saved. \
                 To lose less, give save a shorter time"
            ),
            _ if self.folder.has_used_file() => {
                tracing::warn!("{start}, because the last server here stopped without saving");
            }
            _ => {
                tracing::info!("{start}. To keep keys across restarts, dir must outlast the server")
            }
        }
    }
}
