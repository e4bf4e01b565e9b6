//! Keeps a snapshot from serving in another place of a cluster than the one that it was taken in.
//!
//! Once a node has run in another place, its old slots may have been written elsewhere. So such a
//! file is not just passed over but moved away, or a return to the old list would bring it back.

use std::fs::File;
use std::io;

use ebbcache_engine::error::{CommandError, Result};
use ebbcache_engine::snapshot::{Aux, LoadOptions, Source};

use super::Snapshots;
use super::{LOADING, marks};

impl Snapshots {
    /// Tells one node under one list from every other. `None` outside a cluster.
    pub(super) fn placement(&self) -> Option<String> {
        let layout = self.engine.keyspace.layout()?;
        let list: Vec<_> = layout.nodes().iter().map(ToString::to_string).collect();
        Some(format!("{} {}", layout.own_node(), sha1_smol::Sha1::from(list.join(" ")).digest()))
    }

    fn is_from_here(&self, aux: &Aux) -> bool {
        marks::placement(aux) == self.placement().as_deref().map(str::as_bytes)
    }

    /// Where a file was written, unless that was in this place.
    pub fn foreign_origin(&self, aux: &Aux) -> Option<&'static str> {
        (!self.is_from_here(aux)).then(|| {
            match (marks::placement(aux), self.engine.keyspace.is_clustered()) {
                (None, _) => "without cluster-nodes",
                (Some(_), false) => "in cluster mode",
                (Some(_), true) => "under another list, or by another node",
            }
        })
    }

    /// At start-up, says whether the file was taken in this place, and moves it away if not.
    pub(super) fn keep_if_from_here(&self, aux: &Aux) -> io::Result<bool> {
        let Some(origin) = self.foreign_origin(aux) else { return Ok(true) };
        let folder = &self.folder;
        let fate = match folder.claim() {
            Ok(()) => format!("it is kept as {}", folder.keep_unloaded()?.display()),
            Err(error) => format!("it cannot be moved away: {error}"),
        };
        tracing::warn!("starting empty: {} was saved {origin}; {fate}", folder.file.display());
        Ok(false)
    }

    /// With every shard held, before the layout changes: leaves no snapshot of the old one.
    pub fn outdate(&self) -> Result {
        if self.is_loading() {
            return Err(LOADING);
        }
        self.cancel_job("the node list changed", |_| true);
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
