//! Compresses one value: copies it out, works on it with no shard held, and installs the outcome
//! if the record still has the same bytes. Nothing but memory and insight hears of that.

use std::sync::atomic::Ordering::Relaxed;

use super::kit::{Job, Kit, Pick};
use super::limits::{HASH_BYTES_MAX, LARGE_VALUE_BYTES, SAVING_MIN_DIVISOR, value_bytes_max};
use crate::compression::{Encoder, Flat, Header, looks_random};
use crate::config::Compression;
use crate::keyspace::Db;
use crate::keyspace::probes::insight::Probe;
use crate::shard::{Database, Key, Record, Stored};
use crate::stats::Count;
use crate::value::{AnyView, Kind, Value, View};

/// A kit does not keep a buffer that has grown past this.
const KEPT_BYTES_MAX: usize = 64 << 10;
/// A database's last values leave a retiring dictionary even if they grow by that.
const STRAGGLERS_MAX: usize = 32;

pub struct Jobs<'d, 'a> {
    pub db: &'d mut Db<'a>,
    pub kit: &'d mut Kit,
}

/// What a step has brought.
#[derive(Clone, Copy, Default)]
pub struct Gain {
    /// Bytes that no longer count as untried.
    pub tried: usize,
    pub saved: usize,
}

/// Has `flat` take on what the record stores, compressed or not.
fn copy_out(flat: &mut Flat, database: &Database, record: Record) -> bool {
    flat.fill(match database.stored(record) {
        Stored::Plain(value) => value,
        Stored::Compressed(it) => AnyView { kind: Kind::String, body: View::Packed(it.bytes) },
    })
}

impl Jobs<'_, '_> {
    /// Works on one chunk, of the job under way or of the next pick. `None` if there is neither.
    pub fn step(&mut self) -> Option<Gain> {
        if self.kit.job.is_none() {
            let (pick, kit) = (self.kit.picks.pop()?, &mut *self.kit);
            let shard = self.db.keyspace.shard_of(pick.hash);
            let tried = self.db.visit(shard, |db| Jobs { db, kit }.begin(shard, pick)).flatten();
            if self.kit.job.is_none() {
                self.release();
                return Some(Gain { tried: tried.unwrap_or(0), saved: 0 });
            }
        }
        Some(if self.compress_chunk() { self.finish() } else { Gain::default() })
    }

    fn is_stressed(&self) -> bool {
        self.db.config().compression == Compression::Stress
    }

    /// Starts a job, unless the value has gone or is passed over. Gives the bytes passed over.
    fn begin(&mut self, shard: usize, pick: Pick) -> Option<usize> {
        let (is_stressed, kit, workshop) =
            (self.is_stressed(), &mut *self.kit, &self.db.keyspace.workshop);
        let database = self.db.guard.shard(shard).database(pick.database)?;
        let handle = database.table().find(pick.hash, |found| found == pick.handle)?;
        let record = database.record(handle);
        if !record.kind().is_compressible() || record.is_compressed() != pick.is_redo {
            return None;
        }
        let (dictionary, expects_change) = workshop.dictionary();
        let len_max = match database.compressed(record) {
            Some(old) => {
                copy_out(&mut kit.before, database, record);
                kit.expanded = old.to_flat();
                let retiring = old.dictionary.filter(|it| it.is_retiring());
                match retiring.map(|it| database.forms.values_needing(it.id)) {
                    Some(values) if values <= STRAGGLERS_MAX || is_stressed => usize::MAX,
                    Some(_) => old.bytes.len() + old.bytes.len() / SAVING_MIN_DIVISOR,
                    None => old.bytes.len(),
                }
            }
            None => {
                let mut most = value_bytes_max(self.db.limit());
                if record.kind() == Kind::Hash {
                    most = most.min(HASH_BYTES_MAX);
                }
                // A value that has grown by edits has some room to spare.
                let is_taken = database.untried_bytes(record) <= 2 * most
                    && copy_out(&mut kit.before, database, record)
                    && kit.before.bytes().len() <= most
                    && (is_stressed || !looks_random(kit.before.bytes()));
                if !is_taken {
                    let bytes = database.untried_bytes(record);
                    let database = self.db.guard.shard_mut(shard).database_mut(pick.database);
                    database.set_passed_over(handle, true);
                    return Some(bytes);
                }
                let len = kit.before.bytes().len();
                if is_stressed { usize::MAX } else { len - len / SAVING_MIN_DIVISOR }
            }
        };
        let plain = if pick.is_redo { &kit.expanded } else { &kit.before };
        // A large value owes little to any dictionary.
        let is_provisional = expects_change && plain.bytes().len() < LARGE_VALUE_BYTES;
        kit.output.clear();
        Header::of(plain, dictionary.as_ref(), is_provisional).write(&mut kit.output);
        kit.key.clear();
        kit.key.extend_from_slice(record.key());
        kit.job =
            Some(Job { pick, dictionary, done: 0, len_max, generation: workshop.generation() });
        None
    }

