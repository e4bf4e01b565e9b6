//! The snapshot file and its companions, which share its name and add a suffix.
//!
//! ```text
//! .lock        held by the one server that may change the others; lists the servers turned away
//! .tmp         a snapshot being written; .empty.tmp, that of FLUSHALL
//! .loaded      a snapshot that has been used up or outdated, until the next save
//! .stale-ID    an empty marker: writes have come after the file that has this `FileId`
//! .unloaded-N  a stale file, or one from another place in a cluster or from outside it
//! .partial-N   a file that was loaded only in part, and so must outlive the next save
//! ```

use std::fs::{self, File, Metadata, TryLockError};
use std::io::{self, ErrorKind, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, UNIX_EPOCH};

use parking_lot::Mutex;

use crate::settings::Settings;

pub const DRAFT: &str = ".tmp";
pub const EMPTY_DRAFT: &str = ".empty.tmp";
const LOCK: &str = ".lock";
const LOADED: &str = ".loaded";
const STALE: &str = ".stale-";
/// The line in the lock file that asks a successor to wait.
const STOPPING: &str = "stopping";
const CLAIM_PATIENCE: Duration = Duration::from_secs(2);

pub struct Folder {
    pub file: PathBuf,
    /// Held across each change to the names in the folder.
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    lock: Option<File>,
    /// Whether the file holds keys that were not loaded.
    is_partly_loaded: bool,
}

/// Tells a file from a copy of it. A rename, a link, or a new owner or mode leaves it the same, and
/// so does mounting its volume elsewhere.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct FileId {
    inode: u64,
    bytes: u64,
    modified: (i64, i64),
}

impl FileId {
    pub fn of(file: &Metadata) -> Self {
        Self { inode: file.ino(), bytes: file.len(), modified: (file.mtime(), file.mtime_nsec()) }
    }
}

/// A snapshot under its temporary name. It is removed unless it is published.
pub struct Draft {
    pub file: File,
    path: PathBuf,
}

impl Drop for Draft {
    fn drop(&mut self) {
        _ = fs::remove_file(&self.path);
    }
}

/// For a file that only its owner may read.
pub fn private() -> fs::OpenOptions {
    let mut options = File::options();
    options.mode(0o600).custom_flags(libc::O_NOFOLLOW);
    options
}

/// A file without a name, in `folder` if that can be written.
pub fn nameless_file(folder: &Path) -> io::Result<File> {
    tempfile::tempfile_in(folder).or_else(|_| tempfile::tempfile())
}

pub fn remove_if_there(path: &Path) -> io::Result<()> {
    fs::remove_file(path).or_else(|e| if e.kind() == ErrorKind::NotFound { Ok(()) } else { Err(e) })
}

impl Folder {
    pub fn new(settings: &Settings) -> Self {
        Self {
            file: settings.process.resolve(&settings.snapshots.file_name),
            state: Mutex::default(),
        }
    }

    pub fn path(&self) -> &Path {
        self.file.parent().expect("the file is in `dir`")
    }

    fn beside(&self, suffix: &str) -> PathBuf {
        let mut path = self.file.clone().into_os_string();
        path.push(suffix);
        path.into()
    }

    /// Returns once no server is writing its last snapshot here.
    pub fn await_predecessor(&self) {
        if let Ok(lock) = File::open(self.beside(LOCK))
            && self.notes().iter().any(|line| line == STOPPING)
            && let Err(TryLockError::WouldBlock) = lock.try_lock_shared()
        {
            tracing::info!("waiting for the server before this one to finish its snapshot");
            _ = lock.lock_shared();
        }
    }

    /// Makes this the one server that writes the file, clears away what a crash has left, and
    /// proves that the folder can be written. `ResourceBusy` means that another server has it.
    pub fn claim(&self) -> io::Result<()> {
        let mut state = self.state.lock();
        if state.lock.is_none() {
            let lock = self.take_lock()?;
            lock.set_len(0)?;
            remove_if_there(&self.beside(EMPTY_DRAFT))?;
            self.create(DRAFT)?;
            self.remove_markers_except(self.file_id());
            state.lock = Some(lock);
        }
        Ok(())
    }

    /// As `claim`, but gives a server that is only looking at the file the time to let go.
    pub fn claim_patiently(&self) -> io::Result<()> {
        let started = Instant::now();
        while self.claim().is_err_and(|error| error.kind() == ErrorKind::ResourceBusy)
            && started.elapsed() < CLAIM_PATIENCE
        {
            std::thread::sleep(CLAIM_PATIENCE / 200);
        }
        self.claim()
    }

    fn take_lock(&self) -> io::Result<File> {
        let path = self.beside(LOCK);
        loop {
            let lock = private().append(true).create(true).open(&path)?;
            lock.try_lock().map_err(|error| match error {
                TryLockError::Error(error) => error,
                TryLockError::WouldBlock => io::Error::new(
                    ErrorKind::ResourceBusy,
                    "another server is using it; give each its own dir or dbfilename",
                ),
            })?;
            // Its last holder may have removed it meanwhile.
            let inode = lock.metadata()?.ino();
            if fs::metadata(&path).is_ok_and(|named| named.ino() == inode) {
                return Ok(lock);
            }
        }
    }

    pub fn has_lock_file(&self) -> bool {
        self.beside(LOCK).exists()
    }

    /// Whether a snapshot has been used up, and none saved since.
    pub fn has_used_file(&self) -> bool {
        self.beside(LOADED).exists()
    }

