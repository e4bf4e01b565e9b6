//! Reads values and files into plain data, checking every invariant on the way. For the tests and
//! the fuzz targets.

use super::{
    Attributes, Checksum, Decoder, EntryView, EntryWriter, Error, Options, Splitter, Version,
    version_needed, write_header, write_trailer,
};
use crate::config::Packing;
use crate::value::hash::{FIELD_DEADLINE_MAX, Hash};
use crate::value::list::{End, List};
use crate::value::set::Set;
use crate::value::sorted_set::SortedSet;
use crate::value::stream::{Id, Stream};
use crate::value::string::ByteString;
use crate::value::{AnyView, Kind, NEVER, PACKED_BYTES_MAX, View};

/// Limits that the smallest collections outgrow.
pub const TIGHT: Packing = Packing {
    hash_entries: 2,
    hash_value_bytes: 4,
    list_size: 2,
    intset_entries: 3,
    set_entries: 2,
    set_value_bytes: 4,
    zset_entries: 2,
    zset_value_bytes: 4,
    stream_node_entries: 3,
    stream_node_bytes: 100,
    stream_idmp_seconds: 100,
    stream_idmp_messages: 100,
};

/// A value whatever its form. Sets and hashes are sorted.
#[derive(Clone, Debug, PartialEq)]
pub enum Contents {
    String(Vec<u8>),
    List(Vec<Vec<u8>>),
    Set(Vec<Vec<u8>>),
    SortedSet(Vec<(f64, Vec<u8>)>),
    Hash(Vec<(Vec<u8>, Vec<u8>, u64)>),
    /// A line for each entry, group, consumer and so on.
    Stream {
        lines: Vec<String>,
        /// What follows a server's own clock and reads, and so differs on a replica.
        local: Vec<String>,
    },
}

impl Contents {
    pub fn of(value: AnyView) -> Self {
        assert!(!value.is_emptied());
        match value.body {
            View::Packed(bytes) => assert!(bytes.len() <= PACKED_BYTES_MAX),
            View::Large(large) => large.validate(),
        }
        let contents = match value.kind {
            Kind::String => value.typed::<ByteString>().map(|it| Self::String(it.bytes().into())),
            Kind::List => value.typed().map(Self::of_list),
            Kind::Set => value.typed().map(Self::of_set),
            Kind::SortedSet => value.typed().map(Self::of_sorted_set),
            Kind::Hash => value.typed().map(Self::of_hash),
            Kind::Stream => value.typed::<Stream>().map(|it| Self::of_stream(it.stream())),
        };
        contents.expect("the kind was matched")
    }

    fn of_list(list: View<List>) -> Self {
        let texts = |end| list.walk(end).map(|it| it.text().to_vec()).collect::<Vec<_>>();
        let elements = texts(End::Front);
        assert_eq!(elements.len(), list.len());
        assert!(elements.iter().rev().eq(&texts(End::Back)));
        Self::List(elements)
    }

    fn of_set(set: View<Set>) -> Self {
        let mut members: Vec<_> = set.iter().map(|it| it.text().to_vec()).collect();
        members.sort();
        assert_eq!(members.len(), set.len());
        assert!(members.is_sorted_by(|a, b| a < b) && members.iter().all(|it| set.contains(it)));
        Self::Set(members)
    }

    fn of_sorted_set(set: View<SortedSet>) -> Self {
        let members: Vec<_> = set.iter().map(|(it, score)| (score, it.text().to_vec())).collect();
        assert_eq!(members.len(), set.len());
        assert!(members.is_sorted_by(|a, b| a < b));
        for (rank, (score, member)) in members.iter().enumerate() {
            assert_eq!(set.rank(member), Some((rank, *score)));
        }
        Self::SortedSet(members)
    }

    fn of_hash(hash: View<Hash>) -> Self {
        let fields = hash.iter().map(|it| (it.name.text(), it.value.text(), it.deadline()));
        let mut fields: Vec<_> = fields.map(|(a, b, due)| (a.to_vec(), b.to_vec(), due)).collect();
        assert!(matches!(hash, View::Large(_)) || fields.is_sorted_by_key(|field| field.2));
        assert_eq!(fields.iter().map(|field| field.2).min(), Some(hash.earliest_deadline()));
        fields.sort();
        assert_eq!(fields.len(), hash.len());
        assert!(fields.is_sorted_by(|a, b| a.0 < b.0));
        for (name, value, deadline) in &fields {
            assert_eq!(hash.get(name).map(|it| it.text().to_vec()).as_ref(), Some(value));
            assert!(*deadline <= FIELD_DEADLINE_MAX || *deadline == NEVER);
        }
        Self::Hash(fields)
    }

