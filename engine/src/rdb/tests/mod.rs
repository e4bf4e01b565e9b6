//! Tests of the format, and the random values that they share.

mod bad_input;
mod layouts;
mod round_trip;

use rand::RngExt;
use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;

use super::testing::{Contents, Loaded, TIGHT, file_of, load, write_entry};
use super::*;
use crate::config::Packing;
use crate::testing::START_MS as NOW;
use crate::value::element::Element;
use crate::value::hash::Hash;
use crate::value::list::{End, List};
use crate::value::set::Set;
use crate::value::sorted_set::SortedSet;
use crate::value::stream::{Group, Id, Stream};
use crate::value::{Kind, NEVER, Value};

const OPTIONS: Options = Options { version: Version::Redis, compression: true, now: NOW };

fn integer(rng: &mut SmallRng) -> Vec<u8> {
    (rng.random::<i64>() >> rng.random_range(0..64)).to_string().into()
}

/// A number, noise, or something that compresses.
fn text(rng: &mut SmallRng, bytes_max: usize) -> Vec<u8> {
    let len = rng.random_range(0..=bytes_max);
    match rng.random_range(0..4) {
        0 => integer(rng),
        1 => (0..len).map(|_| rng.random()).collect(),
        2 => (0..len).map(|_| rng.random_range(b'0'..b'3')).collect(),
        _ => integer(rng).into_iter().cycle().take(len).collect(),
    }
}

/// Made by the editors, as commands make it.
fn random_value(rng: &mut SmallRng, kind: Kind, count: usize, packing: &Packing) -> Value<'static> {
    let bytes_max = *[8, 8, 60, 300].choose(rng).expect("some lengths");
    let special = rng.random_bool(0.4);
    match kind {
        Kind::String => Value::string(&text(rng, count * bytes_max)).into_owned(),
        Kind::List => Value::build::<List>(packing, |list| {
            (0..count).for_each(|_| list.push(End::Back, &text(rng, bytes_max)));
        }),
        Kind::Set => Value::build::<Set>(packing, |set| {
            for _ in 0..count {
                let member = if special { integer(rng) } else { text(rng, bytes_max) };
                set.insert(Element::Bytes(&member));
            }
        }),
        Kind::SortedSet => Value::build::<SortedSet>(packing, |set| {
            for _ in 0..count {
                let scores = [0.0, 7.0, -0.25, f64::INFINITY, f64::MIN, 5e-324, rng.random()];
                set.put(&text(rng, bytes_max), |old| old.or(scores.choose(rng).copied()));
            }
        }),
        Kind::Hash => Value::build::<Hash>(packing, |hash| {
            for _ in 0..count {
                let deadline = NOW + (1 << rng.random_range(0..45));
                let deadline = (special && rng.random()).then_some(deadline);
                hash.insert(&text(rng, bytes_max), &text(rng, bytes_max), deadline);
            }
        }),
        Kind::Stream => Value::build::<Stream>(packing, |editor| {
            for _ in 0..count {
                change_stream(rng, editor.stream(), packing, bytes_max, special);
            }
        }),
    }
}

/// Adds an entry, and may do something with it. Only a `special` stream needs the last revisions.
fn change_stream(
    rng: &mut SmallRng,
    stream: &mut Stream,
    packing: &Packing,
    bytes_max: usize,
    special: bool,
) {
    let step = 1 << rng.random_range(0..80);
    let id = Id::from(u128::from(stream.log.last_id()).max(u128::from(NOW) << 64) + step);
    let [name, value, group] = [bytes_max, bytes_max, 0].map(|len| text(rng, len));
    let fields: [&[u8]; 4] = [b"kind", b"job", if rng.random() { &name } else { b"7" }, &value];
    stream.log.append(id, &fields, packing);
    match rng.random_range(0..10) {
        0 => _ = stream.log.delete(id),
        1 => _ = stream.add_group(Group::new(&group, id, rng.random::<bool>().then_some(1))),
        2..6 => {
            stream.update_group(b"", |group, _| {
                let owner = group.attend(&name, NOW).0;
                group.assign(id, owner, NOW - 1, 3);
            });
        }
        6 if special => _ = stream.update_group(b"", |group, _| group.release(id, 2)),
        7 if special => stream.producers.record(&group, &name, id),
        _ => {}
    }
}

fn entry<'a>(key: &'a [u8], value: &'a Value) -> EntryView<'a> {
    EntryView { key, value: value.view(), attributes: Attributes::default() }
}

fn load_body(version: Version, body: &[&[u8]]) -> Loaded {
    load(&file_of(version, |out| out.extend(body.concat())), Packing::default(), NOW)
}

/// The value of a file's one key.
#[track_caller]
fn only(mut loaded: Loaded) -> Contents {
    assert!(loaded.error.is_none() && loaded.keys.len() == 1, "{loaded:?}");
    loaded.keys.remove(0).contents
}

#[track_caller]
fn message(loaded: Loaded) -> String {
    loaded.error.expect("the file is refused").to_string()
}

/// A string of under 64 bytes.
fn short(bytes: &[u8]) -> Vec<u8> {
    [&[bytes.len() as u8], bytes].concat()
}

/// A listpack of short encoded entries, as a string.
fn listpack(entries: &[&[u8]]) -> Vec<u8> {
    let body: Vec<_> = entries.iter().flat_map(|it| [it, &[it.len() as u8][..]].concat()).collect();
    short(&[&[body.len() as u8 + 7, 0, 0, 0, entries.len() as u8, 0], &body[..], &[0xFF]].concat())
}
