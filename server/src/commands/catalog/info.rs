//! One command's entry in `COMMAND INFO`.

use std::sync::LazyLock;

use ebbcache_engine::dispatch::KeySpec;
use ebbcache_protocol::Resp;

use super::tips;
use crate::commands::REGISTRY;
use crate::commands::prelude::*;

/// By command id.
type Entries = LazyLock<Vec<Box<[u8]>>>;

/// Declarations never change, and some clients ask for them all on each connection, so they are
/// encoded once.
pub fn entry(command: &Command, version: Resp) -> &'static [u8] {
    static V2: Entries = LazyLock::new(|| encode_all(Resp::V2));
    static V3: Entries = LazyLock::new(|| encode_all(Resp::V3));
    let entries = if version == Resp::V2 { &V2 } else { &V3 };
    &entries[command.id]
}

fn encode_all(version: Resp) -> Vec<Box<[u8]>> {
    let encode = |command| {
        let mut reply = Reply::new(version);
        describe(command, &mut reply);
        reply.as_bytes().into()
    };
    REGISTRY.commands().iter().map(encode).collect()
}

fn describe(command: &Command, reply: &mut Reply) {
    reply.array(10);
    reply.bulk(command.name);
    reply.integer(match command.arity {
        Exactly(words) => words as i64,
        AtLeast(words) => -(words as i64),
    });
    set_of(flag_names(command), reply);
    fixed_key_range(command).into_iter().for_each(|number| reply.integer(number));
    set_of(category_names(command), reply);
    let tips = tips::of(command.name);
    reply.set(tips.len());
    tips.iter().for_each(|tip| reply.bulk(tip));
    reply.set(command.key_specs().len());
    command.key_specs().iter().for_each(|spec| describe_key_spec(spec, reply));
    let subcommands = REGISTRY.subcommands(command);
    match subcommands.clone().count() {
        0 => reply.set(0),
        count => reply.array(count),
    }
    subcommands.for_each(|subcommand| describe(subcommand, reply));
}

fn set_of(names: Vec<String>, reply: &mut Reply) {
    reply.set(names.len());
    names.iter().for_each(|name| reply.simple(name));
}

fn flag_names(command: &Command) -> Vec<String> {
    let flags = (command.flags & Flags::OF_REDIS).iter_names();
    let moves = command.key_specs().iter().any(|spec| !matches!(spec.keys, Keys::Range { .. }))
        || (matches!(command.locking, Locking::Discovering(_)) && !command.key_specs().is_empty());
    flags.map(|(name, _)| name.to_lowercase()).chain(moves.then(|| "movablekeys".into())).collect()
}

pub fn category_names(command: &Command) -> Vec<String> {
    command.categories.iter_names().map(|(name, _)| format!("@{}", name.to_lowercase())).collect()
}

/// The first key, the last and the step, over the keys whose places are fixed.
fn fixed_key_range(command: &Command) -> [i64; 3] {
    let ranges = command.key_specs().iter().filter_map(|spec| match spec.keys {
        Keys::Range { first, last, step } => Some([first as i64, last as i64, step as i64]),
        _ => None,
    });
    match command.name {
        // Shard channels are no keys, but clients route by them as if they were.
        "spublish" => [1, 1, 1],
        "ssubscribe" | "sunsubscribe" => [1, -1, 1],
        "migrate" => [3, 3, 1],
        _ => ranges.reduce(|[first, ..], [_, last, step]| [first, last, step]).unwrap_or_default(),
    }
}

pub fn describe_access(access: Access, reply: &mut Reply) {
    // Only the two-letter names are in capitals.
    let spell =
        |(name, _): (&str, _)| if name.len() > 2 { name.to_lowercase() } else { name.into() };
    set_of(access.iter_names().map(spell).collect(), reply);
}

fn describe_key_spec(spec: &KeySpec, reply: &mut Reply) {
    reply.map(3);
    reply.bulk("flags");
    describe_access(spec.access, reply);
    let mut part = |title: &str, kind: &str, numbers: &[(&str, i64)]| {
        reply.bulk(title);
        reply.map(2);
        ["type", kind, "spec"].iter().for_each(|word| reply.bulk(word));
        match spec.keys {
            Keys::Named { option, .. }
            | Keys::HalfOfRest { option, .. }
            | Keys::Rest { option, .. }
                if kind == "keyword" =>
            {
                reply.map(numbers.len() + 1);
                ["keyword", option].iter().for_each(|word| reply.bulk(word));
            }
            _ => reply.map(numbers.len()),
        }
        for &(name, number) in numbers {
            reply.bulk(name);
            reply.integer(number);
        }
    };
    match spec.keys {
        Keys::Range { first, last, step } => {
            let last = if last < 0 { last } else { last - first as isize } as i64;
            part("begin_search", "index", &[("index", first as i64)]);
            part(
                "find_keys",
                "range",
                &[("lastkey", last), ("keystep", step as i64), ("limit", 0)],
            );
        }
        Keys::Counted { count_at, step } => {
            let numbers = [("keynumidx", 0), ("firstkey", 1), ("keystep", step as i64)];
            part("begin_search", "index", &[("index", count_at as i64)]);
            part("find_keys", "keynum", &numbers);
        }
        Keys::Named { from, .. } => {
            part("begin_search", "keyword", &[("startfrom", from.into())]);
            part("find_keys", "range", &[("lastkey", 0), ("keystep", 1), ("limit", 0)]);
        }
        Keys::HalfOfRest { from, .. } | Keys::Rest { from, .. } => {
            let limit = if let Keys::Rest { .. } = spec.keys { 0 } else { 2 };
            part("begin_search", "keyword", &[("startfrom", from.into())]);
            part("find_keys", "range", &[("lastkey", -1), ("keystep", 1), ("limit", limit)]);
        }
        Keys::Found(_) => {
            part("begin_search", "unknown", &[]);
            part("find_keys", "unknown", &[]);
        }
    }
}
