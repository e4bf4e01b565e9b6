//! A command's ACL categories, which follow from its group and its flags.

use bitflags::bitflags;

use super::{Command, Flags, Group};

bitflags! {
    /// By Redis's names, in its order.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct Categories: u32 {
        const KEYSPACE = 1;
        const READ = 1 << 1;
        const WRITE = 1 << 2;
        const SET = 1 << 3;
        const SORTEDSET = 1 << 4;
        const LIST = 1 << 5;
        const HASH = 1 << 6;
        const STRING = 1 << 7;
        const BITMAP = 1 << 8;
        const HYPERLOGLOG = 1 << 9;
        const GEO = 1 << 10;
        const STREAM = 1 << 11;
        const PUBSUB = 1 << 12;
        const ADMIN = 1 << 13;
        const FAST = 1 << 14;
        const SLOW = 1 << 15;
        const BLOCKING = 1 << 16;
        const DANGEROUS = 1 << 17;
        const CONNECTION = 1 << 18;
        const TRANSACTION = 1 << 19;
        const SCRIPTING = 1 << 20;
    }
}

impl Command {
    pub(super) fn derive_categories(&self) -> Categories {
        let mut all = self.own_categories.unwrap_or_else(|| self.categories_of_group());
        let from_flags = [
            (Categories::WRITE, self.is(Flags::WRITE)),
            (Categories::READ, self.is(Flags::READONLY) && self.group != Group::Scripting),
            (Categories::ADMIN, self.is(Flags::ADMIN)),
            (Categories::DANGEROUS, self.is(Flags::ADMIN | Flags::DANGEROUS)),
            (Categories::PUBSUB, self.is(Flags::PUBSUB)),
            (Categories::BLOCKING, self.is(Flags::BLOCKING)),
            (Categories::FAST, self.is(Flags::FAST)),
            (Categories::SLOW, !self.is(Flags::FAST)),
        ];
        all.extend(from_flags.into_iter().filter_map(|(category, has)| has.then_some(category)));
        all
    }

    fn categories_of_group(&self) -> Categories {
        let on_databases = self.is(Flags::READONLY | Flags::WRITE) && self.key_specs().is_empty();
        match self.group {
            _ if self.handler.is_none() => Categories::empty(),
            Group::String => Categories::STRING,
            Group::Bitmap => Categories::BITMAP,
            Group::HyperLogLog => Categories::HYPERLOGLOG,
            Group::Hash => Categories::HASH,
            Group::List => Categories::LIST,
            Group::Set => Categories::SET,
            Group::SortedSet => Categories::SORTEDSET,
            Group::Geo => Categories::GEO,
            Group::Stream => Categories::STREAM,
            Group::Generic => Categories::KEYSPACE,
            Group::Transactions => Categories::TRANSACTION,
            Group::Scripting => Categories::SCRIPTING,
            Group::Connection => Categories::CONNECTION,
            Group::Server if on_databases => Categories::KEYSPACE,
            Group::Server | Group::PubSub | Group::Cluster => Categories::empty(),
        }
    }
}
