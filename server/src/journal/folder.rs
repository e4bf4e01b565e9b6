//! The append-only file's names on the disk. With NAME for `appendfilename`, its folder holds:
//!
//! ```text
//! NAME.manifest, NAME.N.base.rdb, NAME.N.incr.aof    as in Redis
//! NAME.lock                  held by the one server that may change the others
//! temp-NAME.base, .incr      the parts that a rewrite is writing
//! temp-NAME.manifest         the next manifest; with no other, it says that the parts are no log
//! unloaded-N/                a log that has been set aside
//! ```
//!
//! Redis 6 keeps one file, NAME, beside the folder. Once it has been rewritten it is NAME.loaded.

use std::ffi::OsString;
use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, UNIX_EPOCH};

use super::manifest::{Closing, Manifest, Notes, Part};
use crate::settings::Settings;
use crate::snapshots::{private, remove_if_there};

const MANIFEST: &str = ".manifest";
pub const BASE: &str = ".base";
pub const INCREMENT: &str = ".incr";
/// For a server that is ending, or only looking.
const CLAIM_PATIENCE: Duration = Duration::from_secs(1);

pub struct Folder {
    path: PathBuf,
    name: OsString,
    lock: Option<File>,
    /// As it is on the disk, once this server has loaded or written it.
    manifest: Option<Manifest>,
}

/// A log that was there before.
pub struct Found {
    /// What messages call it.
    pub path: PathBuf,
    /// `None` for Redis 6's single file.
    pub manifest: Option<Manifest>,
    pub parts: Vec<PathBuf>,
}

fn sync_names(folder: &Path) -> io::Result<()> {
    File::open(folder)?.sync_all()
}

impl Folder {
    pub fn new(settings: &Settings) -> Self {
        let (path, name) = (&settings.journal.folder_name, &settings.journal.file_name);
        Self { path: settings.process.resolve(path), name: name.into(), lock: None, manifest: None }
    }

    fn name_with(&self, prefix: &str, suffix: &str) -> OsString {
        [prefix.as_ref(), &*self.name, suffix.as_ref()].into_iter().collect()
    }

    fn named(&self, suffix: &str) -> PathBuf {
        self.path.join(self.name_with("", suffix))
    }

    fn temporary(&self, suffix: &str) -> PathBuf {
        self.path.join(self.name_with("temp-", suffix))
    }

    pub fn single_file(&self) -> PathBuf {
        self.path.with_file_name(&self.name)
    }

    pub fn cannot(&self, verb: &str, cause: impl std::fmt::Display) -> io::Error {
        io::Error::other(format!(
            "cannot {verb} the append-only file in {}: {cause}",
            self.path.display()
        ))
    }

    /// Makes this the one server that writes here. `ResourceBusy` means that another has it.
    pub fn claim(&mut self) -> io::Result<()> {
        if self.lock.is_some() {
            return Ok(());
        }
        if !self.path.is_dir() {
            fs::create_dir(&self.path)?;
            sync_names(self.path.parent().expect("it is in `dir`"))?;
        }
        let (lock, began) =
            (private().append(true).create(true).open(self.named(".lock"))?, Instant::now());
        loop {
            match lock.try_lock() {
                Ok(()) => break,
                Err(TryLockError::Error(error)) => return Err(error),
                Err(TryLockError::WouldBlock) if began.elapsed() > CLAIM_PATIENCE => {
                    let remedy =
                        "another server is using it; give each its own dir or appenddirname";
                    return Err(io::Error::new(ErrorKind::ResourceBusy, remedy));
                }
                Err(TryLockError::WouldBlock) => std::thread::sleep(CLAIM_PATIENCE / 100),
            }
        }
        self.lock = Some(lock);
        self.remove_drafts();
        Ok(())
    }

    /// Whether a running server other than this one writes here.
    pub fn is_anothers(&self) -> bool {
        let is_held = |lock: File| matches!(lock.try_lock_shared(), Err(TryLockError::WouldBlock));
        self.lock.is_none() && File::open(self.named(".lock")).is_ok_and(is_held)
    }

    /// Whether the log here is this server's, and has not been closed.
    pub fn is_in_use(&self) -> bool {
        self.manifest.as_ref().is_some_and(|it| it.notes.closed.is_none())
    }

    /// The log's id, and the number of its last increment.
    pub fn place(&self) -> Option<(String, u64)> {
        let manifest = self.manifest.as_ref()?;
        Some((manifest.notes.id.clone()?, manifest.last_increment()))
    }

