//! The words that requests are made of. They are few, so that commands meet each other's data.

use rand::RngExt;
use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;

use super::streams;
use super::syntax::{Argument, Syntax};
use super::words::Words;

/// Keys by the group of commands that fills them.
pub const KEYS: &[(&str, &[&str])] = &[
    ("string", &["text", "number", "float"]),
    ("bitmap", &["bits", "text"]),
    ("hyperloglog", &["hll1", "hll2"]),
    ("hash", &["hash1", "hash2"]),
    ("list", &["list1", "list2", "numbers"]),
    ("set", &["set1", "set2", "integers"]),
    ("sorted-set", &["zset1", "zset2", "names"]),
    ("geo", &["geo1", "geo2"]),
    ("stream", &["stream1", "stream2"]),
];
const LONG: &str = "a member that is longer than the sixty-four bytes that may be packed";
const TEXTS: &[&str] = &["a", "b", "c", "d", "e", "ab", "B", "", "é\r\n", "007", "1.5", LONG];
const INTEGERS: &[&str] = &["0", "1", "2", "10", "-1", "300", "70000", "9223372036854775807"];
const FLOATS: &[&str] =
    &["0.1", "0.2", "1.5", "-2.25", "1e3", "1e-7", "3.0e17", "1e300", "inf", "+inf", "-inf", "-0"];
const EDGES: &[&str] = &[
    "9223372036854775807",
    "9223372036854775808",
    "-9223372036854775807",
    "-9223372036854775808",
    "18446744073709551615",
    "2147483647",
    "2147483648",
    "-2147483649",
    "4294967296",
    "0",
    "-1",
    "-0",
    "+1",
    "01",
    " 1",
    "1 ",
    "1.0",
    ".5",
    "0x10",
    "1e400",
    "nan",
    "inf",
    "",
    "x",
];
/// The digest of `a`, and two that match nothing.
const DIGESTS: &[&str] = &["e6c632b61e964e1f", "0123456789ABCDEF", "abc"];
/// The type and value of a payload: one of each type, and then some that are malformed.
const DUMPED: &[&str] = &[
    "\0\x01a",
    "\x01\x02\x01a\x017",
    "\x02\x02\x01b\x0210",
    "\x03\x02\x01a\x031.5\x01b\x010",
    "\x04\x01\x01a\x012",
    "\x01\0",
    "\x02\x02\x01a\x01a",
    "\x63\x01a",
];
/// Version 11, and the zero that stands for any checksum.
const PAYLOAD_ENDING: &str = "\x0B\0\0\0\0\0\0\0\0\0";

pub fn pick(rng: &mut SmallRng, words: &[&str]) -> String {
    (*words.choose(rng).expect("some words")).to_owned()
}

pub fn edge(rng: &mut SmallRng) -> String {
    pick(rng, EDGES)
}

fn element(rng: &mut SmallRng) -> String {
    let words = if rng.random_bool(0.6) { TEXTS } else { INTEGERS };
    pick(rng, words)
}

fn integer(rng: &mut SmallRng) -> String {
    let range = if rng.random_bool(0.85) { -3..6 } else { -20..70 };
    rng.random_range(range).to_string()
}

fn float(rng: &mut SmallRng) -> String {
    if rng.random_bool(0.5) { integer(rng) } else { pick(rng, FLOATS) }
}

/// Mostly near the equator and the first meridian, so that searches find something, and otherwise
/// near or on the edges of the map.
fn degrees(rng: &mut SmallRng, max: f64) -> String {
    let sign = if rng.random() { 1.0 } else { -1.0 };
    let degrees = match rng.random_range(0..30) {
        0 => max,
        1..5 => max - rng.random_range(0.0..3.0),
        5..9 => rng.random_range(0.0..max),
        _ => rng.random_range(0.0..3.0),
    };
    (sign * degrees).to_string()
}

fn longitude(rng: &mut SmallRng) -> String {
    degrees(rng, 180.0)
}

fn latitude(rng: &mut SmallRng) -> String {
    degrees(rng, 85.051_128_78)
}

fn key(rng: &mut SmallRng, group: &str) -> String {
    let own = KEYS.iter().find(|(owner, _)| *owner == group).filter(|_| rng.random_bool(0.88));
    let (_, keys) = own.or(KEYS.choose(rng)).expect("some keys");
    if rng.random_bool(0.1) { pick(rng, &["spare1", "spare2"]) } else { pick(rng, keys) }
}

/// What the two ends of a sorted set's range are.
#[derive(Clone, Copy)]
pub enum Bounds {
    Ranks,
    Scores,
    Names,
}

fn bound(rng: &mut SmallRng, bounds: Bounds) -> String {
    match bounds {
        Bounds::Ranks => integer(rng),
        Bounds::Scores => pick(rng, &["", "", "("]) + &float(rng),
        Bounds::Names if rng.random_bool(0.3) => pick(rng, &["-", "+"]),
        Bounds::Names => pick(rng, &["[", "("]) + &element(rng),
    }
}

