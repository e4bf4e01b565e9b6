//! The settings of the append-only file.

use std::path::PathBuf;

use ebbcache_engine::setting::{INT, LONG, OneOf, YesNo, at_start, decimal, live, size};
use ebbcache_engine::settings;

use crate::snapshots::settings::FileName;

settings! {
    #[derive(Clone, Debug, PartialEq)]
    pub struct JournalSettings {
        /// Writes every change to the append-only file, which the next start loads.
        pub is_on: bool = false => live("appendonly", YesNo);
        /// When the append-only file is synced: each second, before each reply, or by the system.
        pub fsync: Fsync = Fsync::EachSecond => live("appendfsync", OneOf(&Fsync::NAMES));
        /// The folder, in `dir`, that holds the parts of the append-only file.
        pub folder_name: PathBuf = "appendonlydir".into()
            => at_start("appenddirname", FileName("appenddirname"));
        /// What the names of those parts begin with.
        pub file_name: PathBuf = "appendonly.aof".into()
            => at_start("appendfilename", FileName("appendfilename"));
        /// The growth since the last rewrite at which the next begins; 0 for never.
        pub rewrite_percentage: u64 = 100
            => live("auto-aof-rewrite-percentage", decimal(0..=INT));
        /// A smaller append-only file is not rewritten by itself.
        pub rewrite_bytes_min: usize = 64 << 20 => live("auto-aof-rewrite-min-size", size(0..=LONG));
        /// Cuts off a command that a crash has left unfinished, instead of stopping start-up.
        pub cuts_torn_tail: bool = true => live("aof-load-truncated", YesNo);
        /// Damage within so many bytes of the append-only file's end is cut off at start-up.
        pub damaged_tail_bytes_max: usize = 0
            => live("aof-load-corrupt-tail-max-size", size(0..=LONG));
        /// Notes the time in the append-only file, in each second that has a change.
        pub has_timestamps: bool = false => live("aof-timestamp-enabled", YesNo);
        /// A rewrite stores the keys as a snapshot, or else as commands.
        pub has_rdb_base: bool = true => live("aof-use-rdb-preamble", YesNo);
        /// A rewrite sets the disk to work as it goes, and not only at its end.
        pub writes_base_back: bool = true => live("aof-rewrite-incremental-fsync", YesNo);
        /// Acts as under `appendfsync no` while a rewrite or a snapshot is being written.
        pub spares_disk_on_rewrite: bool = false => live("no-appendfsync-on-rewrite", YesNo);
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fsync {
    EachSecond,
    Always,
    Never,
}

impl Fsync {
    const NAMES: [(&str, Self); 3] =
        [("everysec", Self::EachSecond), ("always", Self::Always), ("no", Self::Never)];
}
