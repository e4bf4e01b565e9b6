//! What a snapshot says about the server that took it, in the file's auxiliary fields.

use ebbcache_engine::snapshot::Aux;

use super::Snapshots;
use crate::{REDIS_VERSION, VERSION};

/// On a clean stop's snapshot. Its value names the one server that may load it, or is empty.
const LOAD_ONCE: &str = "ebbcache-load-once";
/// On a cluster node's snapshot: which node it was, under which list.
const PLACEMENT: &str = "ebbcache-cluster";

fn field<'a>(aux: &'a Aux, name: &str) -> Option<&'a [u8]> {
    aux.iter().find(|(key, _)| key == name.as_bytes()).map(|(_, value)| &value[..])
}

pub fn load_once_by(aux: &Aux) -> Option<&[u8]> {
    field(aux, LOAD_ONCE)
}

pub fn placement(aux: &Aux) -> Option<&[u8]> {
    field(aux, PLACEMENT)
}

impl Snapshots {
    /// The fields of a snapshot that is about to be written.
    pub(super) fn marks(&self, load_once_by: Option<&str>) -> Aux {
        let mut marks = vec![
            ("redis-ver", REDIS_VERSION.to_owned()),
            ("ebbcache-ver", VERSION.to_owned()),
            ("ctime", super::unix_seconds().to_string()),
        ];
        marks.extend(load_once_by.map(|address| (LOAD_ONCE, address.to_owned())));
        marks.extend(self.placement().map(|placement| (PLACEMENT, placement)));
        marks.into_iter().map(|(name, value)| (name.into(), value.into())).collect()
    }

    /// Where it listens, which tells it from another server in the same folder.
    pub(super) fn address(&self) -> String {
        let settings = self.settings.get().get(&["bind", "port", "tls-port", "unixsocket"]);
        let values = settings.iter().map(|(_, value)| value.escape_ascii().to_string());
        values.collect::<Vec<_>>().join(" ")
    }
}
