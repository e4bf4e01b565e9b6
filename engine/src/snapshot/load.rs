//! Fills the keyspace from a file. Each thread takes the next batch, sorts it by shard, and stores
//! each shard's keys under one lock with their cache misses overlapped.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::fs::File;
use std::iter::Peekable;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};

use parking_lot::Mutex;

use super::lacking::Lacking;
use super::{Aux, on_threads};
use crate::dispatch::{Engine, Worker};
use crate::keyspace::{Filler, Observer};
use crate::rdb::{self, Attributes, Batch, Cause, Decoder, Entry, ModuleType, RawEntry, Splitter};
use crate::stats::Count;
use crate::table::KeyHash;

/// A larger entry is decoded with no shard held.
const DECODE_IN_PASSING_MAX: u64 = 64 << 10;
const PREFETCH_DISTANCE: usize = 8;
/// Further faults are only counted.
const FAULTS_KEPT: usize = 20;

#[derive(Clone, Copy)]
pub struct LoadOptions {
    pub threads: usize,
    pub checksum: bool,
    /// Passes over what cannot be loaded, instead of failing.
    pub partial: bool,
}

impl LoadOptions {
    /// For a look at the auxiliary fields alone.
    pub const HEAD: Self = Self { threads: 1, checksum: false, partial: false };
}

#[derive(Default)]
pub struct LoadProgress {
    pub bytes: AtomicU64,
    pub keys: AtomicUsize,
    pub expired: AtomicUsize,
    pub skipped_keys: AtomicUsize,
    /// From where the file stops making sense to its end.
    pub skipped_bytes: AtomicU64,
    /// The code of the file's function libraries, which is the server's to compile.
    pub libraries: Mutex<Vec<Vec<u8>>>,
    /// Those whose own data was passed over. It belongs to no key, so that is no fault.
    pub modules: Mutex<BTreeSet<ModuleType>>,
}

#[derive(Debug)]
pub enum LoadError {
    Format(rdb::Error),
    Lacks(Lacking),
    NoSuchDatabase {
        number: u64,
        key: Vec<u8>,
    },
    /// With the reason why the server could not compile it.
    Library(String),
    TooLarge,
}

impl LoadError {
    /// Whether the file is at fault, as against sound but beyond this server.
    pub fn is_damage(&self) -> bool {
        let Self::Format(rdb::Error { cause, .. }) = self else { return false };
        matches!(cause, Cause::Io(_) | Cause::NotRdb | Cause::Truncated | Cause::Checksum)
    }

    /// Whether `LoadOptions::partial` passes over it, in a file that could be opened.
    pub fn can_be_skipped(&self) -> bool {
        !matches!(self, Self::TooLarge | Self::Format(rdb::Error { cause: Cause::Io(_), .. }))
    }
}

impl From<std::io::Error> for LoadError {
    fn from(error: std::io::Error) -> Self {
        Self::Format(rdb::Error { offset: 0, key: None, cause: Cause::Io(error) })
    }
}

impl fmt::Display for LoadError {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Format(error) => error.fmt(f),
            Self::Lacks(lacking) => lacking.fmt(f),
            Self::Library(reason) => write!(f, "a library of functions is refused: {reason}"),
            Self::NoSuchDatabase { number, key } => write!(
                f,
                "key \"{}\" is in database {number}, which the databases setting does not reach",
                key.escape_ascii()
            ),
            Self::TooLarge => f.write_str(
                "it needs more memory than the process has, and maxmemory-policy can evict no more",
            ),
        }
    }
}

impl From<rdb::Error> for LoadError {
    fn from(error: rdb::Error) -> Self {
        Self::Format(error)
    }
}

/// A file of which the head has been read.
pub struct Source {
    pub aux: Aux,
    /// Loads expired keys and fields too, as is always done while removals are held.
    pub keeps_expired: bool,
    batches: Peekable<Splitter<File>>,
    /// Unknown for a pipe.
    len: Option<u64>,
    options: LoadOptions,
}

