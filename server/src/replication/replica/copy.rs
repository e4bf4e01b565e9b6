//! A full copy of the primary's data.
//!
//! It goes to the disk and is checked before the old keys are dropped, so a transfer that breaks
//! loses nothing. Clients get `LOADING` from then until it is whole.

use std::fs::File;
use std::io::{Seek, Write};
use std::time::Duration;

use ebbcache_engine::keyspace::Position;
use ebbcache_engine::snapshot::{LoadError, LoadOptions, Source};
use ebbcache_protocol::number::parse_i64;

use super::apply::Applier;
use super::following::Link;
use super::memo::describe;
use super::wire::{Fault, Wire, printable, until_dismissed};
use crate::journal::writing::note_superseded;
use crate::replication::lineage::Id;
use crate::scripting::adopt_library;
use crate::server::Server;
use crate::snapshots::{marks, nameless_file};

const MARK_BYTES: usize = 40;
const KEEP_ALIVE_PERIOD: Duration = Duration::from_secs(1);

/// Afterwards the server stands at `offset` of the history `id`.
pub async fn take(
    server: &'static Server,
    wire: &mut Wire,
    applier: &mut Applier<'_>,
    term: u64,
    (id, offset): (Id, u64),
) -> Result<(), Fault> {
    let (replication, keyspace) = (&server.replication, &server.engine.keyspace);
    let file = until_dismissed(applier.client(), receive(server, wire, term)).await?;
    let bytes = file.metadata()?.len();
    let file = match keyspace.census().shards.iter().any(|shard| shard.keys() > 0) {
        true => while_alive(wire, move || open(server, &file)?.check().map(|()| file)).await?,
        false => file,
    };
    let source = open(server, &file).map_err(unusable)?;
    let database = marks::stream_database(&source.aux);
    if database.is_some_and(|database| database >= keyspace.database_count()) {
        return Err(Fault::Fatal(
            "the primary has more databases than the databases setting".into(),
        ));
    }
    applier.in_term(|| {
        replication.following.change(|status| status.link = Link::Loading);
        server.snapshots.begin_reload(bytes);
    })?;
    // From here on the role cannot change, so nothing cancels this.
    replication.lineage.forget();
    replication.primary.disconnect_replicas();
    replication.following.own_keys.clear();
    let primary = describe(&replication.following.status().primary);
    note_superseded(server, primary);
    let mut loaded = applier.drop_all();
    if loaded.is_ok() {
        let adopt = move |code: &[u8]| adopt_library(server, code);
        loaded = while_alive(wire, move || server.snapshots.reload(source, adopt)).await;
    }
    match loaded {
        Ok(()) => {
            keyspace.log().restart_at(Position { offset, database });
            replication.lineage.adopt(id);
            replication.following.set_diverged(false);
        }
        // If that fails the server is stopping, and must not save the half that it has.
        Err(_) => applier.drop_all()?,
    }
    server.snapshots.end_reload();
    loaded
}

fn open(server: &Server, file: &File) -> Result<Source, LoadError> {
    let options =
        LoadOptions { threads: server.settings().threads, checksum: true, partial: false };
    let mut file = file.try_clone()?;
    file.rewind()?;
    Source::open(file, options)
}

/// A damaged file may be sound the next time. One that this server cannot hold will not be.
fn unusable(error: LoadError) -> Fault {
    let cause =
        format!("cannot load the primary's data: {}", printable(error.to_string().as_bytes()));
    if error.is_damage() { Fault::Broken(cause) } else { Fault::Fatal(cause) }
}

/// Runs `work` on another thread, and meanwhile tells the primary that this side lives.
async fn while_alive<T: Send + 'static>(
    wire: &mut Wire,
    work: impl FnOnce() -> Result<T, LoadError> + Send + 'static,
) -> Result<T, Fault> {
    let mut work = tokio::task::spawn_blocking(work);
    loop {
        match tokio::time::timeout(KEEP_ALIVE_PERIOD, &mut work).await {
            Ok(outcome) => {
                wire.listen_again();
                return outcome.expect("a panic ends the process").map_err(unusable);
            }
            // A link that has broken is found out afterwards, and the copy is good all the same.
            Err(_) => _ = wire.send_raw(b"\n").await,
        }
    }
}

/// The file comes after its length, or between two copies of a random mark.
async fn receive(server: &Server, wire: &mut Wire, term: u64) -> Result<File, Fault> {
    let show = |bytes, total| {
        let following = &server.replication.following;
        if let Some(_term) = following.hold_term_if(term) {
            following.note(|status| status.link = Link::Receiving { bytes, total });
        }
    };
    show(0, None);
    let header = wire.read_line().await?;
    let mark = header.strip_prefix(b"$EOF:").filter(|mark| mark.len() == MARK_BYTES);
    let total = header.strip_prefix(b"$").and_then(parse_i64).and_then(|it| u64::try_from(it).ok());
    if mark.is_none() && total.is_none() {
        return Err(Fault::Broken(format!("the primary sent {} for a file", printable(&header))));
    }
    let no_room = |error| Fault::Broken(format!("cannot store the primary's data: {error}"));
    let (mut file, mut bytes) =
        (nameless_file(server.snapshots.folder.path()).map_err(no_room)?, 0);
    loop {
        let len = wire.unread.len();
        let end = match mark {
            Some(mark) => memchr::memmem::find(&wire.unread, mark),
            None => total.and_then(|it| usize::try_from(it - bytes).ok()).filter(|&it| it <= len),
        };
        let mark_len = mark.map_or(0, <[u8]>::len);
        // The last bytes may be the start of the mark.
        let taken = end.unwrap_or(len.saturating_sub(mark_len));
        file.write_all(&wire.unread[..taken]).map_err(no_room)?;
        wire.unread.drain(..end.map_or(taken, |end| end + mark_len));
        bytes += taken as u64;
        show(bytes, total);
        if end.is_some() {
            return Ok(file);
        }
        wire.read().await?;
    }
}
