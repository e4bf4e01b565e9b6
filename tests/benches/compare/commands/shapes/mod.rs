//! The arguments that each command is timed with. `tests/shapes.rs` holds the table to the server's
//! declarations, and runs every shape.
//!
//! A shape is a [`Script`] that leaves its data as large as it found it, with these variables:
//!
//! | Text | Becomes |
//! |---|---|
//! | `$k`, `$K` | a random key, and the same one again |
//! | `$o` | that key's partner, which shares half of its members |
//! | `$s`, `$0` | the key that is being filled, and the first key |
//! | `$t` | a key that is deleted after each shape |
//! | `$n`, `$N` | the number of a random member, which is also its score, and the same again |
//! | `$m`, `$M` | the member of that number |
//! | `$e` | an element that is no member |
//! | `$size`, `$i` | the members or bytes in a value, and a random index into its second half |
//! | `$v` | a string of that size |
//! | `$all`, `$others` | [`Group::each`] for all members of a key, or of its partner |
//! | `$rising` | as `$all`, in the order of their numbers |

mod collections;
mod keys;
mod server;
mod streams;
mod strings;

use ebbcache_tests::{Client, Frame, Launch, Product, Server};

pub use self::server::UNTIMED;
use crate::cluster;
use crate::failure::{Result, accepted, command, ensure};
use crate::load::{Expect, Plan, Script};

pub const SIZE_NAMES: [&str; 3] = ["small", "large", "10x"];

const FIRST_MEMBER: u64 = 100_000;
/// A prime, by which members are shuffled.
const STRIDE: u64 = 7919;
const SCRATCH_KEY: &str = "tenant:emea:scratch";

pub fn groups() -> impl Iterator<Item = &'static Group> {
    [strings::GROUPS, collections::GROUPS, streams::GROUPS, keys::GROUPS, server::GROUPS]
        .into_iter()
        .flatten()
}

/// A kind of data and the shapes that run on it.
pub struct Group {
    pub name: &'static str,
    /// One for each of [`SIZE_NAMES`], or only one.
    pub sizes: &'static [Size],
    /// Run once for each key.
    pub fill: &'static str,
    /// The words for one member, whose number is `#`.
    pub each: &'static str,
    /// A command that tells how large the first key is.
    length: &'static str,
    pub shapes: &'static [Shape],
}

#[derive(Clone, Copy)]
pub struct Size {
    pub keys: u64,
    /// In members or bytes.
    pub each: u64,
}

const fn size(keys: u64, each: u64) -> Size {
    Size { keys, each }
}

const STRING_SIZES: &[Size] = &[size(200_000, 23), size(10_000, 3000), size(1000, 30_000)];
const COLLECTION_SIZES: &[Size] = &[size(30_000, 7), size(50, 2000), size(5, 20_000)];

impl Group {
    pub fn is_clustered(&self) -> bool {
        self.name == "cluster"
    }

    pub fn start(&self, launch: Launch, product: Product) -> Result<Server> {
        if self.is_clustered() { cluster::start_alone(launch, product) } else { Ok(launch.start()) }
    }

    pub fn expand(&self, text: &str, Size { each: count, .. }: Size) -> String {
        let members = |variable: &str, first: u64, stride: u64| {
            let wanted = if text.contains(variable) { count } else { 0 };
            let numbers = (0..wanted).map(|index| (first + index * stride % count).to_string());
            numbers.map(|number| self.each.replace('#', &number)).collect::<Vec<_>>().join(" ")
        };
        let variables = [
            ("$all", members("$all", FIRST_MEMBER, STRIDE)),
            ("$rising", members("$rising", FIRST_MEMBER, 1)),
            ("$others", members("$others", FIRST_MEMBER + count / 2, STRIDE)),
            ("$size", count.to_string()),
            ("$k", "tenant:emea:object:{any}".to_owned()),
            ("$K", "tenant:emea:object:{same}".to_owned()),
            ("$o", "tenant:emea:partner:{same}".to_owned()),
            ("$s", "tenant:emea:object:{seq}".to_owned()),
            ("$0", "tenant:emea:object:0000000000".to_owned()),
            ("$t", SCRATCH_KEY.to_owned()),
            ("$m", "item.$n".to_owned()),
            ("$M", "item.$N".to_owned()),
            ("$n", format!("{{{FIRST_MEMBER}..{}}}", FIRST_MEMBER + count - 1)),
            ("$N", "{again}".to_owned()),
            ("$e", "{21B}".to_owned()),
            ("$i", format!("{{{}..{}}}", count / 2, count - 1)),
            ("$v", format!("{{{count}B}}")),
        ];
        variables.iter().fold(text.to_owned(), |text, (name, value)| text.replace(name, value))
    }

