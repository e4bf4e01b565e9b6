//! `CLIENT LIST` and `CLIENT INFO`: a line of `name=value` fields for each connection.

use std::sync::atomic::Ordering::Relaxed;

use ebbcache_engine::dispatch::Keyword;
use ebbcache_protocol::number::parse_i64;

use crate::client::Description;
use crate::commands::prelude::*;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ClientType {
    Normal,
    PubSub,
    Replica,
    Master,
}

impl ClientType {
    pub fn parse(word: &[u8]) -> Result<Self> {
        match &*Keyword::new(word) {
            b"normal" => Ok(Self::Normal),
            b"pubsub" => Ok(Self::PubSub),
            b"replica" | b"slave" => Ok(Self::Replica),
            b"master" => Ok(Self::Master),
            _ => Err(CommandError::quoting("ERR Unknown client type '", word, "'")),
        }
    }

    pub fn of(client: &Client) -> Self {
        match client.flags() {
            flags if flags.contains(ClientFlags::REPLICA) => Self::Replica,
            flags if flags.contains(ClientFlags::PRIMARY) => Self::Master,
            flags if flags.contains(ClientFlags::SUBSCRIBED) => Self::PubSub,
            _ => Self::Normal,
        }
    }
}

fn describe<'a>(
    cx: &Context,
    args: &Args,
    clients: impl IntoIterator<Item = &'a Client>,
    reply: &mut Reply,
) -> Result {
    // The caller is in the middle of a batch, so what it last published is out of date.
    let (caller, now_ms) = (cx.host::<Client>(), cx.keyspace().clock().now_ms());
    caller.activity.publish(
        cx.session,
        cx.selected(),
        cx.registry().original().lookup(args.request()),
    );
    caller.activity.last_ms.store(now_ms, Relaxed);
    let mut lines = String::new();
    for client in clients {
        Description { client, now_ms, running: None }.add_to(&mut lines);
        // A name may be long, and an id may be asked for any number of times.
        cx.check_reply_size(1, lines.len())?;
    }
    reply.verbatim("txt", lines.as_bytes());
    Ok(())
}

pub fn info(cx: &mut Context, args: Args, reply: &mut Reply) -> Result {
    describe(cx, &args, [cx.host::<Client>()], reply)
}

pub fn list(cx: &mut Context, args: Args, reply: &mut Reply) -> Result {
    let server = cx.host::<Client>().server;
    let clients = match args.rest() {
        [] => server.clients.matching(|_| true),
        [option, name] if option.eq_ignore_ascii_case(b"type") => {
            let wanted = ClientType::parse(name)?;
            server.clients.matching(|client| ClientType::of(client) == wanted)
        }
        [option, ids @ ..] if option.eq_ignore_ascii_case(b"id") && !ids.is_empty() => {
            let ids: Option<Vec<i64>> = ids.iter().map(|id| parse_i64(id)).collect();
            let ids = ids.ok_or(CommandError::new("ERR Invalid client ID"))?;
            ids.into_iter().filter_map(|id| server.clients.find(id)).collect()
        }
        _ => return Err(CommandError::SYNTAX),
    };
    describe(cx, &args, clients.iter().map(|client| &**client), reply)
}
