//! Writes a cut to a file. Each thread takes a step of the sweep, encodes it with no shard held,
//! and appends it, so the file has the keys in no order and selects a database for each step.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::time::Duration;

use parking_lot::Mutex;

use super::body::Body;
use super::{Aux, THREADS_MAX, on_threads};
use crate::compression::Expansions;
use crate::config::Config;
use crate::keyspace::{Cut, Keyspace, Sweep};
use crate::rdb::{self, Attributes, Checksum, EntryView, EntryWriter, MemberWriter, Version};
use crate::shard::{Loan, Metadata, Saved, Step};
use crate::slots::{Holdings, SlotSet, slot_of};
use crate::value::NEVER;
use crate::value::trail::{Batch, Encoded, Kept};

/// A larger value goes to the file in pieces of this size, and keeps other threads from it.
const PIECE_BYTES: usize = 256 << 10;
/// What a value keeps for the snapshot alone is counted again after so many of its pieces.
const PIECES_PER_RECHARGE: usize = 8;
/// A value on loan is written, and the backlog drained, after so many of its steps at most.
const STEPS_PER_PIECE: usize = if cfg!(test) { 2 } else { 32 };
const BUSY_PAUSE: Duration = Duration::from_micros(100);

/// How a file holds the deadlines of hash fields. One without any is the same in every case.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FieldTtls {
    Redis,
    Valkey,
    /// Not at all: the whole key expires with its first field, so that none outlives its time.
    ExpireKey,
}

impl FieldTtls {
    pub const NAMES: [(&str, Self); 3] =
        [("redis", Self::Redis), ("valkey", Self::Valkey), ("expire-key", Self::ExpireKey)];

    fn version(self) -> Version {
        match self {
            Self::Redis => Version::Redis,
            Self::Valkey => Version::Valkey,
            Self::ExpireKey => Version::Common,
        }
    }
}

pub struct SaveOptions {
    pub threads: usize,
    pub compression: bool,
    pub checksum: bool,
    /// Sets the disk to work as the file grows.
    pub writes_back: bool,
    pub field_ttls: FieldTtls,
    pub aux: Aux,
    /// Saves the keys and fields that have expired but that the log has yet to delete.
    pub keeps_expired: bool,
    /// Makes an empty file for temporary use. Few saves need one.
    pub spare_file: Box<dyn Fn() -> io::Result<File> + Sync>,
}

#[derive(Default)]
pub struct SaveProgress {
    pub keys: AtomicUsize,
    /// Grows with each write to the file.
    pub steps: AtomicUsize,
    /// From here on it holds up no command.
    pub is_swept: AtomicBool,
}

/// Writes the cut to an empty file, and ends the cut whatever happens.
pub fn save(
    keyspace: &Keyspace,
    cut: &Cut,
    options: &SaveOptions,
    file: &File,
    progress: &SaveProgress,
) -> io::Result<()> {
    let output = Output::begin(cut, options, file, progress).and_then(|output| {
        let work = || {
            let mut buffer = Vec::new();
            let written = sweep(keyspace, |saved| output.write(saved, keyspace, &mut buffer));
            written.inspect_err(|_| keyspace.sweeper().abandon())
        };
        on_threads(options.threads.min(THREADS_MAX), work).map(|()| output)
    });
    let is_whole = !keyspace.sweeper().is_abandoned();
    discard(keyspace);
    progress.is_swept.store(true, Relaxed);
    let too_much = "a transaction or script changed more keys than maxmemory has room to copy";
    output.and_then(|it| if is_whole { it.finish() } else { Err(io::Error::other(too_much)) })
}

/// Ends the cut without writing what is left of it.
pub fn discard(keyspace: &Keyspace) {
    keyspace.sweeper().abandon();
    loop {
        match keyspace.sweeper().sweep(&mut Vec::new()) {
            Sweep::Advanced => {}
            Sweep::Busy => std::thread::sleep(BUSY_PAUSE),
            Sweep::Finished => break,
        }
    }
    keyspace.sweeper().end();
}

/// Writes a file with no keys, which still has the function libraries.
pub fn save_empty(keyspace: &Keyspace, options: &SaveOptions, file: &File) -> io::Result<()> {
    let holdings = keyspace.ownership().map(|it| it.holdings());
    let cut = Cut { libraries: keyspace.libraries(), holdings, ..Cut::default() };
    Output::begin(&cut, options, file, &SaveProgress::default())?.finish()
}

