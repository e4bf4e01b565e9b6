//! Logs in to the primary, says who this server is, and asks for the changes.

use ebbcache_protocol::number::parse_i64;

use super::wire::{Fault, Wire, printable};
use crate::replication::lineage::Id;
use crate::server::Server;

/// Valkey sends field TTLs only to a replica that says it is this new.
const VALKEY_VERSION: &str = "9.0.0";

pub enum Start {
    /// A full copy comes first, which stands for this point of this history.
    Copy { id: Id, offset: u64 },
    /// The changes go on from this server's offset, perhaps under a new id.
    Resume { id: Option<Id> },
}

pub async fn introduce(server: &Server, wire: &mut Wire) -> Result<(), Fault> {
    let settings = server.settings();
    let own = &settings.replication;
    if !own.primary_password.is_empty() {
        let mut words = vec![b"AUTH", &own.primary_user[..], &own.primary_password];
        words.retain(|word| !word.is_empty());
        wire.send(&words).await?;
        accepted(wire.read_line().await?)?;
    }
    wire.send(&["PING"]).await?;
    // A user for replicas need not be allowed to ping.
    match wire.read_line().await? {
        line if line.starts_with(b"-NOPERM") => {}
        line => _ = accepted(line)?,
    }
    let port = match own.announce_port {
        0 if own.uses_tls && settings.tls.port != 0 => settings.tls.port,
        0 => settings.port,
        announced => announced,
    };
    let port = port.to_string();
    let facts = [
        ("listening-port", port.as_bytes()),
        ("ip-address", &own.announce_ip),
        ("capa", b"eof"),
        ("capa", b"psync2"),
        ("capa", b"ebbcache"),
        ("version", VALKEY_VERSION.as_bytes()),
    ];
    let facts = facts.into_iter().filter(|(_, value)| !value.is_empty());
    for (name, value) in facts.clone() {
        wire.send(&[b"REPLCONF", name.as_bytes(), value]).await?;
    }
    // A primary need not know them all.
    for _ in facts {
        wire.read_line().await?;
    }
    Ok(())
}

fn accepted(line: Vec<u8>) -> Result<Vec<u8>, Fault> {
    match line.split_first() {
        Some((b'+', rest)) => Ok(rest.into()),
        _ => Err(Fault::Refused(printable(line.strip_prefix(b"-").unwrap_or(&line)))),
    }
}

pub async fn ask_for_changes(
    server: &Server,
    wire: &mut Wire,
    hands_over: bool,
) -> Result<Start, Fault> {
    let history = server.replication.lineage.history();
    let first_lacking = (server.engine.keyspace.log().end().offset + 1).to_string();
    // A snapshot from before a halt has an offset, but only a copy is sure to mend the keys.
    let may_resume = history.is_shared && !server.replication.following.status().has_diverged;
    let place = if may_resume { [&*history.id, &first_lacking] } else { ["?", "-1"] };
    let words = ["PSYNC", place[0], place[1], "FAILOVER"];
    wire.send(&words[..3 + usize::from(hands_over)]).await?;
    let answer = accepted(wire.read_line().await?)?;
    let start = parse_answer(&answer);
    let start = start.filter(|start| may_resume || matches!(start, Start::Copy { .. }));
    start.ok_or_else(|| Fault::Broken(format!("the primary answered {}", printable(&answer))))
}

fn parse_answer(answer: &[u8]) -> Option<Start> {
    let id = |word: &[u8]| {
        let is_id = word.len() == 40 && word.iter().all(u8::is_ascii_hexdigit);
        is_id.then(|| printable(word))
    };
    Some(match answer.split(|&byte| byte == b' ').collect::<Vec<_>>()[..] {
        [b"FULLRESYNC", word, offset, ..] => {
            Start::Copy { id: id(word)?, offset: parse_i64(offset)?.try_into().ok()? }
        }
        [b"CONTINUE", word, ..] => Start::Resume { id: Some(id(word)?) },
        [b"CONTINUE"] => Start::Resume { id: None },
        _ => return None,
    })
}
