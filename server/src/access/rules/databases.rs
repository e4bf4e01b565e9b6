//! Valkey's rules about databases: `db=1,2`, `alldbs` and `resetdbs`.

use std::collections::BTreeSet;

use ebbcache_engine::dispatch::{Categories, Command};
use ebbcache_protocol::number::parse_i64;

use super::error::Cause;

/// The databases of a selector that may not use them all.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Databases(BTreeSet<usize>);

impl Databases {
    /// What follows `db=`.
    pub fn parse(list: &[u8]) -> Result<Self, Cause> {
        let number = |word: &[u8]| {
            let number: i64 = str::from_utf8(word).ok()?.parse().ok()?;
            Some(i32::try_from(number).ok().and_then(|it| it.try_into().ok()))
        };
        let check = |word| number(word).ok_or(Cause::Syntax)?.ok_or(Cause::DatabaseOutOfRange);
        list.split(|&byte| byte == b',').map(check).collect::<Result<_, _>>().map(Self)
    }

    /// `None` if there are no databases.
    pub fn rule(&self) -> Option<String> {
        let numbers: Vec<_> = self.0.iter().map(usize::to_string).collect();
        (!numbers.is_empty()).then(|| format!("db={}", numbers.join(",")))
    }

    pub fn contains(&self, database: usize) -> bool {
        self.0.contains(&database)
    }

    /// The position of the argument that names a database out of bounds, or 0 if the fault is the
    /// `selected` one's. An argument that is no number is left for the command to refuse.
    pub fn fault(&self, command: &Command, request: &[&[u8]], selected: usize) -> Option<usize> {
        let is_foreign = |at: &usize| {
            let number = parse_i64(request[*at]).and_then(|number| number.try_into().ok());
            number.is_some_and(|number| !self.contains(number))
        };
        let on_data = Categories::KEYSPACE | Categories::READ | Categories::WRITE;
        let uses_selected =
            command.categories.intersects(on_data) || !command.key_specs().is_empty();
        let named = match command.name {
            "select" | "swapdb" => return (1..request.len()).find(is_foreign),
            "flushall" => return Some(0),
            "move" => Some(2).filter(is_foreign),
            "copy" => (4..request.len())
                .filter(|at| request[at - 1].eq_ignore_ascii_case(b"db"))
                .find(is_foreign),
            _ => None,
        };
        named.or((uses_selected && !self.contains(selected)).then_some(0))
    }
}