    /// Says whether the job has come to its end, or had better.
    fn compress_chunk(&mut self) -> bool {
        let (is_stressed, kit, workshop) =
            (self.is_stressed(), &mut *self.kit, &self.db.keyspace.workshop);
        let job = kit.job.as_mut().expect("a job is under way");
        let plain = if job.pick.is_redo { kit.expanded.bytes() } else { kit.before.bytes() };
        let (mut rest, len_before) = (&plain[job.done..], kit.output.len());
        if !rest.is_empty() {
            let is_thorough = workshop.is_squeezing.load(Relaxed);
            kit.encoder.take_if(|encoder| encoder.is_thorough() != is_thorough);
            let encoder = kit.encoder.get_or_insert_with(|| Encoder::new(is_thorough));
            let chunk = encoder.add_chunk(&mut rest, job.dictionary.as_ref(), &mut kit.output);
            job.done += chunk.len();
            workshop.observe(job.generation, self.db.now, |library| match is_stressed {
                _ if job.pick.is_redo => {}
                true => library.churn(chunk),
                false => library.observe(chunk, kit.output.len() - len_before),
            });
        }
        rest.is_empty() || kit.output.len() > job.len_max
    }

    /// The work is lost if the shard is busy, which is rare enough.
    fn finish(&mut self) -> Gain {
        let job = self.kit.job.take().expect("a job is under way");
        let (output, kit) = (std::mem::take(&mut self.kit.output), &mut *self.kit);
        let bytes = (output.len() <= job.len_max).then(|| Value::string(&output));
        let shard = self.db.keyspace.shard_of(job.pick.hash);
        let gain = self.db.visit(shard, |db| Jobs { db, kit }.install(&job, bytes));
        self.kit.output = output;
        self.release();
        gain.flatten().unwrap_or_default()
    }

    /// Stores the compressed `bytes`, or without any, passes the value over. The shard is held.
    fn install(&mut self, job: &Job, bytes: Option<Value>) -> Option<Gain> {
        let (kit, keyspace, now) = (&mut *self.kit, self.db.keyspace, self.db.now);
        let key = Key { bytes: &kit.key, hash: job.pick.hash };
        self.db.select(job.pick.database);
        let database = self.db.database(key)?;
        let handle = database.find(key)?;
        let record = database.record(handle);
        let is_unchanged = job.generation == keyspace.workshop.generation()
            && record.kind().is_compressible()
            && record.is_compressed() == job.pick.is_redo
            && copy_out(&mut kit.after, database, record)
            && kit.after.is_same(&kit.before);
        if !is_unchanged {
            return None;
        }
        let (tried, before) = (database.untried_bytes(record), database.data_bytes());
        let database = self.db.database_mut(key);
        let Some(bytes) = bytes else {
            if !job.pick.is_redo {
                database.set_passed_over(handle, true);
            }
            return Some(Gain { tried, saved: 0 });
        };
        // A large string is freed when the kit lets go of it, with no shard held.
        database.store_compressed(handle, key, bytes, job.dictionary.as_ref(), now);
        keyspace.budget.settle(database);
        let saved = before.saturating_sub(database.data_bytes());
        Probe { db: self.db }.note_resize(key);
        self.db.stats().count(Count::Compressions, 1);
        Some(Gain { tried, saved })
    }

    fn release(&mut self) {
        let Kit { before, after, expanded, output, .. } = self.kit;
        [before, after, expanded].into_iter().for_each(|flat| flat.release(KEPT_BYTES_MAX));
        if output.capacity() > KEPT_BYTES_MAX {
            *output = Vec::new();
        }
    }
}