    fn of_stream(stream: &Stream) -> Self {
        let Stream { log, producers, .. } = stream;
        let text = |bytes: &[u8]| bytes.escape_ascii().to_string();
        let mut lines =
            vec![format!("last {} deleted {} added {}", log.last_id(), log.max_deleted, log.added)];
        for entry in log.starting_at(Id::ZERO) {
            let fields =
                entry.fields().map(|(a, b)| format!(" {}={}", text(&a.text()), text(&b.text())));
            lines.push(entry.id.to_string() + &fields.collect::<String>());
        }
        let mut local = vec![format!("duplicates {}", producers.duplicates)];
        for group in stream.groups().iter() {
            let (name, last, read) = (text(group.name()), group.last_delivered, group.entries_read);
            lines.push(format!("group {name} at {last} read {read:?}"));
            lines.extend(group.consumers().map(|it| format!("consumer {}", text(&it.name))));
            local.extend(
                group.consumers().map(|it| format!("seen {} {:?}", it.seen_at, it.active_at)),
            );
            lines.extend(group.pending().iter().map(|it| {
                let owner = text(group.owner_name(it));
                format!(
                    "pending {} for {owner} since {} times {}",
                    it.id, it.delivered_at, it.deliveries
                )
            }));
            lines.extend(group.released().iter().map(|id| format!("released {id}")));
        }
        let (retention, added) = (producers.retention(), producers.added);
        lines.push(format!("{retention:?} added {added}"));
        for producer in producers.all().iter() {
            let (name, messages) = (text(&producer.name), producers.messages(producer, 0));
            local.extend(messages.map(|it| format!("{name} sent {} as {}", text(&it.name), it.id)));
        }
        Self::Stream { lines, local }
    }
}

#[derive(Debug, PartialEq)]
pub struct LoadedKey {
    pub database: u64,
    pub key: Vec<u8>,
    pub attributes: Attributes,
    pub contents: Contents,
}

#[derive(Debug, Default)]
pub struct Loaded {
    pub keys: Vec<LoadedKey>,
    pub unsupported: Vec<Error>,
    /// What ended the load early.
    pub error: Option<Error>,
}

/// Loads a file, and checks that each key reads back the same once it is written again.
pub fn load(file: &[u8], packing: Packing, now: u64) -> Loaded {
    load_each(file, packing, now, |entry, contents| {
        let options = Options { version: Version::Redis, compression: true, now };
        let version = version_needed(entry.value, options.version);
        let again = file_of(version, |out| write_entry(out, entry, options));
        let again = load_each(&again, packing, now, |_, _| {});
        let key = &again.keys[0];
        assert_eq!(
            (&*key.key, key.attributes, &key.contents),
            (entry.key, entry.attributes, contents)
        );
    })
}

fn load_each(
    file: &[u8],
    packing: Packing,
    now: u64,
    mut visit: impl FnMut(EntryView, &Contents),
) -> Loaded {
    let (mut loaded, mut decoder) = (Loaded::default(), Decoder::new(packing));
    let outcome = Splitter::new(file, u64::MAX).and_then(|mut splitter| {
        splitter.try_for_each(|batch| {
            let mut batch = batch?;
            loaded.unsupported.append(&mut batch.unsupported);
            for raw in batch.entries() {
                let Some(entry) = decoder.decode(raw, now)? else { continue };
                assert_eq!(raw.key()?, entry.key);
                let (value, attributes) = (entry.value.view(), entry.attributes);
                let (key, contents) = (entry.key.to_vec(), Contents::of(value));
                visit(EntryView { key: entry.key, value, attributes }, &contents);
                loaded.keys.push(LoadedKey { database: raw.database, key, attributes, contents });
            }
            Ok(())
        })
    });
    Loaded { error: outcome.err(), ..loaded }
}

pub fn write_entry(out: &mut Vec<u8>, entry: EntryView, options: Options) {
    assert!(EntryWriter::default().write(out, entry, options, usize::MAX), "it is one piece");
}

/// A file with what `body` writes between its header and its trailer.
pub fn file_of(version: Version, body: impl FnOnce(&mut Vec<u8>)) -> Vec<u8> {
    let (mut file, mut checksum) = (Vec::new(), Checksum::default());
    write_header(&mut file, version);
    body(&mut file);
    checksum.add(&file);
    write_trailer(&mut file, checksum);
    file
}

/// A payload with this type and value, and a checksum that is right.
pub fn payload_of(body: &[u8], version: u16) -> Vec<u8> {
    let checked = [body, &version.to_le_bytes()].concat();
    [&checked[..], &Checksum::of(&checked).to_le_bytes()].concat()
}
