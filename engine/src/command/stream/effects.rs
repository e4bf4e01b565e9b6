//! What the stream commands record in the log of effects: exact IDs, lengths and times, in forms
//! that Valkey knows too wherever there is one.

use smallvec::SmallVec;

use super::access::CONSUMER_CREATED;
use crate::command::prelude::*;
use crate::value::stream::{Group, Id, Owner, References};

const IDS_PER_COMMAND: usize = 1000;

/// Records commands that have all these IDs between the same words.
pub fn record_with_ids(cx: &mut Context, before: &[&[u8]], ids: &[Id], after: &[&[u8]]) {
    for ids in ids.chunks(IDS_PER_COMMAND) {
        let texts: SmallVec<[_; 4]> = ids.iter().map(|id| id.text()).collect();
        let mut words = SmallVec::<[&[u8]; 16]>::from_slice(before);
        words.extend(texts.iter().map(|text| &text[..]).chain(after.iter().copied()));
        cx.record(&words);
    }
}

/// Records a trim that left `len` entries.
pub fn record_trim(cx: &mut Context, key: &[u8], len: usize, references: References) {
    let mut digits = itoa::Buffer::new();
    let option: &[&[u8]] = match references {
        References::Keep => &[],
        References::Delete => &[b"DELREF"],
        References::Acknowledged => &[b"ACKED"],
    };
    cx.record(&[&[b"XTRIM", key, b"MAXLEN", digits.format(len).as_bytes()], option].concat());
}

/// Records a command that ends with a group's last delivered ID and its count of entries read.
pub fn record_position(cx: &mut Context, before: &[&[u8]], last: Id, read: Option<u64>) {
    let mut digits = itoa::Buffer::new();
    let read = digits.format(read.map_or(-1, |read| read as i64)).as_bytes();
    record_with_ids(cx, before, &[last], &[b"ENTRIESREAD", read]);
}

/// A consumer's dealings with its group in one command, which are then announced and recorded.
pub struct Visit {
    pub owner: Owner,
    is_new: bool,
    delivered_at: u64,
    /// Each entry that it was given, with its count of deliveries. Kept only for the log.
    assigned: Option<Vec<(Id, u64)>>,
    has_assigned: bool,
    /// The entries that stopped being pending.
    pub dropped: Vec<Id>,
    /// The group's last delivered ID and count of entries read, if they have moved.
    progress: Option<(Id, Option<u64>)>,
}

impl Visit {
    /// Makes the consumer if it is new.
    #[inline]
    pub fn begin(
        group: &mut Group,
        name: &[u8],
        now: u64,
        delivered_at: u64,
        records: bool,
    ) -> Self {
        let ((owner, is_new), assigned) = (group.attend(name, now), records.then(Vec::new));
        Self {
            owner,
            is_new,
            delivered_at,
            assigned,
            has_assigned: false,
            dropped: Vec::new(),
            progress: None,
        }
    }

    #[inline]
    pub fn assign(&mut self, group: &mut Group, id: Id, deliveries: u64) {
        group.assign(id, self.owner, self.delivered_at, deliveries);
        self.assigned.iter_mut().for_each(|assigned| assigned.push((id, deliveries)));
        self.has_assigned = true;
    }

    #[inline]
    pub fn note_progress(&mut self, group: &Group) {
        self.progress = Some((group.last_delivered, group.entries_read));
    }

    #[inline]
    pub fn report(&self, cx: &mut Context, [key, group, consumer]: [&[u8]; 3]) {
        if self.is_new {
            cx.note_quiet_change(key, Some(CONSUMER_CREATED));
            cx.record(&[b"XGROUP", &b"CREATECONSUMER"[..], key, group, consumer]);
        }
        if self.has_assigned || self.progress.is_some() || !self.dropped.is_empty() {
            cx.note_quiet_change(key, None);
            self.assigned.iter().for_each(|it| self.record(cx, [key, group, consumer], it));
        }
    }

    fn record(&self, cx: &mut Context, [key, group, consumer]: [&[u8]; 3], assigned: &[(Id, u64)]) {
        let (mut time, mut count) = (itoa::Buffer::new(), itoa::Buffer::new());
        let time = time.format(self.delivered_at).as_bytes();
        for run in assigned.chunk_by(|one, other| one.1 == other.1) {
            let ids: SmallVec<[_; 8]> = run.iter().map(|it| it.0).collect();
            let count = count.format(run[0].1).as_bytes();
            let options = [b"TIME", time, b"RETRYCOUNT", count, b"FORCE", b"JUSTID"];
            record_with_ids(cx, &[b"XCLAIM", key, group, consumer, b"0"], &ids, &options);
        }
        record_with_ids(cx, &[b"XACK", key, group], &self.dropped, &[]);
        if let Some((last, read)) = self.progress {
            record_position(cx, &[b"XGROUP", b"SETID", key, group], last, read);
        }
    }
}
