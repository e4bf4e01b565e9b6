//! The data commands and their grammars, read from a server's `COMMAND DOCS`.

use crate::{Client, Frame, text};

const DATA_GROUPS: &[&str] = &[
    "string",
    "generic",
    "hash",
    "list",
    "set",
    "sorted-set",
    "geo",
    "stream",
    "bitmap",
    "hyperloglog",
    "transactions",
];
const DATABASE_COMMANDS: [&str; 5] = ["select", "swapdb", "dbsize", "flushdb", "flushall"];
/// These belong to data groups, but are about other servers or about Redis's own code.
const NOT_DATA: &[&str] = &[
    "xgroup|help",
    "xinfo|help",
    "migrate",
    "wait",
    "waitaof",
    "pfselftest",
    "pfdebug",
    "object|help",
];

pub struct Syntax {
    /// `parent|child` for a subcommand.
    pub name: String,
    pub group: String,
    pub arguments: Vec<Argument>,
}

pub struct Argument {
    pub name: String,
    /// Such as `key`, `integer`, `pure-token`, `oneof` or `block`.
    pub kind: String,
    pub token: Option<String>,
    pub optional: bool,
    pub multiple: bool,
    /// Whether the token is repeated with each value.
    pub repeats_token: bool,
    pub parts: Vec<Argument>,
}

/// The elements of an aggregate; none of anything else.
pub fn items(frame: &Frame) -> &[Frame] {
    match frame {
        Frame::Array(items) | Frame::Set(items) | Frame::Push(items) => items,
        _ => &[],
    }
}

fn entries(map: &Frame) -> &[(Frame, Frame)] {
    if let Frame::Map(entries) = map { entries } else { &[] }
}

fn field<'a>(map: &'a Frame, name: &str) -> &'a Frame {
    entries(map).iter().find(|(key, _)| text(key) == name).map_or(&Frame::Null, |(_, value)| value)
}

fn arguments(doc: &Frame) -> Vec<Argument> {
    let argument = |doc| {
        let has = |flag| items(field(doc, "flags")).iter().any(|it| text(it) == flag);
        Argument {
            name: text(field(doc, "name")),
            kind: text(field(doc, "type")),
            token: Some(field(doc, "token")).filter(|token| **token != Frame::Null).map(text),
            optional: has("optional"),
            multiple: has("multiple"),
            repeats_token: has("multiple_token"),
            parts: arguments(doc),
        }
    };
    items(field(doc, "arguments")).iter().map(argument).collect()
}

/// In order of name. The client must speak RESP3.
pub fn data_commands(client: &mut Client) -> Vec<Syntax> {
    let docs = client.call("COMMAND DOCS");
    let runnable = entries(&docs).iter().flat_map(|entry| {
        let children = entries(field(&entry.1, "subcommands"));
        if children.is_empty() { std::slice::from_ref(entry) } else { children }
    });
    let mut commands: Vec<_> = runnable
        .map(|(name, doc)| Syntax {
            name: text(name),
            group: text(field(doc, "group")),
            arguments: arguments(doc),
        })
        .filter(|it| DATA_GROUPS.contains(&&*it.group) || DATABASE_COMMANDS.contains(&&*it.name))
        .filter(|it| !NOT_DATA.contains(&&*it.name))
        .collect();
    commands.sort_by(|a, b| a.name.cmp(&b.name));
    commands
}