impl Source {
    pub fn open(file: File, options: LoadOptions) -> Result<Self, LoadError> {
        let len = file.metadata().ok().filter(|it| it.is_file()).map(|it| it.len());
        let mut batches = Splitter::new(file, len.unwrap_or(u64::MAX))?.peekable();
        let first = batches.peek().and_then(|batch| batch.as_ref().ok());
        let aux = first.map(|batch| batch.aux.clone()).unwrap_or_default();
        Ok(Self { aux, keeps_expired: false, batches, len, options })
    }

    /// Reads to the end without decoding or storing anything. It finds a file that is cut short or
    /// fails its checksum, and one with types that ebbcache lacks.
    pub fn check(mut self) -> Result<(), LoadError> {
        let first_lacking = |batch: Batch| batch.unsupported.into_iter().next();
        Ok(self.batches.try_for_each(|batch| first_lacking(batch?).map_or(Ok(()), Err))?)
    }

    /// Gives the first few faults that were passed over. After an error, some keys are loaded.
    pub fn load(
        self,
        engine: &Arc<Engine>,
        progress: &LoadProgress,
    ) -> Result<Vec<LoadError>, LoadError> {
        let keeps_expired = self.keeps_expired || engine.keyspace.holds_removals();
        let Self { batches, len, options, .. } = self;
        let (batches, has_failed) = (Mutex::new(batches), AtomicBool::new(false));
        let load = Load {
            keeps_expired,
            options,
            len,
            progress,
            faults: Mutex::default(),
            lacking: Mutex::default(),
            sizes: Mutex::default(),
        };
        let mut overseer = Worker::new(Arc::clone(engine));
        overseer.driver(&Unobserved).filler().begin();
        let outcome = on_threads(options.threads, || {
            let mut worker = Worker::new(Arc::clone(engine));
            let mut loader = Loader {
                load: &load,
                decoder: Decoder::new(engine.keyspace.config().packing),
                by_shard: vec![Vec::new(); engine.keyspace.shard_count()],
                presizes: true,
                keys: 0,
                expired: 0,
            };
            let next = || (!has_failed.load(Relaxed)).then(|| batches.lock().next())?;
            let outcome = std::iter::from_fn(next).try_for_each(|batch| match batch {
                Ok(batch) => loader.store_batch(&mut worker.driver(&Unobserved).filler(), batch),
                Err(error) => load.end_early(error),
            });
            outcome.inspect_err(|_| has_failed.store(true, Relaxed))
        });
        overseer.driver(&Unobserved).filler().finish();
        outcome?;
        let lacking = std::mem::take(&mut *load.lacking.lock());
        if let keys @ 1.. = lacking.keys() {
            load.pass_over(LoadError::Lacks(lacking), keys)?;
        }
        Ok(load.faults.into_inner())
    }
}

/// Loading a key is no event.
pub(super) struct Unobserved;

impl Observer for Unobserved {}

/// What the threads share.
struct Load<'a> {
    keeps_expired: bool,
    options: LoadOptions,
    len: Option<u64>,
    progress: &'a LoadProgress,
    faults: Mutex<Vec<LoadError>>,
    lacking: Mutex<Lacking>,
    /// The keys that the file has announced, by database.
    sizes: Mutex<BTreeMap<u64, u64>>,
}