/// Hands over steps of the sweep until it is finished or abandoned.
fn sweep(keyspace: &Keyspace, mut write: impl FnMut(&Saved) -> io::Result<()>) -> io::Result<()> {
    let mut step = Vec::new();
    while !keyspace.sweeper().is_abandoned() {
        match keyspace.sweeper().sweep(&mut step) {
            Sweep::Advanced => step.drain(..).try_for_each(|saved| write(&saved))?,
            Sweep::Busy => std::thread::sleep(BUSY_PAUSE),
            Sweep::Finished => break,
        }
    }
    Ok(())
}

pub(super) struct Output<'a> {
    body: Mutex<Body<'a>>,
    options: &'a SaveOptions,
    encoding: rdb::Options,
    /// On a cluster node, which may have yet to drop the keys of other slots.
    kept: Option<SlotSet>,
    /// The lowest that holds what has been written.
    version: Mutex<Version>,
    progress: &'a SaveProgress,
}

impl<'a> Output<'a> {
    pub(super) fn begin(
        cut: &Cut,
        options: &'a SaveOptions,
        mut file: &'a File,
        progress: &'a SaveProgress,
    ) -> io::Result<Self> {
        let mut head = Vec::new();
        rdb::write_header(&mut head, Version::Common);
        file.write_all(&std::mem::take(&mut head))?;
        options.aux.iter().for_each(|(name, value)| rdb::write_aux(&mut head, name, value));
        if let Some(holdings) = &cut.holdings {
            rdb::write_aux(&mut head, Holdings::AUX_NAME, holdings.to_string().as_bytes());
        }
        cut.libraries.iter().for_each(|code| rdb::write_library(&mut head, code));
        let least = if cut.libraries.is_empty() { Version::Common } else { Version::Redis70 };
        for (&database, &(keys, expiring)) in &cut.sizes {
            rdb::write_select(&mut head, database);
            rdb::write_sizes(&mut head, keys, expiring);
        }
        let mut body = Body::new(file, options.writes_back);
        body.append(&head)?;
        let (version, compression) = (options.field_ttls.version(), options.compression);
        let now = if options.keeps_expired { 0 } else { cut.at };
        let encoding = rdb::Options { version, compression, now };
        let kept = cut.holdings.as_deref().map(Holdings::kept);
        let (body, version) = (Mutex::new(body), Mutex::new(least));
        Ok(Self { body, options, encoding, kept, version, progress })
    }

    /// `buffer` is empty, and is left so.
    pub(super) fn write(
        &self,
        saved: &Saved,
        keyspace: &Keyspace,
        buffer: &mut Vec<u8>,
    ) -> io::Result<()> {
        self.write_in_steps(saved, keyspace, buffer, || {})
    }

    /// As `write`. For a value on loan, `between_steps` stands for what other threads do meanwhile.
    pub(super) fn write_in_steps(
        &self,
        saved: &Saved,
        keyspace: &Keyspace,
        buffer: &mut Vec<u8>,
        between_steps: impl FnMut(),
    ) -> io::Result<()> {
        if let Some((key, metadata, loan)) = saved.lent() {
            let (now, outline) = (keyspace.clock().now_ms(), loan.outline);
            let attributes =
                self.attributes((key, metadata), outline.field_deadline, now, &keyspace.config());
            self.progress.keys.fetch_add(1, Relaxed);
            let Some(attributes) = attributes else { return Ok(()) };
            rdb::write_select(buffer, saved.database);
            let writer = MemberWriter::begin(buffer, (key, attributes, outline), self.encoding);
            self.raise_version(writer.version_needed());
            return self.write_members(loan, &writer, keyspace, buffer, between_steps);
        }
        let mut body = None;
        self.encode(saved, keyspace, buffer, |bytes, is_midway| {
            let body = body.get_or_insert_with(|| self.body.lock());
            body.append(bytes)?;
            if is_midway { self.drain_backlog(body, keyspace) } else { Ok(()) }
        })
    }

    fn write_members(
        &self,
        loan: &Loan,
        writer: &MemberWriter,
        keyspace: &Keyspace,
        buffer: &mut Vec<u8>,
        mut between_steps: impl FnMut(),
    ) -> io::Result<()> {
        // Only the thread that has the file takes anything from any loan.
        let (body, mut steps) = (&mut *self.body.lock(), 0);
        while !keyspace.sweeper().is_abandoned() {
            let mut write = |batch: &dyn Batch| batch.visit(&mut |it| writer.write(buffer, it));
            match loan.step() {
                Step::Write(Kept::Held(batch)) => write(&*batch),
                Step::Write(Kept::Stored(place)) => write(&Encoded(body.read_back(place)?)),
                Step::Wait => std::thread::sleep(BUSY_PAUSE),
                Step::End => break,
            }
            between_steps();
            steps += 1;
            if buffer.len() >= PIECE_BYTES || steps == STEPS_PER_PIECE {
                self.progress.steps.fetch_add(1, Relaxed);
                body.append(buffer)?;
                buffer.clear();
                steps = 0;
                self.drain_backlog(body, keyspace)?;
            }
        }
        body.append(buffer).map(|()| buffer.clear())
    }

