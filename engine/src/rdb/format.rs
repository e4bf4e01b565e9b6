//! The format's numbers: versions, opcodes, value types and the checksum.

use crc_fast::{CrcAlgorithm, Digest};

use super::error::{Cause, Result};

/// That of Redis 8.10.
const REDIS_VERSION_MAX: u16 = 15;

/// The versions that can be written. A file or payload gets the lowest that holds its contents,
/// since a server refuses any version above its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Version {
    /// For Redis from 5.0 and every Valkey. Fields lose their deadlines.
    Common = 9,
    /// For Redis from 7.0 and every Valkey, with function libraries.
    Redis70 = 10,
    /// For Redis from 7.2 and every Valkey, with the time when a consumer was last active.
    Redis72 = 11,
    /// For Redis from 7.4, with the deadlines of fields.
    Redis = 12,
    /// With the producers of streams.
    Redis86 = 13,
    /// With the entries that `XNACK` has released.
    Redis88 = 14,
    /// For Valkey from 9.0, with the deadlines of fields.
    Valkey = 80,
}

/// The two give different meanings to the codes that each added after version 11.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    Redis,
    Valkey,
}

impl Dialect {
    pub fn of(version: u16) -> Result<Self> {
        match version {
            ..=REDIS_VERSION_MAX => Ok(Self::Redis),
            _ if version == Version::Valkey as u16 => Ok(Self::Valkey),
            _ => Err(Cause::Version(version)),
        }
    }
}

pub mod opcode {
    /// In Redis only.
    pub const HASH_TEMPLATE: u8 = 242;
    /// A module's data about the next key in Redis, and a slot migration in Valkey.
    pub const KEY_METADATA_OR_IMPORT: u8 = 243;
    pub const SLOT_SIZES: u8 = 244;
    pub const FUNCTIONS: u8 = 245;
    pub const MODULE_AUX: u8 = 247;
    pub const IDLE: u8 = 248;
    pub const FREQUENCY: u8 = 249;
    pub const AUX: u8 = 250;
    pub const SIZES: u8 = 251;
    pub const DEADLINE_MS: u8 = 252;
    pub const DEADLINE_SECONDS: u8 = 253;
    pub const SELECT: u8 = 254;
    pub const END: u8 = 255;
}

/// The first byte of a length, or of a string that has no plain length.
pub mod prefix {
    pub const BITS_14: u8 = 0x40;
    pub const BITS_32: u8 = 0x80;
    pub const BITS_64: u8 = 0x81;
    pub const INT_8: u8 = 0xC0;
    pub const INT_16: u8 = 0xC1;
    pub const INT_32: u8 = 0xC2;
    pub const LZF: u8 = 0xC3;
}

/// The types that are written as well as read.
pub mod code {
    pub const STRING: u8 = 0;
    pub const LIST: u8 = 1;
    pub const SET: u8 = 2;
    pub const HASH: u8 = 4;
    pub const SORTED_SET: u8 = 5;
    pub const STREAM_1: u8 = 15;
    pub const STREAM_2: u8 = 19;
    pub const STREAM_3: u8 = 21;
    pub const VALKEY_TIMED_HASH: u8 = 22;
    pub const REDIS_TIMED_HASH: u8 = 24;
    pub const STREAM_4: u8 = 26;
    pub const STREAM_5: u8 = 27;
    pub const STREAMS: [u8; 5] = [STREAM_1, STREAM_2, STREAM_3, STREAM_4, STREAM_5];
}

/// How the elements of a collection are stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Container {
    /// A count, and then each as a string.
    Plain,
    /// All in one string, as are the rest.
    Ziplist,
    Listpack,
    Intset,
    Zipmap,
}

/// Where the fields of a hash have their deadlines.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Deadlines {
    None,
    /// Before each field, or third in a listpack's rows; zero for none.
    Absolute,
    /// The earliest comes first. Plain fields then count from it, with one added.
    AfterEarliest,
    /// Eight bytes after each value; -1 for none.
    Trailing,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Layout {
    String,
    List(Container),
    /// A count of ziplists.
    Quicklist,
    /// A count of nodes, each a listpack or one element.
    Quicklist2,
    Set(Container),
    /// Plain scores are eight bytes.
    SortedSet(Container),
    SortedSetWithTextScores,
    Hash(Container, Deadlines),
    /// A hash's names, and then its values in a listpack after a template's ID, or as strings.
    /// Payloads have this form.
    HashWithTemplate(Container),
    /// A template's ID and a hash's values, in a listpack or as strings. Files have this form.
    HashByTemplate(Container),
    /// With its revision, from 1.
    Stream(u8),
    Module,
    Array,
}

