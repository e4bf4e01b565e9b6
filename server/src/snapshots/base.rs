//! What the append-only file needs of snapshots: its base, and facts about the snapshot file.

use std::fs::File;
use std::io::{self, Seek};
use std::os::unix::fs::FileExt;
use std::time::SystemTime;

use ebbcache_engine::keyspace::Position;
use ebbcache_engine::snapshot::{Aux, LoadError, LoadOptions, Source, commands};

use super::Snapshots;
use super::folder::{FileId, nameless_file};
use super::marks::{self, LogPlace};
use super::saving::{Job, Purpose};

/// The head has the time, and the end has the checksum.
const FINGERPRINT_BYTES: u64 = 512;

/// The snapshot file, as far as its head tells.
pub struct Sighting {
    pub aux: Aux,
    /// The same for each copy of it.
    pub fingerprint: String,
    pub is_ours: bool,
    pub log: Option<LogPlace>,
    /// Whether it is marked as passed by a write.
    pub is_stale: bool,
    /// The UNIX second that it gives, or 0.
    pub taken: u64,
    pub modified: SystemTime,
}

fn fingerprint(file: &File) -> io::Result<String> {
    let (len, mut hash) = (file.metadata()?.len(), sha1_smol::Sha1::new());
    let mut piece = vec![0; len.min(FINGERPRINT_BYTES) as usize];
    for start in [0, len - piece.len() as u64] {
        file.read_exact_at(&mut piece, start)?;
        hash.update(&piece);
    }
    Ok(format!("{len}-{}", hash.digest()))
}

impl Snapshots {
    fn open_file(&self) -> Option<io::Result<File>> {
        self.folder.file.is_file().then(|| File::open(&self.folder.file))
    }

    pub fn fingerprint(&self) -> Option<String> {
        fingerprint(&self.open_file()?.ok()?).ok()
    }

    /// `None` if there is no file, or none that could be loaded.
    pub fn sight(&self) -> io::Result<Option<Sighting>> {
        let Some(file) = self.open_file().transpose().map_err(|it| self.cannot_load(it))? else {
            return Ok(None);
        };
        let (metadata, fingerprint) = (file.metadata()?, fingerprint(&file)?);
        let Ok(Source { aux, .. }) = Source::open(file, LoadOptions::HEAD) else { return Ok(None) };
        Ok(Some(Sighting {
            fingerprint,
            is_ours: marks::is_from_ebbcache(&aux),
            log: marks::log_place(&aux),
            is_stale: self.folder.is_stale(FileId::of(&metadata))?,
            taken: marks::second(&aux),
            modified: metadata.modified()?,
            aux,
        }))
    }

    /// Follows the load of a log in place of the file, which the next write will make stale.
    pub fn outdate_file(&self) -> io::Result<()> {
        let Some((sighting, file)) = self.sight()?.zip(self.folder.file_id()) else {
            return Ok(());
        };
        match marks::load_once_by(&sighting.aux) {
            _ if self.is_off() => {}
            None => self.freshness.watch_file(file),
            Some(_) => self.folder.claim_patiently().and_then(|()| self.folder.set_aside())?,
        }
        Ok(())
    }

    /// Blocks. `adopt` is given each function library.
    pub fn load_base(
        &self,
        file: File,
        adopt: impl Fn(&[u8]) -> Result<(), String>,
    ) -> Result<(), LoadError> {
        let settings = self.settings.get();
        let (threads, checksum) = (settings.threads, settings.snapshots.checksum);
        self.load_whole(
            Source::open(file, LoadOptions { threads, checksum, partial: false })?,
            adopt,
        )
    }

    /// Tells `at_cut` where the log goes on, and fills `file`. Says whether that is in RDB's format.
    pub fn write_base(
        &self,
        job: &Job,
        mut file: &File,
        at_cut: impl FnOnce(Position),
    ) -> io::Result<bool> {
        let is_rdb = self.settings.get().journal.has_rdb_base;
        let spare = (!is_rdb).then(|| nameless_file(self.folder.path())).transpose()?;
        let cut = self.await_cut(job)?;
        at_cut(cut.position);
        self.write(job, Some(&cut), Some(spare.as_ref().unwrap_or(file)))?;
        let Some(mut snapshot) = spare else { return Ok(true) };
        snapshot.rewind()?;
        if commands::transcribe(&self.engine.keyspace, &snapshot, file)? {
            return job.check().map(|()| false);
        }
        tracing::warn!("this base is a snapshot: there is no memory to spell out a large value");
        file.set_len(0).and_then(|()| file.rewind()).and_then(|()| snapshot.rewind())?;
        io::copy(&mut snapshot, &mut file).map(|_| true)
    }

    pub fn cancel_base(&self, why: &'static str) {
        self.cancel_job(why, |purpose| *purpose == Purpose::Base);
    }

    /// Other snapshots may begin again.
    pub fn end_base(&self) {
        self.status().job.take_if(|job| job.purpose == Purpose::Base);
    }

    /// The id of the log that is being written, and the number of its increment.
    pub fn name_log(&self, name: Option<(String, u64)>) {
        self.status().log = name.map(|(id, increment)| LogPlace { id, increment, bytes: 0 });
    }

    /// How much of that is synced, unless it has been left behind.
    pub fn place_in_log(&self, bytes: Option<u64>) {
        let log = &mut self.status().log;
        *log = log.take().zip(bytes).map(|(log, bytes)| LogPlace { bytes, ..log });
    }
}
