//! What is known of a script or a function before it runs: what it declares, and what is proved.

use ebbcache_engine::dispatch::{Context, Effect};
use ebbcache_engine::error::{CommandError, Result};

bitflags::bitflags! {
    /// Declared in a script's `#!lua` line, or when a function is registered.
    #[derive(Clone, Copy, Debug, Default)]
    pub struct Flags: u8 {
        const NO_WRITES = 1;
        const ALLOW_OOM = 1 << 1;
        /// This holds as it is, with no replica.
        const ALLOW_STALE = 1 << 2;
        const NO_CLUSTER = 1 << 3;
        const ALLOW_CROSS_SLOT_KEYS = 1 << 4;
    }

    /// What the proof could not rule out.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct Risks: u8 {
        /// It may touch a key that it was not given, so it needs the wide token.
        const OTHER_KEYS = 1;
        /// It may change its list of keys or of arguments, or keep one.
        const CHANGES_LISTS = 1 << 1;
        /// It may change its library's variables, so every call must find the same ones.
        const KEEPS_STATE = 1 << 2;
    }
}

const NAMES: [(&str, Flags); 5] = [
    ("no-writes", Flags::NO_WRITES),
    ("allow-oom", Flags::ALLOW_OOM),
    ("allow-stale", Flags::ALLOW_STALE),
    ("no-cluster", Flags::NO_CLUSTER),
    ("allow-cross-slot-keys", Flags::ALLOW_CROSS_SLOT_KEYS),
];

impl Flags {
    pub fn named(name: &[u8]) -> Option<Self> {
        NAMES.iter().find(|(known, _)| known.as_bytes() == name).map(|&(_, flag)| flag)
    }

    pub fn names(self) -> impl Iterator<Item = &'static str> {
        NAMES.into_iter().filter(move |&(_, flag)| self.contains(flag)).map(|(name, _)| name)
    }
}

#[derive(Clone, Copy)]
pub struct Facts {
    /// `None` for a script with no `#!lua` line.
    pub flags: Option<Flags>,
    pub risks: Risks,
}

impl Facts {
    pub const UNKNOWN: Self = Self { flags: None, risks: Risks::all() };

    #[inline]
    pub fn needs_token(self) -> bool {
        self.risks.contains(Risks::OTHER_KEYS)
    }

    pub fn allows_stale(self) -> bool {
        self.flags.is_some_and(|flags| flags.contains(Flags::ALLOW_STALE))
    }

    pub fn effect(self) -> Effect {
        match self.flags {
            Some(flags) if flags.contains(Flags::NO_WRITES) => Effect::None,
            Some(_) => Effect::Writes,
            None => Effect::MayWrite,
        }
    }

    /// Puts the flags into effect. Says whether the run is read-only, or refuses it.
    #[inline]
    pub fn apply(self, cx: &mut Context, read_only: bool) -> Result<bool> {
        let flags = self.flags;
        cx.keep_script_to_one_slot(
            flags.is_some_and(|it| !it.contains(Flags::ALLOW_CROSS_SLOT_KEYS)),
        );
        let Some(flags) = flags else { return Ok(read_only) };
        let no_writes = flags.contains(Flags::NO_WRITES);
        if flags.contains(Flags::NO_CLUSTER) && cx.keyspace().is_clustered() {
            return Err(CommandError::new(
                "ERR Can not run script on cluster, 'no-cluster' flag is set.",
            ));
        }
        if read_only && !no_writes {
            return Err(CommandError::new(
                "ERR Can not execute a script with write flag using *_ro command.",
            ));
        }
        if flags.contains(Flags::ALLOW_OOM) {
            cx.allow_writes_without_room();
        } else if cx.script_lacks_room() && !no_writes {
            return Err(CommandError::OUT_OF_MEMORY);
        }
        Ok(no_writes)
    }
}