    /// The size of the first key and the number of keys, which no shape may change.
    pub fn extent(&self, server: &Server, size: Size) -> Result<[Frame; 2]> {
        let mut client = server.client();
        Ok([self.ask(&mut client, self.length, size)?, command(&mut client, "DBSIZE")?])
    }

    /// Runs `text` once, and gives the last reply.
    pub fn ask(&self, client: &mut Client, text: &str, size: Size) -> Result<Frame> {
        let script = Script::parse(&self.expand(text, size), size.keys);
        client.send_raw(script.batch(1));
        (0..script.commands()).try_fold(Frame::Null, |_, _| accepted(client.read()))
    }
}

pub struct Shape {
    script: &'static str,
    variant: Option<&'static str>,
    expect: Expect,
    given: Option<&'static str>,
    undo: Option<&'static str>,
    subscribers: usize,
    library: Option<&'static str>,
    pub is_in_valkey: bool,
}

/// No reply may be null, empty, zero or negative, which is how a command says that it did nothing.
const fn shape(script: &'static str) -> Shape {
    Shape {
        script,
        variant: None,
        expect: Expect::Positive,
        given: None,
        undo: None,
        subscribers: 0,
        library: None,
        is_in_valkey: true,
    }
}

impl Shape {
    /// Tells it from another shape of the same commands.
    const fn variant(self, name: &'static str) -> Self {
        Self { variant: Some(name), ..self }
    }

    /// It has an option that Valkey lacks, and would take for a bad argument.
    const fn not_in_valkey(self) -> Self {
        Self { is_in_valkey: false, ..self }
    }

    /// Zero is a result too.
    const fn or_zero(self) -> Self {
        Self { expect: Expect::Hits, ..self }
    }

    /// So is any reply but an error.
    const fn or_empty(self) -> Self {
        Self { expect: Expect::NoErrors, ..self }
    }

    /// Runs first, on a connection that stays open. Its last reply is the shape's `{blob}`.
    const fn given(self, script: &'static str) -> Self {
        Self { given: Some(script), ..self }
    }

    /// Loads a library of functions before anything else. Its source is the `{blob}` of a shape
    /// that is given nothing.
    const fn library(self, source: &'static str) -> Self {
        Self { library: Some(source), ..self }
    }

    /// Runs afterwards, to undo what was given.
    const fn undo(self, script: &'static str) -> Self {
        Self { undo: Some(script), ..self }
    }

    /// Another connection listens to `channel`.
    const fn heard(self) -> Self {
        Self { subscribers: 1, ..self }
    }

    /// In lower case, each with the keyword that follows it if one does, such as `client|id`.
    pub fn commands(&self) -> Vec<String> {
        let is_keyword = |word: &&str| word.starts_with(|first: char| first.is_ascii_uppercase());
        let mut names = Vec::new();
        for command in self.script.split(';') {
            let keywords: Vec<_> =
                command.split_whitespace().take(2).take_while(is_keyword).collect();
            let name = keywords.join("|").to_lowercase();
            if !names.contains(&name) {
                names.push(name);
            }
        }
        names
    }

    pub fn name(&self) -> String {
        let variant = self.variant.map(|variant| format!(":{variant}")).unwrap_or_default();
        self.commands().join("+").replace('|', "-") + &variant
    }

    /// The plan is for one connection, so that no other comes between the commands of a pair.
    pub fn prepare(&self, server: &Server, group: &Group, size: Size) -> Result<(Client, Plan)> {
        let mut client = server.client();
        if let Some(source) = self.library {
            command(&mut client, ["FUNCTION", "LOAD", "REPLACE", source])?;
        }
        let blob = match self.given.map(|given| group.ask(&mut client, given, size)).transpose()? {
            Some(Frame::Bulk(bytes)) => bytes,
            Some(Frame::Integer(number)) => number.to_string().into_bytes(),
            _ => self.library.unwrap_or_default().into(),
        };
        let script = Script::with_blob(&group.expand(self.script, size), size.keys, &blob);
        let (expect, subscribers) = (self.expect, self.subscribers);
        let sharded = self.script.starts_with("SPUBLISH");
        Ok((client, Plan { expect, subscribers, sharded, ..Plan::new(script) }))
    }

    /// Also checks that the data has the [`Group::extent`] that it had before.
    pub fn clean_up(
        &self,
        server: &Server,
        group: &Group,
        size: Size,
        before: &[Frame; 2],
    ) -> Result<()> {
        let mut client = server.client();
        self.undo.map(|undo| group.ask(&mut client, undo, size)).transpose()?;
        command(&mut client, ["DEL", SCRATCH_KEY])?;
        ensure(group.extent(server, size)? == *before, "the data grew or shrank")
    }
}
