//! What a snapshot says about the server that took it, in the file's auxiliary fields.

use std::time::{Duration, SystemTime};

use ebbcache_engine::keyspace::Position;
use ebbcache_engine::snapshot::Aux;

use super::Snapshots;
use crate::replication::lineage::Id;
use crate::{REDIS_VERSION, VERSION};

/// On a clean stop's snapshot. Its value names the one server that may load it, or is empty.
const LOAD_ONCE: &str = "ebbcache-load-once";
/// On a cluster node's snapshot: which node it was, under which list.
const PLACEMENT: &str = "ebbcache-cluster";

/// On a snapshot that was taken while the append-only file was on: a `LogPlace`.
const LOG: &str = "ebbcache-log";

/// Redis's names for the place in a history of changes that a snapshot stands for.
const HISTORY: [&str; 3] = ["repl-id", "repl-offset", "repl-stream-db"];
const CREATED: &str = "ctime";
const OWN_VERSION: &str = "ebbcache-ver";

/// A point in an append-only file.
#[derive(Clone)]
pub struct LogPlace {
    pub id: String,
    pub increment: u64,
    pub bytes: u64,
}

fn field<'a>(aux: &'a Aux, name: &str) -> Option<&'a [u8]> {
    aux.iter().find(|(key, _)| key == name.as_bytes()).map(|(_, value)| &value[..])
}

pub fn load_once_by(aux: &Aux) -> Option<&[u8]> {
    field(aux, LOAD_ONCE)
}

pub fn placement(aux: &Aux) -> Option<&[u8]> {
    field(aux, PLACEMENT)
}

pub fn saved_at(aux: &Aux) -> Option<SystemTime> {
    let seconds = str::from_utf8(field(aux, CREATED)?).ok()?.parse().ok()?;
    SystemTime::UNIX_EPOCH.checked_add(Duration::from_secs(seconds))
}

/// As `saved_at`, in UNIX seconds, or 0.
pub fn second(aux: &Aux) -> u64 {
    let since = saved_at(aux).and_then(|at| at.duration_since(SystemTime::UNIX_EPOCH).ok());
    since.unwrap_or_default().as_secs()
}

pub fn log_place(aux: &Aux) -> Option<LogPlace> {
    let mut words = str::from_utf8(field(aux, LOG)?).ok()?.split(' ');
    let (id, mut number) = (words.next()?.into(), || words.next()?.parse().ok());
    Some(LogPlace { id, increment: number()?, bytes: number()? })
}

pub fn is_from_ebbcache(aux: &Aux) -> bool {
    field(aux, OWN_VERSION).is_some()
}

pub fn position(aux: &Aux) -> Option<(Id, Position)> {
    let [id, offset, database] = HISTORY.map(|name| str::from_utf8(field(aux, name)?).ok());
    let id = id.filter(|id| id.len() == 40 && id.bytes().all(|it| it.is_ascii_hexdigit()))?;
    let offset = offset?.parse::<i64>().ok()?.try_into().ok()?;
    Some((id.into(), Position { offset, database: Some(database?.parse().ok()?) }))
}

/// The database in which the changes after a primary's snapshot begin.
pub fn stream_database(aux: &Aux) -> Option<usize> {
    str::from_utf8(field(aux, HISTORY[2])?).ok()?.parse().ok()
}

impl Snapshots {
    /// The fields of a snapshot that is about to be written.
    pub(super) fn marks(
        &self,
        load_once_by: Option<&str>,
        place: Option<(&Id, Position)>,
        log: Option<&LogPlace>,
    ) -> Aux {
        let mut marks = vec![
            ("redis-ver", REDIS_VERSION.to_owned()),
            (OWN_VERSION, VERSION.to_owned()),
            (CREATED, super::unix_seconds().to_string()),
        ];
        marks.extend(load_once_by.map(|address| (LOAD_ONCE, address.to_owned())));
        marks.extend(self.placement().map(|placement| (PLACEMENT, placement)));
        marks.extend(log.map(|it| (LOG, format!("{} {} {}", it.id, it.increment, it.bytes))));
        if let Some((id, Position { offset, database })) = place {
            let values = [id.clone(), offset.to_string(), database.unwrap_or(0).to_string()];
            marks.extend(HISTORY.into_iter().zip(values));
        }
        marks.into_iter().map(|(name, value)| (name.into(), value.into())).collect()
    }

    /// Where it listens, which tells it from another server in the same folder.
    pub(super) fn address(&self) -> String {
        let settings = self.settings.get().get(&["bind", "port", "tls-port", "unixsocket"]);
        let values = settings.iter().map(|(_, value)| value.escape_ascii().to_string());
        values.collect::<Vec<_>>().join(" ")
    }
}
