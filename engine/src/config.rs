//! The settings that the engine obeys. All may change while it runs.

use bitflags::bitflags;

use crate::setting::{INT, LONG, MIB, Negated, OneOf, YesNo, decimal, live, size};
use crate::settings;

/// The most that `proto-max-bulk-len` allows: a field and its value then fit in 32 bits.
pub(crate) const STRING_BYTES_MAX: usize = 2047 << 20;

const SEPARATORS: [(&str, Option<u8>); 6] = [
    ("auto", None),
    (":", Some(b':')),
    ("/", Some(b'/')),
    (".", Some(b'.')),
    ("_", Some(b'_')),
    ("-", Some(b'-')),
];

settings! {
    #[derive(Clone, Copy, Debug, PartialEq)]
    pub struct Config {
        /// Which keys are evicted when memory is full.
        pub policy: Policy = Policy::NoEviction => live("maxmemory-policy", OneOf(&Policy::NAMES));
        /// Keys sampled for each one evicted.
        pub eviction_samples: usize = 5 => live("maxmemory-samples", decimal(1..=64));
        /// The higher it is, the more hits raise a key's frequency by one.
        pub lfu_log_factor: u32 = 10 => live("lfu-log-factor", decimal(0..=INT));
        /// Idle minutes that lower a key's frequency by one; 0 for never.
        pub lfu_decay_minutes: u32 = 1 => live("lfu-decay-time", decimal(0..=INT));
        /// Expiry cycles a second, brought within 1 to 500.
        pub hz: u32 = 10
            => live("hz", decimal(0..=INT)).then(|it: &mut Self| it.hz = it.hz.clamp(1, 500));
        /// How much of a worker's time expiry may take while it is behind.
        pub expire_effort: u32 = 1 => live("active-expire-effort", decimal(1..=10));
        /// The longest argument or string value.
        pub max_string_bytes: usize = 512 << 20
            => live("proto-max-bulk-len", size(MIB..=STRING_BYTES_MAX as i64));
        /// The size past which a HyperLogLog turns dense.
        pub hll_sparse_max_bytes: usize = 3000 => live("hll-sparse-max-bytes", size(0..=LONG));
        /// Keeps the data set out of transparent huge pages too. Nothing else is put in them.
        pub huge_pages: bool = true => live("disable-thp", Negated);
        /// Keeps a latency histogram for each command.
        pub latency_tracking: bool = true => live("latency-tracking", YesNo);
        /// Samples keys and accesses, for miss reasons, predictions, hot keys and prefixes.
        pub insight: bool = true => live("insight", YesNo);
        pub prefixes: PrefixRule = PrefixRule::default() => PrefixRule::declarations();
        /// Compresses the long strings in a snapshot and in what `DUMP` gives.
        pub rdb_compression: bool = true => live("rdbcompression", YesNo);
        /// Compresses cold strings and hashes in memory. `stress` is for testing the server.
        pub compression: Compression = Compression::On
            => live("value-compression", OneOf(&Compression::NAMES));
        pub packing: Packing = Packing::default() => Packing::declarations();
        /// Bytes; 0 means no limit.
        pub maxmemory: usize = 0;
        /// The keyspace events that reach the host. Empty when nobody could receive them.
        pub events: EventClasses = EventClasses::empty();
        /// Whether hash events also reach the host with the names of the fields that they touched.
        pub field_events: bool = false;
    }
}

impl Config {
    #[inline]
    pub fn announces_fields(&self) -> bool {
        self.field_events && self.events.contains(EventClasses::HASH)
    }

    /// Whether an adaptive policy is at work, which without a limit has nothing to decide.
    #[inline]
    pub fn adapts(&self) -> bool {
        self.policy.ranking() == Some(Ranking::Adaptive) && self.maxmemory > 0
    }
}

settings! {
    /// How keys are grouped: by the families that their names show, unless either field is set.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct PrefixRule {
        /// Groups keys by a prefix that ends with this character, instead of finding families.
        pub separator: Option<u8> = None => live("insight-prefix-separator", OneOf(&SEPARATORS));
        /// Unless 0, groups keys by a prefix with this many separators, instead of finding families.
        pub depth: usize = 0 => live("insight-prefix-depth", decimal(0..=8));
    }
}

impl PrefixRule {
    /// The separator that ends a fixed prefix, and how many of them it takes in at most.
    pub fn fixed(self) -> Option<(u8, usize)> {
        (self != Self::default()).then(|| (self.separator.unwrap_or(b':'), self.depth.max(1)))
    }
}