/// A value that suits the argument, most of the time.
pub fn value(rng: &mut SmallRng, command: &Syntax, argument: &Argument, bounds: Bounds) -> String {
    if command.group == "stream"
        && let Some(value) = streams::value(rng, &command.name, &argument.name)
    {
        return value;
    }
    match (&*command.group, &*argument.name, &*argument.kind) {
        (group, _, "key") => key(rng, group),
        (_, _, "integer" | "double" | "unix-time") if rng.random_bool(0.06) => edge(rng),
        ("geo", "longitude", _) => longitude(rng),
        ("geo", "latitude", _) => latitude(rng),
        ("geo", "radius" | "width" | "height", _) => {
            10_f64.powf(rng.random_range(1.5..7.0)).to_string()
        }
        ("sorted-set", "min" | "max", "double") => bound(rng, Bounds::Scores),
        ("sorted-set", "min" | "max", _) if command.name.contains("lex") => {
            bound(rng, Bounds::Names)
        }
        ("sorted-set", "min" | "max" | "start" | "stop", "string") => bound(rng, bounds),
        ("sorted-set", "increment" | "weight", _) | (_, _, "double") => float(rng),
        (_, "lowerbound" | "upperbound", _) => float(rng),
        (_, "seconds" | "milliseconds", _) => pick(rng, &["1", "1", "1", "1", "0", "-1"]),
        (_, _, "unix-time") => {
            pick(rng, &["1", "4000000000", "4000000001", "4000000000499", "4000000000500"])
        }
        (_, "serialized-value", _) => pick(rng, DUMPED) + PAYLOAD_ENDING,
        (_, "ttl", _) => pick(rng, &["0", "0", "1", "-1"]),
        (_, "cursor", _) => "0".to_owned(),
        ("connection" | "server", ..) | (_, "db" | "destination-db", _) => {
            pick(rng, &["0", "0", "1", "1", "2"])
        }
        ("bitmap", "encoding", _) => {
            pick(rng, &["u1", "i1", "u4", "i5", "u8", "i8", "i16", "u63", "i64", "u64", "i0"])
        }
        ("bitmap", "offset", _) => pick(rng, &["0", "1", "7", "8", "13", "64", "200", "#1", "#3"]),
        ("bitmap", "bit" | "value", _) if command.name != "bitfield" => pick(rng, &["0", "1"]),
        ("hyperloglog", ..) => rng.random_range(0..500).to_string(),
        (_, "by-pattern" | "get-pattern", _) => pick(rng, &["w_*", "h_*->f", "none_*", "#", "x"]),
        (_, _, "pattern") => pick(rng, &["*", "a*", "?", "*1", "[a-c]*", "[^h]*s*", "\\a"]),
        (_, "type", _) => pick(rng, &["string", "list", "SET", "zset", "hash", "stream", "x"]),
        (_, name, _) if name.ends_with("digest") => pick(rng, DIGESTS),
        (_, _, "integer") => integer(rng),
        _ => element(rng),
    }
}

/// Requests that give every key a value of its own type, and `SORT` something to look up.
pub fn starting_data(rng: &mut SmallRng) -> Vec<Words> {
    type Make = fn(&mut SmallRng) -> String;
    let (whole, zero): (Make, Make) = (|rng| pick(rng, INTEGERS), |_| "0".to_owned());
    let collections: [(&str, &[&str], &[Make]); _] = [
        ("pfadd", &["hll1", "hll2"], &[integer, integer]),
        ("hset", &["hash1", "hash2"], &[element, element]),
        ("rpush", &["list1", "list2"], &[element]),
        ("rpush", &["numbers"], &[whole]),
        ("sadd", &["set1", "set2"], &[element]),
        ("sadd", &["integers"], &[whole]),
        ("zadd", &["zset1", "zset2"], &[float, element]),
        ("zadd", &["names"], &[zero, element]),
        ("geoadd", &["geo1", "geo2"], &[longitude, latitude, element]),
    ];
    let mut requests = vec![Words::of(&["mset", "text", "a", "number", "7", "float", "0.1"])];
    requests.push(Words::of(&["set", "bits", "\0é\x7F\0 bits"]));
    for (command, keys, parts) in collections {
        for key in keys {
            let mut request = Words::of(&[command, key]);
            (0..rng.random_range(1..14))
                .for_each(|_| request.0.extend(parts.iter().map(|f| f(rng))));
            requests.push(request);
        }
    }
    requests
        .extend(["stream1", "stream2"].into_iter().flat_map(|it| streams::starting_data(rng, it)));
    let mut weights = Words::of(&["mset"]);
    for (index, element) in TEXTS.iter().chain(INTEGERS).enumerate() {
        weights.0.extend([format!("w_{element}"), (index * 7 % 23).to_string()]);
    }
    requests.extend([weights, Words::of(&["hset", "h_a", "f", "2"])]);
    requests.push(Words::of(&["hset", "h_1", "f", "-1"]));
    requests
}