    pub fn is_claimed(&self) -> bool {
        self.state.lock().lock.is_some()
    }

    /// Whether there is a file that this server may replace. A save that is ending is waited for.
    pub fn has_file_of_its_own(&self) -> bool {
        let state = self.state.lock();
        state.lock.is_some() && self.file.exists()
    }

    /// Adds a line to the lock file, whoever holds it. It is advice, so failure is ignored.
    pub fn note(&self, line: &str) {
        let lock = private().append(true).open(self.beside(LOCK));
        _ = lock.and_then(|mut lock| lock.write_all(format!("{line}\n").as_bytes()));
    }

    fn notes(&self) -> Vec<String> {
        let text = fs::read_to_string(self.beside(LOCK)).unwrap_or_default();
        text.lines().map(Into::into).collect()
    }

    /// What the servers that were turned away have noted.
    pub fn rivals(&self) -> Vec<String> {
        self.notes().into_iter().filter(|line| line != STOPPING).collect()
    }

    pub fn announce_stop(&self) {
        if self.is_claimed() {
            self.note(STOPPING);
        }
    }

    pub fn release(&self) {
        if let Some(_lock) = self.state.lock().lock.take() {
            _ = [DRAFT, LOCK].map(|suffix| fs::remove_file(self.beside(suffix)));
        }
    }

    pub fn draft(&self, suffix: &str) -> io::Result<Draft> {
        self.claim()?;
        self.create(suffix)
    }

    fn create(&self, suffix: &str) -> io::Result<Draft> {
        let path = self.beside(suffix);
        remove_if_there(&path)?;
        Ok(Draft { file: private().write(true).create_new(true).open(&path)?, path })
    }

    /// Makes a synced draft the snapshot, durably, unless `check` fails at the last moment.
    pub fn publish(&self, draft: Draft, check: impl FnOnce() -> io::Result<()>) -> io::Result<()> {
        let mut state = self.state.lock();
        check()?;
        if state.is_partly_loaded && self.file.exists() {
            self.keep_partly_loaded()?;
        }
        state.is_partly_loaded = false;
        fs::rename(&draft.path, &self.file)?;
        File::open(self.path())?.sync_all()?;
        drop(state);
        _ = fs::remove_file(self.beside(LOADED));
        Ok(())
    }

    pub fn file_id(&self) -> Option<FileId> {
        fs::metadata(&self.file).ok().as_ref().map(FileId::of)
    }

    /// All that a marker says is in its name, so it needs no room for data and is never half made.
    fn marker(&self, FileId { inode, bytes, modified: (seconds, nanos) }: FileId) -> PathBuf {
        self.beside(&format!("{STALE}{inode:x}-{bytes:x}-{seconds:x}-{nanos:x}"))
    }

    pub fn mark_stale(&self, file: FileId) -> io::Result<()> {
        private().append(true).create(true).open(self.marker(file))?;
        File::open(self.path())?.sync_all()
    }

    pub fn is_stale(&self, file: FileId) -> io::Result<bool> {
        self.marker(file).try_exists()
    }

    /// One that is left behind names no file, so failure is ignored.
    pub fn remove_markers_except(&self, file: Option<FileId>) {
        let (prefix, kept) = (self.beside(STALE), file.map(|file| self.marker(file)));
        for path in fs::read_dir(self.path()).into_iter().flatten().flatten().map(|it| it.path()) {
            let is_marker = path.as_os_str().as_bytes().starts_with(prefix.as_os_str().as_bytes());
            if is_marker && Some(&path) != kept.as_ref() {
                _ = fs::remove_file(path);
            }
        }
    }

    /// Has the file moved out of the way instead of being replaced.
    pub fn mark_partly_loaded(&self) {
        self.state.lock().is_partly_loaded = true;
    }

    fn keep_as(&self, suffix: &str) -> io::Result<PathBuf> {
        let millis = UNIX_EPOCH.elapsed().unwrap_or_default().as_millis();
        let kept = self.beside(&format!("{suffix}-{millis}"));
        fs::rename(&self.file, &kept).map(|()| kept)
    }

    /// Moves the file, durably, to where no start loads it and no save replaces it.
    pub fn keep_unloaded(&self) -> io::Result<PathBuf> {
        let kept = self.keep_as(".unloaded")?;
        File::open(self.path())?.sync_all().map(|()| kept)
    }

    fn keep_partly_loaded(&self) -> io::Result<()> {
        let kept = self.keep_as(".partial")?;
        tracing::warn!("the snapshot that was loaded in part is kept as {}", kept.display());
        Ok(())
    }

    /// Marks the file as outdated, durably, without writing to the folder: by dating it 1970.
    pub fn void(&self) -> io::Result<()> {
        let file = File::open(&self.file)?;
        file.set_modified(UNIX_EPOCH)?;
        file.sync_all()
    }

    pub fn is_void(&self) -> io::Result<bool> {
        Ok(fs::metadata(&self.file)?.modified()? == UNIX_EPOCH)
    }

    /// Moves the file, durably, to where no start looks for it.
    pub fn set_aside(&self) -> io::Result<()> {
        match std::mem::take(&mut self.state.lock().is_partly_loaded) {
            true => self.keep_partly_loaded()?,
            false => fs::rename(&self.file, self.beside(LOADED))?,
        }
        File::open(self.path())?.sync_all()
    }
}