    /// Keeps the writers going while one value has the file.
    #[cold]
    fn drain_backlog(&self, body: &mut Body, keyspace: &Keyspace) -> io::Result<()> {
        let mut buffer = Vec::new();
        keyspace.sweeper().take_backlog().into_iter().try_for_each(|saved| {
            let postpone = |bytes: &[u8], _| body.postpone(bytes, &self.options.spare_file);
            self.encode(&saved, keyspace, &mut buffer, postpone)
        })?;
        for loan in keyspace.sweeper().pressing_loans() {
            for _ in 0..loan.backlog_bytes().div_ceil(PIECE_BYTES) {
                self.progress.steps.fetch_add(1, Relaxed);
                loan.put_aside(PIECE_BYTES, |it| body.put_aside(it, &self.options.spare_file))?;
            }
        }
        Ok(())
    }

    /// `emit` is told whether its bytes end in the middle of a value.
    fn encode(
        &self,
        saved: &Saved,
        keyspace: &Keyspace,
        buffer: &mut Vec<u8>,
        mut emit: impl FnMut(&[u8], bool) -> io::Result<()>,
    ) -> io::Result<()> {
        let mut flush = |buffer: &mut Vec<u8>, is_midway| {
            self.progress.steps.fetch_add(1, Relaxed);
            emit(buffer, is_midway).map(|()| buffer.clear())
        };
        // A read may have stamped a key since the cut.
        let (now, config) = (keyspace.clock().now_ms(), keyspace.config());
        let (mut keys, mut pieces, mut version) = (0, 0, Version::Common);
        rdb::write_select(buffer, saved.database);
        for (key, metadata, stored) in saved.entries() {
            keys += 1;
            // A step of compressed values may stand for a thousand times its bytes.
            if buffer.len() >= PIECE_BYTES {
                flush(buffer, true)?;
            }
            let expansions = Expansions::default();
            let value = stored.view(&expansions);
            let Some(attributes) =
                self.attributes((key, metadata), value.field_deadline(), now, &config)
            else {
                continue;
            };
            version = version.max(rdb::version_needed(value, self.encoding.version));
            let (entry, mut writer) =
                (EntryView { key, value, attributes }, EntryWriter::default());
            while !writer.write(buffer, entry, self.encoding, PIECE_BYTES) {
                if keyspace.sweeper().is_abandoned() {
                    buffer.clear();
                    return Ok(());
                }
                flush(buffer, true)?;
                pieces += 1;
                if pieces % PIECES_PER_RECHARGE == 0 {
                    saved.recharge();
                }
            }
        }
        self.progress.keys.fetch_add(keys, Relaxed);
        self.raise_version(version);
        flush(buffer, false)
    }

    fn raise_version(&self, needed: Version) {
        let mut version = self.version.lock();
        *version = needed.max(*version);
    }

    /// `None` for a key that had expired by the cut, or whose slot had been lost.
    #[inline(always)]
    fn attributes(
        &self,
        (key, Metadata { mut deadline, usage }): (&[u8], Metadata),
        field_deadline: u64,
        now: u64,
        config: &Config,
    ) -> Option<Attributes> {
        if self.options.field_ttls == FieldTtls::ExpireKey {
            deadline = deadline.min(field_deadline);
        }
        let is_kept = self.kept.as_ref().is_none_or(|kept| kept.contains(slot_of(key)));
        (is_kept && deadline >= self.encoding.now).then(|| Attributes {
            deadline: (deadline != NEVER).then_some(deadline),
            idle_seconds: Some(usage.idle_ms(now) / 1000),
            frequency: Some(usage.frequency(now, config)),
        })
    }

    pub(super) fn finish(self) -> io::Result<()> {
        let (mut file, of_body) = self.body.into_inner().finish()?;
        let (mut header, mut trailer, mut checksum) = (Vec::new(), Vec::new(), Checksum::default());
        rdb::write_header(&mut header, self.version.into_inner());
        checksum.add(&header);
        checksum.append(&of_body);
        rdb::write_trailer(&mut trailer, checksum);
        if !self.options.checksum {
            trailer[1..].fill(0);
        }
        file.write_all(&trailer)?;
        file.write_all_at(&header, 0)
    }
}