impl Load<'_> {
    #[inline]
    fn expiry_time(&self, db: &Filler) -> u64 {
        if self.keeps_expired { 0 } else { db.now() }
    }

    #[cold]
    fn pass_over(&self, fault: LoadError, keys: usize) -> Result<(), LoadError> {
        if !(self.options.partial && fault.can_be_skipped()) {
            return Err(fault);
        }
        self.progress.skipped_keys.fetch_add(keys, Relaxed);
        let mut faults = self.faults.lock();
        if faults.len() < FAULTS_KEPT || matches!(fault, LoadError::Lacks(_)) {
            faults.push(fault);
        }
        Ok(())
    }

    /// Counts the keys that a batch stepped over. False once such keys have doomed the load, which
    /// then reads on only to count the rest.
    fn goes_on_without(&self, keys: Vec<rdb::Error>) -> bool {
        let mut lacking = self.lacking.lock();
        keys.into_iter().for_each(|key| lacking.add(key));
        self.options.partial || lacking.is_empty()
    }

    fn end_early(&self, error: rdb::Error) -> Result<(), LoadError> {
        if let Cause::Checksum = error.cause {
            return if self.options.checksum { self.pass_over(error.into(), 0) } else { Ok(()) };
        }
        let unread = self.len.unwrap_or(0).saturating_sub(error.offset);
        self.progress.skipped_bytes.store(unread, Relaxed);
        self.pass_over(error.into(), 0)
    }
}

struct Loader<'a> {
    load: &'a Load<'a>,
    decoder: Decoder,
    /// The entries of the batch that are yet to be stored.
    by_shard: Vec<Vec<(usize, KeyHash)>>,
    /// Until memory runs short.
    presizes: bool,
    /// Counted in this batch.
    keys: usize,
    expired: usize,
}

