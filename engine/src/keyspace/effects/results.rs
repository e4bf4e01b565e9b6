//! Spells out what a write has left, in commands that Redis and Valkey both know and that do the
//! same whenever they run.

use smallvec::SmallVec;

use super::pending::Pending;
use crate::keyspace::Keyspace;
use crate::rdb::write_payload;
use crate::value::hash::{Field, Hash};
use crate::value::string::ByteString;
use crate::value::{AnyView, NEVER, View};

/// Fields in one command, when a whole hash is spelled out.
const FIELDS_PER_COMMAND: usize = 128;

/// Records results for one key.
pub struct Results<'a> {
    pub keyspace: &'a Keyspace,
    pub pending: &'a mut Pending,
    pub database: usize,
    pub key: &'a [u8],
}

impl Results<'_> {
    #[inline]
    fn push(&mut self, command: &str, runs_of_words: &[&[&[u8]]]) {
        let mut words = SmallVec::<[&[u8]; 8]>::from_slice(&[command.as_bytes(), self.key]);
        runs_of_words.iter().for_each(|run| words.extend_from_slice(run));
        self.pending.push(self.keyspace, self.database, &words);
    }

    pub fn deleted(&mut self) {
        self.push("DEL", &[]);
    }

    pub fn retimed(&mut self, deadline: u64) {
        match deadline {
            NEVER => self.push("PERSIST", &[]),
            _ => self.push("PEXPIREAT", &[&[itoa::Buffer::new().format(deadline).as_bytes()]]),
        }
    }

    /// The key was given a value and a deadline.
    #[inline(never)]
    pub fn stored(&mut self, value: AnyView, deadline: u64) {
        let mut digits = itoa::Buffer::new();
        match value.typed::<ByteString>().map(View::<ByteString>::bytes) {
            Ok(string) if deadline == NEVER => self.push("SET", &[&[string]]),
            Ok(string) => {
                self.push("SET", &[&[string, b"PXAT", digits.format(deadline).as_bytes()]]);
            }
            Err(_) => self.stored_collection(value, deadline),
        }
    }

    fn stored_collection(&mut self, value: AnyView, deadline: u64) {
        match value.typed::<Hash>() {
            // Redis and Valkey refuse each other's payloads of such a hash.
            Ok(hash) if hash.earliest_deadline() != NEVER => {
                self.deleted();
                let names: Vec<_> = hash.iter().map(|field| field.name.text().to_vec()).collect();
                names.chunks(FIELDS_PER_COMMAND).for_each(|it| self.fields_changed(hash, it, true));
                if deadline != NEVER {
                    self.retimed(deadline);
                }
            }
            _ => {
                let (mut payload, mut digits) = (Vec::new(), itoa::Buffer::new());
                write_payload(&mut payload, value, false);
                let ttl = digits.format(if deadline == NEVER { 0 } else { deadline });
                self.push("RESTORE", &[&[ttl.as_bytes(), &payload, b"REPLACE", b"ABSTTL"]]);
            }
        }
    }

    /// The value was edited, and the key's deadline stays.
    pub fn edited(&mut self, value: AnyView, deadline: u64) {
        match value.typed::<ByteString>() {
            Ok(string) => self.push("SET", &[&[string.bytes(), b"KEEPTTL"]]),
            Err(_) => self.stored_collection(value, deadline),
        }
    }

    /// These fields are now as `hash` has them. Unless `with_values`, only deadlines changed.
    pub fn fields_changed(&mut self, hash: View<Hash>, names: &[Vec<u8>], with_values: bool) {
        let fields: SmallVec<[_; 4]> = names.iter().map(|it| (&it[..], hash.find(it).1)).collect();
        let deadline_of = |field: Option<Field>| field.map(|it| it.deadline());
        for run in fields.chunk_by(|one, other| deadline_of(one.1) == deadline_of(other.1)) {
            let texts: SmallVec<[_; 4]> =
                run.iter().map(|it| it.1.filter(|_| with_values).map(|f| f.value.text())).collect();
            let mut words = SmallVec::<[&[u8]; 8]>::new();
            for ((name, _), text) in run.iter().zip(&texts) {
                words.push(name);
                words.extend(text.as_deref());
            }
            let (mut count, mut digits) = (itoa::Buffer::new(), itoa::Buffer::new());
            let counted: &[&[u8]] = &[b"FIELDS", count.format(run.len()).as_bytes()];
            match (deadline_of(run[0].1), with_values) {
                (None, _) => self.push("HDEL", &[&words]),
                (Some(NEVER), true) => self.push("HSET", &[&words]),
                (Some(NEVER), false) => self.push("HPERSIST", &[counted, &words]),
                (Some(deadline), _) => {
                    let time: &[&[u8]] = &[b"PXAT", digits.format(deadline).as_bytes()];
                    match with_values {
                        true => self.push("HSETEX", &[time, counted, &words]),
                        false => self.push("HPEXPIREAT", &[&time[1..], counted, &words]),
                    }
                }
            }
        }
    }
}