impl Layout {
    #[inline]
    pub fn of(code: u8, dialect: Dialect) -> Result<Self> {
        use Container::{Intset, Listpack, Plain, Ziplist, Zipmap};
        Ok(match (code, dialect) {
            (code::STRING, _) => Self::String,
            (code::LIST, _) => Self::List(Plain),
            (code::SET, _) => Self::Set(Plain),
            (3, _) => Self::SortedSetWithTextScores,
            (code::HASH, _) => Self::Hash(Plain, Deadlines::None),
            (code::SORTED_SET, _) => Self::SortedSet(Plain),
            (7, _) => Self::Module,
            (9, _) => Self::Hash(Zipmap, Deadlines::None),
            (10, _) => Self::List(Ziplist),
            (11, _) => Self::Set(Intset),
            (12, _) => Self::SortedSet(Ziplist),
            (13, _) => Self::Hash(Ziplist, Deadlines::None),
            (14, _) => Self::Quicklist,
            (code::STREAM_1, _) => Self::Stream(1),
            (16, _) => Self::Hash(Listpack, Deadlines::None),
            (17, _) => Self::SortedSet(Listpack),
            (18, _) => Self::Quicklist2,
            (code::STREAM_2, _) => Self::Stream(2),
            (20, _) => Self::Set(Listpack),
            (code::STREAM_3, _) => Self::Stream(3),
            (code::VALKEY_TIMED_HASH, Dialect::Valkey) => Self::Hash(Plain, Deadlines::Trailing),
            (22, Dialect::Redis) => Self::Hash(Plain, Deadlines::Absolute),
            (23, Dialect::Redis) => Self::Hash(Listpack, Deadlines::Absolute),
            (code::REDIS_TIMED_HASH, Dialect::Redis) => Self::Hash(Plain, Deadlines::AfterEarliest),
            (25, Dialect::Redis) => Self::Hash(Listpack, Deadlines::AfterEarliest),
            (code::STREAM_4, Dialect::Redis) => Self::Stream(4),
            (code::STREAM_5, Dialect::Redis) => Self::Stream(5),
            (28, Dialect::Redis) => Self::Array,
            (29, Dialect::Redis) => Self::HashWithTemplate(Listpack),
            (30, Dialect::Redis) => Self::HashByTemplate(Listpack),
            (31, Dialect::Redis) => Self::HashWithTemplate(Plain),
            (32, Dialect::Redis) => Self::HashByTemplate(Plain),
            _ => return Err(Cause::UnknownType(code)),
        })
    }

    /// What to call it, if ebbcache cannot load it.
    #[inline]
    pub fn unsupported(self) -> Option<&'static str> {
        match self {
            Self::Module => Some("a module's type"),
            Self::Array => Some("an array"),
            _ => None,
        }
    }
}

/// CRC-64 with the Jones polynomial, of the bytes added so far.
#[derive(Clone, Copy)]
pub struct Checksum(Digest);

impl Default for Checksum {
    fn default() -> Self {
        Self(Digest::new(CrcAlgorithm::Crc64Redis))
    }
}

impl Checksum {
    pub fn of(bytes: &[u8]) -> u64 {
        crc_fast::checksum(CrcAlgorithm::Crc64Redis, bytes)
    }

    /// A stored zero, which `rdbchecksum no` writes, stands for any value.
    pub(super) fn admits(stored: [u8; 8], computed: u64) -> bool {
        [0, computed].contains(&u64::from_le_bytes(stored))
    }

    pub fn add(&mut self, bytes: &[u8]) {
        self.0.update(bytes);
    }

    /// Adds the bytes that `later` has seen.
    pub fn append(&mut self, later: &Self) {
        self.0.combine(&later.0);
    }

    pub fn value(&self) -> u64 {
        self.0.finalize()
    }
}