    pub fn find(&self) -> io::Result<Option<Found>> {
        let (path, single) = (self.named(MANIFEST), self.single_file());
        let about = |cause| io::Error::other(format!("cannot load {}: {cause}", path.display()));
        let text = match fs::read(&path) {
            Ok(text) => text,
            Err(error)
                if !matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) =>
            {
                return Err(about(error.to_string()));
            }
            Err(_) if single.is_file() => {
                return Ok(Some(Found {
                    parts: vec![single.clone()],
                    path: single,
                    manifest: None,
                }));
            }
            Err(_) if self.own_parts().is_empty() || self.temporary(MANIFEST).exists() => {
                return Ok(None);
            }
            Err(_) => return Err(about("it is missing, but its parts are there".into())),
        };
        let manifest = Manifest::parse(&text).map_err(about)?;
        let parts: Vec<_> = manifest.parts().map(|part| self.path.join(&part.name)).collect();
        // Redis was stopped while it moved the single file into the folder.
        if parts == [self.named("")] && !parts[0].exists() && single.is_file() {
            return Ok(Some(Found { parts: vec![single.clone()], path: single, manifest: None }));
        }
        Ok(Some(Found { path, manifest: Some(manifest), parts }))
    }

    /// The files that are named as bases and increments are, listed or not.
    fn own_parts(&self) -> Vec<PathBuf> {
        let is_part = |name: &OsString| {
            let rest = name.as_bytes().strip_prefix(self.name_with("", ".").as_bytes());
            let rest = rest.and_then(|rest| str::from_utf8(rest).ok()?.split_once('.'));
            rest.is_some_and(|(number, kind)| {
                number.parse::<u64>().is_ok()
                    && ["base.rdb", "base.aof", "incr.aof"].contains(&kind)
            })
        };
        let entries = fs::read_dir(&self.path).into_iter().flatten().flatten();
        entries.filter(|it| is_part(&it.file_name())).map(|it| it.path()).collect()
    }

    /// Moves the log, durably, to where no start looks for it.
    pub fn set_aside(&mut self, found: &Found) -> io::Result<PathBuf> {
        self.claim()?;
        let millis = UNIX_EPOCH.elapsed().unwrap_or_default().as_millis();
        let kept = self.path.join(format!("unloaded-{millis}"));
        fs::create_dir(&kept)?;
        let keep =
            |path: &Path| fs::rename(path, kept.join(path.file_name().expect("it has a name")));
        let Some(manifest) = &found.manifest else {
            remove_if_there(&self.named(MANIFEST))?;
            keep(&found.path)?;
            return sync_names(self.path.parent().expect("it is in `dir`")).map(|()| kept);
        };
        self.retire_single_file()?;
        // Without its notes, so that it loads if it is put back.
        let plain = Manifest { notes: Notes::default(), replaced: Vec::new(), ..manifest.clone() };
        fs::write(kept.join(self.name_with("", MANIFEST)), plain.to_string())?;
        fs::rename(&found.path, self.temporary(MANIFEST))?;
        sync_names(&self.path)?;
        found.parts.iter().filter(|path| path.exists()).try_for_each(|path| keep(path))?;
        self.own_parts().iter().try_for_each(|path| keep(path))?;
        sync_names(&self.path)?;
        fs::remove_file(self.temporary(MANIFEST))?;
        Ok(kept)
    }

    /// For when the folder has all that it holds.
    pub fn retire_single_file(&self) -> io::Result<()> {
        let single = self.single_file();
        if single.is_file() {
            fs::rename(&single, single.with_file_name(self.name_with("", ".loaded")))?;
            sync_names(single.parent().expect("it is in `dir`"))?;
        }
        Ok(())
    }

    /// Makes a log that has been loaded this server's. Gives its last part, to append to.
    pub fn resume(&mut self, mut manifest: Manifest, covers: Option<String>) -> io::Result<File> {
        let id = manifest.notes.id.take().unwrap_or_else(new_id);
        manifest.notes = Notes { id: Some(id), covers, ..Notes::default() };
        self.manifest = Some(manifest.clone());
        if manifest.increments.is_empty() {
            let part = self.free_name(&manifest, 0, "incr.aof");
            private().write(true).create(true).truncate(true).open(self.path.join(&part.name))?;
            sync_names(&self.path)?;
            manifest.increments.push(part);
        }
        let last = manifest.increments.last().expect("there is one now");
        let file = File::options().append(true).open(self.path.join(&last.name))?;
        // What a crash has left may be in memory only.
        file.sync_data()?;
        self.manifest = Some(manifest);
        self.remove_replaced().map(|()| file)
    }

    /// Before a rewrite. A log that this server has not loaded is replaced only if it was turned off.
    pub fn prepare(&mut self) -> io::Result<()> {
        self.claim()?;
        if self.manifest.is_none()
            && let Some(found @ Found { manifest: Some(manifest), .. }) = &self.find()?
        {
            if matches!(manifest.notes.closed, Some((Closing::TurnedOff, _))) {
                self.manifest = Some(manifest.clone());
            } else {
                let kept = self.set_aside(found)?;
                tracing::warn!("the append-only file that was there is kept in {}", kept.display());
            }
        }
        Ok(())
    }

    pub fn draft(&self, suffix: &str) -> io::Result<File> {
        let path = self.temporary(suffix);
        remove_if_there(&path)?;
        // A snapshot's header is written last, which appending would not allow.
        private().write(true).append(suffix == INCREMENT).create_new(true).open(path)
    }

    pub fn remove_drafts(&self) {
        _ = [BASE, INCREMENT].map(|suffix| fs::remove_file(self.temporary(suffix)));
    }

    fn free_name(&self, manifest: &Manifest, after: u64, kind: &str) -> Part {
        let part = |number| Part { name: self.name_with("", &format!(".{number}.{kind}")), number };
        let is_free =
            |new: &Part| manifest.parts().chain(&manifest.replaced).all(|it| it.name != new.name);
        // Redis reads no greater number, so the count starts again.
        let numbers = (after + 1..=i64::MAX as u64).chain(1..);
        numbers.map(part).find(is_free).expect("the numbers outlast the list")
    }

    /// Gives the drafts their names, and gives the manifest that `switch` is to put in force.
    /// With no `id`, it is that of a new log.
    pub fn stage(&self, is_rdb: bool, mut notes: Notes) -> io::Result<Manifest> {
        let old = self.manifest.clone().unwrap_or_default();
        let last_base = old.base.as_ref().map_or(0, |part| part.number);
        let base = self.free_name(&old, last_base, if is_rdb { "base.rdb" } else { "base.aof" });
        let increment = self.free_name(&old, old.last_increment(), "incr.aof");
        notes.id.get_or_insert_with(new_id);
        let manifest = Manifest {
            base: Some(base.clone()),
            increments: vec![increment.clone()],
            replaced: old.parts().chain(&old.replaced).cloned().collect(),
            notes,
        };
        self.write_next(&manifest)?;
        fs::rename(self.temporary(BASE), self.path.join(base.name))?;
        fs::rename(self.temporary(INCREMENT), self.path.join(increment.name))?;
        sync_names(&self.path).map(|()| manifest)
    }

    fn write_next(&self, manifest: &Manifest) -> io::Result<()> {
        let mut file =
            private().write(true).create(true).truncate(true).open(self.temporary(MANIFEST))?;
        file.write_all(manifest.to_string().as_bytes())?;
        file.sync_data()?;
        sync_names(&self.path)
    }

    /// After a failure, a start may find either manifest.
    pub fn switch(&mut self, manifest: Manifest) -> io::Result<()> {
        fs::rename(self.temporary(MANIFEST), self.named(MANIFEST))?;
        self.manifest = Some(manifest);
        sync_names(&self.path)
    }

    fn amend(&mut self, change: impl FnOnce(&mut Manifest)) -> io::Result<()> {
        let mut manifest = self.manifest.clone().expect("the log is this server's");
        change(&mut manifest);
        self.write_next(&manifest)?;
        self.switch(manifest)
    }

    pub fn remove_replaced(&mut self) -> io::Result<()> {
        let replaced = self.manifest.iter().flat_map(|manifest| &manifest.replaced);
        replaced.map(|part| self.path.join(&part.name)).try_for_each(|it| remove_if_there(&it))?;
        self.amend(|manifest| manifest.replaced.clear())
    }

    pub fn note_superseded(&mut self, primary: String) -> io::Result<()> {
        let note = |manifest: &mut Manifest| manifest.notes.superseded_by = Some(primary);
        if self.is_in_use() { self.amend(note) } else { Ok(()) }
    }

    pub fn note_closing(&mut self, closing: Closing, covers: Option<String>) -> io::Result<()> {
        let last = self.manifest.iter().flat_map(Manifest::parts).last();
        let bytes =
            fs::metadata(self.path.join(&last.expect("the log is this server's").name))?.len();
        self.amend(|manifest| {
            (manifest.notes.closed, manifest.notes.covers) = (Some((closing, bytes)), covers);
        })
    }
}

fn new_id() -> String {
    hex::encode(rand::random::<[u8; 8]>())
}
