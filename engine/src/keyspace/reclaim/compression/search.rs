//! Looks through a few keys of one shard at a time, in hash order, for values to compress.

use std::sync::atomic::Ordering::Relaxed;

use rand::RngExt;

use super::kit::{Kit, Pick};
use super::limits::{IDLE_MS, LARGE_VALUE_BYTES};
use crate::config::Compression;
use crate::keyspace::Db;
use crate::shard::{Class, Database, Form, Record, RoundProgress};
use crate::table::KeyHash;

const STEP_KEYS: usize = 48;
/// A large value that was used so recently stays plain, however much is.
const LARGE_SHELTER_MS: u64 = 2000;

pub struct Search<'d, 'a> {
    pub db: &'d mut Db<'a>,
    pub kit: &'d mut Kit,
}

impl Search<'_, '_> {
    /// Picks cold values in the next shard, or if it `spares_none`, all that have not been tried.
    pub fn for_cold(&mut self, spares_none: bool) {
        let (kit, shards) = (&mut *self.kit, self.db.keyspace.shard_count());
        kit.next_shard = (kit.next_shard + 1) % shards;
        kit.looked_in_vain += 1;
        self.db.visit(kit.next_shard, |db| {
            let total = db.guard.shard_mut(kit.next_shard).databases.summary().untried_bytes;
            let rank = (total > 0).then(|| db.local.rng.random_range(0..total))?;
            let overview = db.guard.shard(kit.next_shard).databases.last_overview();
            let (number, database) = overview.holder_of(rank, |it| it.untried_bytes);
            let next = database.skim(database.forms.search_from, STEP_KEYS, |handle| {
                let record = database.record(handle);
                let bytes = database.untried_bytes(record);
                kit.looked_in_vain += 1;
                if bytes > 0 && (spares_none || is_cold(db, kit, record, bytes)) {
                    let hash = KeyHash::of(record.key());
                    kit.picks.push(Pick { database: number, hash, handle, is_redo: false });
                    kit.looked_in_vain = 0;
                }
            });
            let database = db.guard.shard_mut(kit.next_shard).database_mut(number);
            database.forms.search_from = next.unwrap_or(0);
            Some(())
        });
    }

    /// Takes a step of the round under way. False if there is none, or its shards are busy.
    pub fn in_round(&mut self) -> bool {
        let (workshop, shards) = (&self.db.keyspace.workshop, self.db.keyspace.shard_count());
        let (round, mut saw_all) = (workshop.round.load(Relaxed), true);
        if workshop.ended_round.load(Relaxed) == round {
            return false;
        }
        for _ in 0..shards {
            let (shard, kit) = ((self.kit.next_round_shard + 1) % shards, &mut *self.kit);
            kit.next_round_shard = shard;
            match self.db.visit(shard, |db| Search { db, kit }.in_round_of(shard, round)) {
                Some(true) => return true,
                outcome => saw_all &= outcome.is_some(),
            }
        }
        if saw_all {
            workshop.ended_round.fetch_max(round, Relaxed);
        }
        false
    }

    /// The shard is held. False if all its databases have been through this round.
    fn in_round_of(&mut self, shard: usize, round: u64) -> bool {
        let (now, workshop) = (self.db.now, &self.db.keyspace.workshop);
        let is_stressed = self.db.config().compression == Compression::Stress;
        let databases = &mut self.db.guard.shard_mut(shard).databases;
        let Some(number) = databases.overview().find(0, |it| it.round_ended < round) else {
            return false;
        };
        let database = databases.get_or_create(number);
        let mut progress = database.forms.round;
        if progress.begun == progress.ended {
            let is_review = workshop.review.load(Relaxed) > progress.ended;
            progress = RoundProgress { begun: round, position: 0, is_review, ..progress };
        }
        let (is_review, is_squeezing) = (progress.is_review, workshop.is_squeezing.load(Relaxed));
        let may_redo = is_review || database.forms.dictionaries().any(|it| it.is_retiring());
        let mut reprieved = Vec::new();
        let look = |handle| {
            let record = database.record(handle);
            let is_idle = || record.usage().idle_ms(now) >= IDLE_MS;
            let is_picked = match record.form() {
                Form::Plain if is_stressed => record.kind().is_compressible(),
                Form::Plain => database.untried_bytes(record) > 0 && is_idle(),
                Form::PassedOver => {
                    reprieved.extend(is_review.then_some(handle));
                    is_review && is_idle()
                }
                Form::Compressed => {
                    is_squeezing || (may_redo && wants_redo(database, record, is_review))
                }
            };
            if is_picked {
                let (hash, is_redo) = (KeyHash::of(record.key()), record.is_compressed());
                self.kit.picks.push(Pick { database: number, hash, handle, is_redo });
            }
        };
        let may_pick = may_redo || is_squeezing || is_stressed || database.forms.untried_bytes > 0;
        match may_pick.then(|| database.scan(progress.position, STEP_KEYS, look)).flatten() {
            Some(position) => progress.position = position,
            None => progress.ended = progress.begun,
        }
        reprieved.into_iter().for_each(|handle| database.set_passed_over(handle, false));
        database.forms.round = progress;
        true
    }
}

fn is_cold(db: &Db, kit: &mut Kit, record: Record, bytes: usize) -> bool {
    let (usage, now) = (record.usage(), db.now);
    // The adaptive policies count the miss before a fill as a read, and know the time only to a
    // second, but they have a clock of their own.
    let (unused, age) = match db.config().adapts() {
        true => (Class::READ_ONCE, db.keyspace.learner.age(usage, now).into()),
        false => (Class::UNREAD, usage.idle_ms(now)),
    };
    let age = (usage.class() > unused).then_some(age);
    let is_sheltered =
        age.is_some() && bytes >= LARGE_VALUE_BYTES && usage.idle_ms(now) < LARGE_SHELTER_MS;
    !is_sheltered && kit.heat.is_cold(bytes, age)
}

fn wants_redo(database: &Database, record: Record, is_review: bool) -> bool {
    database.compressed(record).is_some_and(|compressed| {
        compressed.dictionary.is_some_and(|dictionary| dictionary.is_retiring())
            || (is_review && compressed.header().is_provisional)
    })
}
