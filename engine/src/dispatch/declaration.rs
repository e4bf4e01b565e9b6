//! A command, declared once. Routing, arity errors, `COMMAND`, statistics and the manual's command
//! table all come from this.

use bitflags::bitflags;
use ebbcache_protocol::Reply;

use super::{Access, Args, Categories, Context, KeySpec, Keys};
use crate::error::Result;

/// Writes the reply, or fails having changed nothing; what it wrote before failing is dropped.
pub type Handler = fn(&mut Context, Args, &mut Reply) -> Result;

/// What one request does to its key, where that depends on its options.
pub type AccessOf = fn(&[&[u8]]) -> Access;

/// The number of words in a request, the name included.
#[derive(Clone, Copy)]
pub enum Arity {
    Exactly(usize),
    AtLeast(usize),
}

impl Arity {
    #[inline]
    pub fn allows(self, words: usize) -> bool {
        match self {
            Self::Exactly(count) => words == count,
            Self::AtLeast(count) => words >= count,
        }
    }
}

bitflags! {
    /// The low 17 are Redis's command flags, by its names.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct Flags: u32 {
        const WRITE = 1;
        const READONLY = 1 << 1;
        /// May use more memory, so room is made first.
        const DENYOOM = 1 << 2;
        const ADMIN = 1 << 3;
        const PUBSUB = 1 << 4;
        const NOSCRIPT = 1 << 5;
        const BLOCKING = 1 << 6;
        const LOADING = 1 << 7;
        const STALE = 1 << 8;
        const SKIP_MONITOR = 1 << 9;
        const SKIP_SLOWLOG = 1 << 10;
        const FAST = 1 << 11;
        const NO_AUTH = 1 << 12;
        const NO_MANDATORY_KEYS = 1 << 13;
        const NO_MULTI = 1 << 14;
        const ALLOW_BUSY = 1 << 15;
        const NO_ASYNC_LOADING = 1 << 16;

        /// Runs at once inside `MULTI`, and is not queued.
        const UNQUEUED = 1 << 17;
        /// Runs other commands, which may write and grow.
        const RUNS_SCRIPT = 1 << 18;
        /// In the ACL category `@dangerous`, as all `ADMIN` commands are.
        const DANGEROUS = 1 << 19;
        /// Its second argument names a member of the key's value, which is worth prefetching.
        const NAMES_MEMBER = 1 << 20;
        /// As `NAMES_MEMBER`, for its last argument.
        const ENDS_WITH_MEMBER = 1 << 21;
        /// Names no member, but the ends of its key's value are worth prefetching.
        const VISITS_ENDS = 1 << 22;
        /// Allowed to a RESP2 client that has subscriptions.
        const WHILE_SUBSCRIBED = 1 << 23;
        /// Not a write, yet treated as one by a pause and by a read-only script.
        const SIDE_EFFECTS = 1 << 24;
        /// The log of effects gets what it stored, deleted or timed, and not its request.
        const RECORDS_RESULTS = 1 << 31;
    }
}

impl Flags {
    pub const OF_REDIS: Self = Self::from_bits_retain(0x1_FFFF);
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Group {
    String,
    Bitmap,
    HyperLogLog,
    Hash,
    List,
    Set,
    SortedSet,
    Geo,
    Stream,
    Generic,
    Transactions,
    Scripting,
    PubSub,
    Connection,
    Server,
    Cluster,
}

/// The locks that a command takes before it starts.
#[derive(Clone, Copy)]
pub enum Locking {
    /// The shards of its keys.
    Keys,
    /// Every shard.
    All,
    /// Every lock there is, so that nothing which could write is running.
    Barrier,
    /// The shards of its keys, and the wide token if the function says that the request may
    /// reach other keys too.
    Discovering(fn(&Context, &[&[u8]]) -> bool),
    /// Those of the queued commands and the watched keys.
    Transaction,
}

/// The commands of one group, as a module lists them.
#[derive(Clone, Copy)]
pub struct Family {
    pub group: Group,
    pub commands: &'static [Command],
}

#[derive(Clone, Copy)]
pub struct Command {
    /// In lower case; `parent|child` for a subcommand.
    pub name: &'static str,
    /// `None` for a name that only has subcommands.
    pub handler: Option<Handler>,
    pub arity: Arity,
    pub flags: Flags,
    pub locking: Locking,
    key_specs: [KeySpec; 3],
    key_spec_count: usize,
    pub access_of: Option<AccessOf>,
    pub(super) own_categories: Option<Categories>,
    /// The arguments after the name: `key [NX | XX] [EX seconds] field [field ...]`.
    pub syntax: &'static str,
    pub summary: &'static str,
    /// The rest is filled in by the registry.
    pub group: Group,
    pub id: usize,
    pub categories: Categories,
    pub(super) name_words: usize,
}

impl Command {
    /// A command that neither reads nor writes keys.
    pub const fn new(name: &'static str, handler: Handler) -> Self {
        Self { handler: Some(handler), ..Self::parent(name).arity(Arity::Exactly(1)) }
    }