impl Loader<'_> {
    fn store_batch(&mut self, db: &mut Filler, mut batch: Batch) -> Result<(), LoadError> {
        db.hide_from_insight();
        let databases = db.keyspace().database_count() as u64;
        let sizes = batch.sizes.iter().filter(|size| size.database < databases);
        self.load.sizes.lock().extend(sizes.map(|size| (size.database, size.keys)));
        self.load.progress.libraries.lock().append(&mut batch.libraries);
        self.load.progress.modules.lock().extend(&batch.modules);
        if !self.load.goes_on_without(std::mem::take(&mut batch.unsupported)) {
            return Ok(());
        }
        for (index, raw) in batch.entries().enumerate() {
            self.route(db, index, raw).or_else(|fault| self.load.pass_over(fault, 1))?;
        }
        while self.by_shard.iter().any(|entries| !entries.is_empty()) {
            for shard in 0..self.by_shard.len() {
                if !self.by_shard[shard].is_empty() {
                    match db.visit(shard, |db| self.store_shard(db, &batch, shard)) {
                        Some(stored) => stored.and_then(|()| self.fit(db))?,
                        None => std::thread::yield_now(),
                    }
                }
            }
        }
        let progress = self.load.progress;
        progress.bytes.fetch_add(batch.offsets.end - batch.offsets.start, Relaxed);
        progress.keys.fetch_add(std::mem::take(&mut self.keys), Relaxed);
        progress.expired.fetch_add(std::mem::take(&mut self.expired), Relaxed);
        Ok(())
    }

    #[inline]
    fn route(&mut self, db: &mut Filler, index: usize, raw: RawEntry) -> Result<(), LoadError> {
        let key = raw.key()?;
        if raw.database >= db.keyspace().database_count() as u64 {
            let key = key.iter().copied().take(200).collect();
            return Err(LoadError::NoSuchDatabase { number: raw.database, key });
        }
        // A cluster node of release 0.1 may have saved keys of a lost slot.
        if !db.keyspace().keeps_key(&key) {
            return Ok(());
        }
        let hash = KeyHash::of(&key);
        let shard = db.keyspace().shard_of(hash);
        if raw.expanded_bytes > DECODE_IN_PASSING_MAX {
            return self.store_large(db, raw, shard);
        }
        self.by_shard[shard].push((index, hash));
        Ok(())
    }

    /// The shard is held.
    fn store_shard(
        &mut self,
        db: &mut Filler,
        batch: &Batch,
        shard: usize,
    ) -> Result<(), LoadError> {
        let mut entries = std::mem::take(&mut self.by_shard[shard]);
        let database_of = |&(index, _): &(usize, KeyHash)| batch.entry(index).database;
        for run in entries.chunk_by(|a, b| database_of(a) == database_of(b)) {
            let (database, before) = (database_of(&run[0]), self.keys);
            db.select(database as usize);
            self.store_run(db, batch, run)?;
            let announced = self.load.sizes.lock().get(&database).copied();
            if let Some(announced) = announced.filter(|_| self.presizes) {
                db.presize_table(shard, self.keys - before, announced as usize);
            }
        }
        entries.clear();
        self.by_shard[shard] = entries;
        Ok(())
    }

    /// The entries are of the selected database and a held shard.
    fn store_run(
        &mut self,
        db: &mut Filler,
        batch: &Batch,
        entries: &[(usize, KeyHash)],
    ) -> Result<(), LoadError> {
        entries.iter().take(PREFETCH_DISTANCE).for_each(|&(_, hash)| db.prefetch_bucket(hash));
        for (at, &(index, _)) in entries.iter().enumerate() {
            if let Some(&(_, ahead)) = entries.get(at + PREFETCH_DISTANCE) {
                db.prefetch_bucket(ahead);
            }
            match self.decoder.decode(batch.entry(index), self.load.expiry_time(db)) {
                Ok(Some(Entry { key, attributes, value })) => {
                    db.restore(key, value, attributes, |_| {});
                    self.keys += 1;
                }
                Ok(None) => self.expired += 1,
                Err(error) => self.load.pass_over(error.into(), 1)?,
            }
        }
        Ok(())
    }

    #[cold]
    fn store_large(
        &mut self,
        db: &mut Filler,
        raw: RawEntry,
        shard: usize,
    ) -> Result<(), LoadError> {
        if !db.has_room(raw.expanded_bytes as usize) && !self.make_room_for(db, raw)? {
            self.count_as_evicted(db);
            return Ok(());
        }
        match self.decoder.decode(raw, self.load.expiry_time(db))? {
            None => self.expired += 1,
            Some(it) if is_hopeless(db, it.value.bytes(), it.attributes) => {
                self.count_as_evicted(db);
            }
            Some(Entry { key, value, attributes }) => {
                db.select(raw.database as usize);
                db.await_shard(shard, |db| db.restore(key, value, attributes, |_| {}));
                self.keys += 1;
            }
        }
        self.fit(db)
    }

    /// Comes before a large entry is decoded. False if it is to be evicted itself.
    fn make_room_for(&mut self, db: &mut Filler, raw: RawEntry) -> Result<bool, LoadError> {
        let (attributes, bytes) = raw.weigh()?;
        if attributes.deadline.is_some_and(|deadline| deadline < self.load.expiry_time(db)) {
            return Ok(true);
        }
        match !is_hopeless(db, bytes, attributes) && self.make_room(db, bytes) {
            false if !db.may_evict(attributes.deadline) => Err(LoadError::TooLarge),
            fits => Ok(fits),
        }
    }

    fn count_as_evicted(&mut self, db: &Filler) {
        self.keys += 1;
        db.stats().count(Count::EvictedKeys, 1);
    }

    fn make_room(&mut self, db: &mut Filler, need: usize) -> bool {
        if !db.has_room(need) {
            if std::mem::take(&mut self.presizes) {
                db.trim_tables();
            }
            db.compress_to_fit(need, self.is_nearly_done());
        }
        db.evict_to_fit(need)
    }

    /// Whether three quarters of the keys that the file has announced are loaded.
    fn is_nearly_done(&self) -> bool {
        let announced: f64 = self.load.sizes.lock().values().map(|&keys| keys as f64).sum();
        let loaded = self.load.progress.keys.load(Relaxed) + self.keys;
        announced > 0.0 && loaded as f64 >= 0.75 * announced
    }

    fn fit(&mut self, db: &mut Filler) -> Result<(), LoadError> {
        if self.make_room(db, 0) { Ok(()) } else { Err(LoadError::TooLarge) }
    }
}

/// Whether making room for a key would evict every other one, and then that one.
fn is_hopeless(db: &mut Filler, bytes: usize, attributes: Attributes) -> bool {
    !db.could_ever_hold(bytes) && db.may_evict(attributes.deadline)
}
