//! Keeps a snapshot from serving on another node than the one that took it, or after that node has
//! given up slots.
//!
//! Such a file is not just passed over but moved away, or a later start could bring its keys back.

use std::fs::File;
use std::io;

use ebbcache_engine::error::{CommandError, Result};
use ebbcache_engine::slots::{Holdings, SlotSet};
use ebbcache_engine::snapshot::{Aux, LoadOptions, Source};

use super::Snapshots;
use super::{Purpose, marks};

fn holdings(aux: &Aux) -> Option<Holdings> {
    let (_, text) = aux.iter().find(|(name, _)| name == Holdings::AUX_NAME)?;
    Holdings::parse(str::from_utf8(text).ok()?)
}

impl Snapshots {
    /// The node, and a digest of its list. `None` outside a cluster.
    pub(super) fn placement(&self) -> Option<String> {
        let cluster = &self.settings.get().cluster;
        let list: Vec<_> = cluster.list.nodes().map(|node| node.address()).collect();
        let digest = sha1_smol::Sha1::from(list.join(" ")).digest();
        Some(format!("{} {digest}", cluster.own.as_ref()?.address()))
    }

    /// A file that says which slots it has is good under any list.
    fn is_from_here(&self, aux: &Aux) -> bool {
        let (saved, here) = (marks::placement(aux), self.placement());
        let words = if holdings(aux).is_some() { 1 } else { usize::MAX };
        let telling = |mark| <[u8]>::split(mark, |&it| it == b' ').take(words).collect::<Vec<_>>();
        saved.map(telling) == here.as_deref().map(str::as_bytes).map(telling)
    }

    /// Comes before a file is loaded into an empty keyspace. One that does not say which slots it
    /// has is either from before nodes saved that, or from a primary that is in no cluster.
    pub fn adopt_holdings(&self, aux: &Aux) {
        let Some(ownership) = self.engine.keyspace.ownership() else { return };
        let cluster = &self.settings.get().cluster;
        let own = cluster.own.as_ref().filter(|_| self.is_from_here(aux));
        ownership.set_holdings(holdings(aux).unwrap_or_else(|| Holdings {
            held: own.map_or_else(SlotSet::all, |own| cluster.list.slots_of(own)),
            settled: cluster.list.text.clone(),
            ..Holdings::default()
        }));
    }

    /// Where a file was written, unless that was in this place.
    pub fn foreign_origin(&self, aux: &Aux) -> Option<&'static str> {
        (!self.is_from_here(aux)).then(|| {
            match (marks::placement(aux), self.engine.keyspace.is_clustered()) {
                (None, _) => "without cluster-nodes",
                (Some(_), false) => "in cluster mode",
                (Some(_), true) => "by another node, or by an earlier release under another list",
            }
        })
    }

    /// At start-up, says whether the file was taken in this place, and moves it away if not.
    pub(super) fn keep_if_from_here(&self, aux: &Aux) -> io::Result<bool> {
        let Some(origin) = self.foreign_origin(aux) else {
            self.adopt_holdings(aux);
            return Ok(true);
        };
        let folder = &self.folder;
        let fate = match folder.claim() {
            Ok(()) => format!("it is kept as {}", folder.keep_unloaded()?.display()),
            Err(error) => format!("it cannot be moved away: {error}"),
        };
        tracing::warn!("starting empty: {} was saved {origin}; {fate}", folder.file.display());
        Ok(false)
    }

    /// With every shard held, before slots are given up: leaves no snapshot that has them.
    pub fn outdate(&self) -> Result {
        if self.is_loading() {
            return Ok(());
        }
        self.cancel_job("slots have moved", |purpose| *purpose == Purpose::Save);
        let folder = &self.folder;
        if !folder.has_file_of_its_own() && !self.has_file_from_here() {
            return Ok(());
        }
        folder.claim().and_then(|()| folder.set_aside()).map_err(|error| {
            let file = folder.file.display();
            CommandError::text(format!("ERR {file} would be stale; remove it first: {error}"))
        })
    }

    /// A server that never saves may have loaded a file without claiming its folder.
    fn has_file_from_here(&self) -> bool {
        let file = File::open(&self.folder.file).ok();
        let source = file.and_then(|file| Source::open(file, LoadOptions::HEAD).ok());
        source.is_some_and(|source| self.is_from_here(&source.aux))
    }
}