settings! {
    /// How large a collection may grow while packed inside its key's record, and how a stream is
    /// laid out.
    #[derive(Clone, Copy, Debug, PartialEq)]
    pub struct Packing {
        /// The most fields of a packed hash.
        pub hash_entries: usize = 512
            => live("hash-max-listpack-entries", decimal(0..=LONG))
                .alias("hash-max-ziplist-entries");
        /// The longest field or value of a packed hash.
        pub hash_value_bytes: usize = 64
            => live("hash-max-listpack-value", size(0..=LONG)).alias("hash-max-ziplist-value");
        /// The most elements of a packed list; -1 to -5 stand for 4, 8, 16, 32 and 64 KiB.
        pub list_size: i32 = -2
            => live("list-max-listpack-size", decimal(-INT - 1..=INT))
                .alias("list-max-ziplist-size");
        /// The most members of a packed set of integers.
        pub intset_entries: usize = 512 => live("set-max-intset-entries", decimal(0..=LONG));
        /// The most members of any other packed set.
        pub set_entries: usize = 128 => live("set-max-listpack-entries", decimal(0..=LONG));
        /// The longest member of a packed set, in bytes.
        pub set_value_bytes: usize = 64 => live("set-max-listpack-value", decimal(0..=LONG));
        /// The most members of a packed sorted set.
        pub zset_entries: usize = 128
            => live("zset-max-listpack-entries", decimal(0..=LONG))
                .alias("zset-max-ziplist-entries");
        /// The longest member of a packed sorted set.
        pub zset_value_bytes: usize = 64
            => live("zset-max-listpack-value", size(0..=LONG)).alias("zset-max-ziplist-value");
        /// The most entries in one node of a stream; 0 means no limit.
        pub stream_node_entries: usize = 100 => live("stream-node-max-entries", decimal(0..=LONG));
        /// The most bytes in one node of a stream; 0 means no limit.
        pub stream_node_bytes: usize = 4096 => live("stream-node-max-bytes", size(0..=LONG));
        /// The seconds for which a new stream remembers a producer's message.
        pub stream_idmp_seconds: u32 = 100 => live("stream-idmp-duration", decimal(1..=86_400));
        /// The most messages of one producer that a new stream remembers.
        pub stream_idmp_messages: u32 = 100 => live("stream-idmp-maxsize", decimal(1..=10_000));
    }
}

/// Whether values are compressed in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Compression {
    Off,
    On,
    /// Every string and hash at once, however small or hot, with dictionaries that keep retiring.
    Stress,
}

impl Compression {
    pub const NAMES: [(&str, Self); 3] =
        [("yes", Self::On), ("no", Self::Off), ("stress", Self::Stress)];
}

/// What happens to a write that finds memory full.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Policy {
    NoEviction,
    AllKeys(Ranking),
    /// Only keys with a deadline of their own may go.
    Volatile(Ranking),
}

/// Which of the sampled keys goes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ranking {
    LeastRecentlyUsed,
    LeastFrequentlyUsed,
    LeastRecentlyModified,
    SoonestDeadline,
    Random,
    /// The fewest expected hits per byte.
    Adaptive,
}

impl Policy {
    pub const NAMES: [(&str, Self); 12] = [
        ("volatile-lru", Self::Volatile(Ranking::LeastRecentlyUsed)),
        ("volatile-lfu", Self::Volatile(Ranking::LeastFrequentlyUsed)),
        ("volatile-random", Self::Volatile(Ranking::Random)),
        ("volatile-ttl", Self::Volatile(Ranking::SoonestDeadline)),
        ("volatile-lrm", Self::Volatile(Ranking::LeastRecentlyModified)),
        ("allkeys-lru", Self::AllKeys(Ranking::LeastRecentlyUsed)),
        ("allkeys-lfu", Self::AllKeys(Ranking::LeastFrequentlyUsed)),
        ("allkeys-random", Self::AllKeys(Ranking::Random)),
        ("allkeys-lrm", Self::AllKeys(Ranking::LeastRecentlyModified)),
        ("volatile-adaptive", Self::Volatile(Ranking::Adaptive)),
        ("allkeys-adaptive", Self::AllKeys(Ranking::Adaptive)),
        ("noeviction", Self::NoEviction),
    ];

    pub fn name(self) -> &'static str {
        Self::NAMES.iter().find(|(_, it)| *it == self).expect("a policy is set by its name").0
    }

    pub fn ranking(self) -> Option<Ranking> {
        match self {
            Self::NoEviction => None,
            Self::AllKeys(ranking) | Self::Volatile(ranking) => Some(ranking),
        }
    }
}

bitflags! {
    /// The classes of `notify-keyspace-events`.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct EventClasses: u16 {
        const GENERIC = 1;
        const STRING = 1 << 1;
        const LIST = 1 << 2;
        const SET = 1 << 3;
        const HASH = 1 << 4;
        const SORTED_SET = 1 << 5;
        const EXPIRED = 1 << 6;
        const EVICTED = 1 << 7;
        const MISS = 1 << 8;
        const NEW = 1 << 9;
        const OVERWRITTEN = 1 << 10;
        const TYPE_CHANGED = 1 << 11;
        const STREAM = 1 << 12;
    }
}
