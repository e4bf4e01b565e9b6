//! One command's entry in `COMMAND DOCS`, from which `redis-cli` makes its hints and its help.

use ebbcache_engine::dispatch::Registry;

use super::syntax::{self, Argument, Shape};
use crate::commands::prelude::*;

/// The syntax gives no types, so they follow from these names. Any other value is a string.
const KEY_NAMES: &str = "key key1 key2 newkey destkey sourcekey source destination src dst";
const INTEGER_NAMES: &str = "bit client-id count cursor db decrement destination-db end index \
    index1 index2 integer len limit milliseconds min-match-len num-matches numfields numkeys \
    offset protover rank seconds";
const DOUBLE_NAMES: &str = "float height latitude longitude radius score weight width";

pub fn group_name(group: Group) -> &'static str {
    match group {
        Group::String => "string",
        Group::Bitmap => "bitmap",
        Group::HyperLogLog => "hyperloglog",
        Group::Hash => "hash",
        Group::List => "list",
        Group::Set => "set",
        Group::SortedSet => "sorted-set",
        Group::Geo => "geo",
        Group::Stream => "stream",
        Group::Generic => "generic",
        Group::Transactions => "transactions",
        Group::Scripting => "scripting",
        Group::PubSub => "pubsub",
        Group::Connection => "connection",
        Group::Server => "server",
        Group::Cluster => "cluster",
    }
}

/// Writes its name and its entry.
pub fn describe(registry: &Registry, command: &Command, reply: &mut Reply) {
    let arguments = syntax::parse(command.syntax).unwrap_or_default();
    let subcommands: Vec<_> = registry.subcommands(command).collect();
    reply.bulk(command.name);
    reply.map(2 + usize::from(!arguments.is_empty()) + usize::from(!subcommands.is_empty()));
    let group = group_name(command.group);
    ["summary", command.summary, "group", group].iter().for_each(|word| reply.bulk(word));
    if !arguments.is_empty() {
        ArgumentWriter { key_specs: command.key_specs().len(), keys_seen: 0 }
            .list(&arguments, reply);
    }
    if !subcommands.is_empty() {
        reply.bulk("subcommands");
        reply.map(subcommands.len());
        subcommands.iter().for_each(|subcommand| describe(registry, subcommand, reply));
    }
}

struct ArgumentWriter {
    key_specs: usize,
    keys_seen: usize,
}

impl ArgumentWriter {
    fn list(&mut self, arguments: &[Argument], reply: &mut Reply) {
        reply.bulk("arguments");
        reply.array(arguments.len());
        arguments.iter().for_each(|argument| self.one(argument, reply));
    }

    fn one(&mut self, argument: &Argument, reply: &mut Reply) {
        let (name, kind) = (argument.name(), self.type_of(argument));
        let (parts, flags) = (argument.parts(), argument.flag_names());
        let texts = [
            ("name", Some(&*name)),
            ("type", Some(kind)),
            ("display_text", parts.is_empty().then_some(&*name)),
            ("token", argument.token),
        ];
        let texts: Vec<_> = texts.iter().filter_map(|&(field, it)| Some([field, it?])).collect();
        let others = [kind == "key", !flags.is_empty(), !parts.is_empty()];
        reply.map(texts.len() + others.into_iter().filter(|&present| present).count());
        texts.iter().flatten().for_each(|word| reply.bulk(word));
        if kind == "key" {
            reply.bulk("key_spec_index");
            reply.count(self.keys_seen.min(self.key_specs - 1));
            self.keys_seen += 1;
        }
        if !flags.is_empty() {
            reply.bulk("flags");
            reply.set(flags.len());
            flags.iter().for_each(|flag| reply.simple(flag));
        }
        if !parts.is_empty() {
            self.list(parts, reply);
        }
    }

    fn type_of(&self, argument: &Argument) -> &'static str {
        let among = |names: &str, name: &str| names.split(' ').any(|it| it == name);
        match argument.shape {
            Shape::Token => "pure-token",
            Shape::OneOf(_) => "oneof",
            Shape::Block(_) => "block",
            Shape::Value(name) if self.key_specs > 0 && among(KEY_NAMES, name) => "key",
            Shape::Value(name) if among(INTEGER_NAMES, name) => "integer",
            Shape::Value(name) if among(DOUBLE_NAMES, name) => "double",
            Shape::Value(name) if name.starts_with("unix-time") => "unix-time",
            Shape::Value(name) if name.ends_with("pattern") => "pattern",
            Shape::Value(_) => "string",
        }
    }
}