    pub const fn read(name: &'static str, handler: Handler) -> Self {
        Self::new(name, handler).flags(Flags::READONLY)
    }

    /// A write that works when memory is full.
    pub const fn write(name: &'static str, handler: Handler) -> Self {
        Self::new(name, handler).flags(Flags::WRITE)
    }

    /// A write that may use more memory. Room is made for its arguments; if it can add much more
    /// than those, its handler calls `Context::reserve`.
    pub const fn grow(name: &'static str, handler: Handler) -> Self {
        Self::write(name, handler).flags(Flags::DENYOOM)
    }

    /// A name that only has subcommands. Its `HELP` is made from their declarations.
    pub const fn parent(name: &'static str) -> Self {
        Self {
            name,
            handler: None,
            arity: Arity::AtLeast(2),
            flags: Flags::empty(),
            locking: Locking::Keys,
            key_specs: [KeySpec { keys: Keys::FIRST, access: Access::empty() }; 3],
            key_spec_count: 0,
            access_of: None,
            own_categories: None,
            syntax: "",
            summary: "",
            group: Group::Server,
            id: 0,
            categories: Categories::empty(),
            name_words: 1,
        }
    }

    pub const fn arity(mut self, arity: Arity) -> Self {
        self.arity = arity;
        self
    }

    /// Adds flags.
    pub const fn flags(mut self, flags: Flags) -> Self {
        self.flags = self.flags.union(flags);
        self
    }

    pub const fn fast(self) -> Self {
        self.flags(Flags::FAST)
    }

    /// For a write whose request would do something else at another time or on another server,
    /// or that Redis or Valkey lacks.
    pub const fn by_results(self) -> Self {
        self.flags(Flags::RECORDS_RESULTS)
    }

    /// Adds keys; a command has at most three such runs.
    pub const fn keys(mut self, keys: Keys, access: Access) -> Self {
        self.key_specs[self.key_spec_count] = KeySpec { keys, access };
        self.key_spec_count += 1;
        self
    }

    /// Its first argument is a key.
    pub const fn key(self, access: Access) -> Self {
        self.keys(Keys::FIRST, access)
    }

    /// Its first argument is a key, to which a request does at most `widest`.
    pub const fn key_by_options(mut self, widest: Access, access_of: AccessOf) -> Self {
        self.access_of = Some(access_of);
        self.key(widest.union(Access::VARIABLE_FLAGS))
    }

    /// Puts it in these ACL categories instead of its group's. Those of its flags still apply.
    pub const fn in_categories(mut self, categories: Categories) -> Self {
        self.own_categories = Some(categories);
        self
    }

    pub const fn locking(mut self, locking: Locking) -> Self {
        self.locking = locking;
        self
    }

    pub const fn doc(mut self, syntax: &'static str, summary: &'static str) -> Self {
        (self.syntax, self.summary) = (syntax, summary);
        self
    }

    #[inline]
    pub fn is(&self, any_of: Flags) -> bool {
        self.flags.intersects(any_of)
    }

    #[inline]
    pub fn key_specs(&self) -> &[KeySpec] {
        &self.key_specs[..self.key_spec_count]
    }

    /// Calls `visit` with each key of `request`, and what the command does to it.
    #[inline]
    pub fn for_each_key<'a>(&self, request: &[&'a [u8]], mut visit: impl FnMut(&'a [u8], Access)) {
        for spec in self.key_specs() {
            spec.keys.positions(request).for_each(|at| visit(request[at], spec.access));
        }
    }

    /// Whether it might give a list to a key that a `BLMOVE` waits on.
    #[inline]
    pub(super) fn may_push_to_lists(&self) -> bool {
        match self.group {
            Group::List | Group::Generic | Group::Server => self.is(Flags::WRITE),
            Group::Transactions | Group::Scripting => true,
            _ => false,
        }
    }
}
