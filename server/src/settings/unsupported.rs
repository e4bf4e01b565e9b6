//! The settings of Redis that this server lacks and cannot ignore, since someone may rely on what
//! they promise. Each is refused with its reason and with what to do.

use std::sync::LazyLock;

use ebbcache_engine::setting::{Pinned, Setting, live};
use ebbcache_protocol::glob;

use super::Settings;

macro_rules! off {
    ($name:literal = $value:literal, $reason:expr, $remedy:expr) => {
        live($name, Pinned { value: $value, reason: $reason, remedy: $remedy }).help($reason)
    };
}

/// Features that may be mentioned as long as they are off. The `help` of each is the reason.
pub static SWITCHES: LazyLock<Vec<Setting<Settings>>> = LazyLock::new(|| {
    vec![
        off!("gopher-enabled" = "no", "ebbcache speaks no Gopher", "serve that elsewhere"),
        off!("import-mode" = "no", "ebbcache has no import mode", "use replicaof"),
        off!("rdma-port" = "0", "ebbcache has no RDMA", "use port"),
        off!("socket-mark-id" = "0", "ebbcache does not mark sockets", "match on its port instead"),
        off!(
            "unixsocketgroup" = "",
            "ebbcache does not change the socket's group",
            "put the socket in a setgid folder of that group"
        ),
        off!(
            "tls-key-file-pass" = "",
            "ebbcache reads no encrypted keys",
            "decrypt the key with openssl pkey"
        ),
        off!("tls-dh-params-file" = "", "ebbcache has no DHE ciphers", "remove it to use ECDHE"),
        off!(
            "tls-auth-clients-user" = "off",
            "ebbcache takes no user from a certificate",
            "have clients send AUTH"
        ),
    ]
});

/// Each reason, and patterns of the names that it covers.
pub static UNSUPPORTED: &[(&str, &str)] = &[
    ("ebbcache is no Sentinel; run redis-sentinel for that", "sentinel"),
    ("ebbcache loads no modules; remove the line if no client uses its commands", "loadmodule"),
];

pub fn reason(name: &[u8]) -> Option<&'static str> {
    let covers = |pattern: &str| glob::matches_ignore_case(pattern.as_bytes(), name);
    UNSUPPORTED.iter().find(|(_, names)| names.split(' ').any(covers)).map(|(reason, _)| *reason)
}
