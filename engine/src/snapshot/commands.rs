//! Spells out a snapshot as the commands that build its keys, for an append-only file's base.
//!
//! It works from the finished file, so it holds up no writer. The auxiliary fields come first, as
//! annotations that Redis passes over: `#AUX name hex`, on as many lines as a value needs.

use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Write};

use ebbcache_protocol::encode_request;

use super::Aux;
use crate::keyspace::Keyspace;
use crate::rdb::{Decoder, Entry, Splitter, write_payload};
use crate::value::hash::Hash;
use crate::value::list::List;
use crate::value::set::Set;
use crate::value::sorted_set::SortedSet;
use crate::value::string::ByteString;
use crate::value::{AnyView, Kind, NEVER, ValueType, View};

const AUX: &str = "#AUX ";
/// Redis reads lines of up to a kilobyte.
const AUX_BYTES_PER_LINE: usize = 400;
const ITEMS_PER_COMMAND: usize = 64;
/// An entry is in memory as it was read, as a value, and at worst as one command.
const COPIES: usize = 4;

/// False, with part written, if a value is too large for the memory that the process has left.
pub fn transcribe(keyspace: &Keyspace, snapshot: &File, out: &File) -> io::Result<bool> {
    let unreadable = |error: crate::rdb::Error| io::Error::other(error.to_string());
    let mut speller =
        Speller { out: BufWriter::with_capacity(256 << 10, out), request: Vec::new() };
    let (mut decoder, mut selected) = (Decoder::new(keyspace.config().packing), None);
    for batch in Splitter::new(snapshot, snapshot.metadata()?.len()).map_err(unreadable)? {
        let batch = batch.map_err(unreadable)?;
        batch.aux.iter().try_for_each(|(name, value)| speller.aux(name, value))?;
        batch.libraries.iter().try_for_each(|code| speller.write(&[b"FUNCTION", b"LOAD", code]))?;
        for raw in batch.entries() {
            if raw.expanded_bytes > 1 << 20
                && !keyspace.can_survive(COPIES * raw.expanded_bytes as usize)
            {
                return Ok(false);
            }
            if selected.replace(raw.database) != Some(raw.database) {
                speller.write(&[b"SELECT", raw.database.to_string().as_bytes()])?;
            }
            if let Some(entry) = decoder.decode(raw, 0).map_err(unreadable)? {
                speller.entry(&entry)?;
            }
        }
    }
    speller.out.flush().map(|()| true)
}

/// The fields at the head of a file of commands.
pub fn read_aux(file: &File) -> io::Result<Aux> {
    let (mut aux, mut reader) = (Aux::new(), BufReader::new(file));
    loop {
        let mut line = Vec::new();
        reader.by_ref().take(4 * AUX_BYTES_PER_LINE as u64).read_until(b'\n', &mut line)?;
        let field =
            str::from_utf8(&line).ok().and_then(|line| line.strip_prefix(AUX)?.split_once(' '));
        let Some((name, digits)) = field else { return Ok(aux) };
        if aux.last().is_none_or(|(last, _)| last != name.as_bytes()) {
            aux.push((name.into(), Vec::new()));
        }
        let (_, value) = aux.last_mut().expect("there is one now");
        value.extend(hex::decode(digits.trim_end()).unwrap_or_default());
    }
}

struct Speller<'a> {
    out: BufWriter<&'a File>,
    request: Vec<u8>,
}

fn typed<T: ValueType>(value: AnyView<'_>) -> View<'_, T> {
    value.typed().expect("the kind was matched")
}

impl Speller<'_> {
    fn write(&mut self, words: &[&[u8]]) -> io::Result<()> {
        self.request.clear();
        encode_request(&mut self.request, words);
        self.out.write_all(&self.request)
    }

    fn aux(&mut self, name: &[u8], value: &[u8]) -> io::Result<()> {
        value.chunks(AUX_BYTES_PER_LINE).try_for_each(|piece| {
            write!(self.out, "{AUX}{} {}\r\n", name.escape_ascii(), hex::encode(piece))
        })
    }

    fn entry(&mut self, Entry { key, attributes, value }: &Entry) -> io::Result<()> {
        let value = value.view();
        match value.kind {
            Kind::String => self.write(&[b"SET", key, typed::<ByteString>(value).bytes()])?,
            Kind::List => {
                let list = typed::<List>(value);
                self.add("RPUSH", key, list.range(0..list.len()).map(|it| [it.text().to_vec()]))?;
            }
            Kind::Set => {
                self.add("SADD", key, typed::<Set>(value).iter().map(|it| [it.text().to_vec()]))?
            }
            Kind::SortedSet => {
                let members = typed::<SortedSet>(value).iter();
                let pairs = members
                    .map(|(member, score)| [format!("{score:?}").into(), member.text().to_vec()]);
                self.add("ZADD", key, pairs)?;
            }
            Kind::Hash => self.hash(key, typed(value))?,
            // No commands rebuild all that a stream knows of its consumers.
            Kind::Stream => {
                let mut payload = Vec::new();
                write_payload(&mut payload, value, false);
                self.write(&[b"RESTORE", key, b"0", &payload])?;
            }
        }
        let retime =
            |deadline: u64| self.write(&[b"PEXPIREAT", key, deadline.to_string().as_bytes()]);
        attributes.deadline.map_or(Ok(()), retime)
    }

    fn hash(&mut self, key: &[u8], hash: View<Hash>) -> io::Result<()> {
        let pairs =
            hash.iter().map(|field| [field.name.text().to_vec(), field.value.text().to_vec()]);
        self.add("HSET", key, pairs)?;
        hash.iter().filter(|field| field.deadline() != NEVER).try_for_each(|field| {
            let deadline = field.deadline().to_string();
            self.write(&[
                b"HPEXPIREAT",
                key,
                deadline.as_bytes(),
                b"FIELDS",
                b"1",
                &field.name.text(),
            ])
        })
    }

    fn add<const N: usize>(
        &mut self,
        command: &str,
        key: &[u8],
        mut items: impl Iterator<Item = [Vec<u8>; N]>,
    ) -> io::Result<()> {
        loop {
            let some: Vec<_> = items.by_ref().take(ITEMS_PER_COMMAND).flatten().collect();
            if some.is_empty() {
                return Ok(());
            }
            let words = [command.as_bytes(), key].into_iter().chain(some.iter().map(Vec::as_slice));
            self.write(&words.collect::<Vec<_>>())?;
        }
    }
}
