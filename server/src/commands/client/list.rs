//! `CLIENT LIST` and `CLIENT INFO`: a line of `name=value` fields for each connection.

use std::fmt::{self, Display};
use std::sync::atomic::Ordering::Relaxed;

use ebbcache_engine::dispatch::Keyword;
use ebbcache_protocol::number::parse_i64;

use crate::commands::prelude::*;
use crate::state::messaging::{Topic, TrackingMode};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ClientType {
    Normal,
    PubSub,
    /// A master or a replica. There are none, but tools ask.
    Replication,
}

impl ClientType {
    pub fn parse(word: &[u8]) -> Result<Self> {
        match &*Keyword::new(word) {
            b"normal" => Ok(Self::Normal),
            b"pubsub" => Ok(Self::PubSub),
            b"master" | b"replica" | b"slave" => Ok(Self::Replication),
            _ => Err(CommandError::quoting("ERR Unknown client type '", word, "'")),
        }
    }

    pub fn of(client: &Client) -> Self {
        if client.is(ClientFlags::SUBSCRIBED) { Self::PubSub } else { Self::Normal }
    }
}

struct Line<'a> {
    client: &'a Client,
    now_ms: u64,
}

impl Line<'_> {
    fn flags(&self) -> String {
        let (client, activity) = (self.client, &self.client.activity);
        let letters = [
            ('O', client.is(ClientFlags::MONITOR)),
            ('P', client.is(ClientFlags::SUBSCRIBED)),
            ('x', activity.queued().is_some()),
            ('b', client.is_blocked()),
            ('t', client.is(ClientFlags::TRACKING)),
            ('R', client.tracker.mode().contains(TrackingMode::BROKEN_REDIRECT)),
            ('B', client.tracker.mode().contains(TrackingMode::BCAST)),
            ('c', client.is(ClientFlags::CLOSING)),
            ('U', client.unix_socket().is_some()),
            ('e', client.is(ClientFlags::NO_EVICT)),
            ('T', activity.no_touch.load(Relaxed)),
        ];
        let flags: String =
            letters.iter().filter(|(_, on)| *on).map(|(letter, _)| letter).collect();
        if flags.is_empty() { "N".into() } else { flags }
    }
}

impl Display for Line<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let (client, activity) = (self.client, &self.client.activity);
        let labels = client.labels.lock();
        let seconds_since = |ms: u64| self.now_ms.saturating_sub(ms) / 1000;
        let input = activity.input_bytes.load(Relaxed);
        let queued = activity.queued_bytes.load(Relaxed);
        let output = activity.output_bytes.load(Relaxed);
        let commands = client.server.engine.registry.commands();
        let fields: &[(&str, &dyn Display)] = &[
            ("addr", &client.address()),
            ("laddr", &client.local_address()),
            ("fd", &client.fd),
            ("name", &String::from_utf8_lossy(&labels.name)),
            ("age", &seconds_since(client.connected_ms)),
            ("idle", &seconds_since(activity.last_ms.load(Relaxed))),
            ("flags", &self.flags()),
            ("db", &activity.database.load(Relaxed)),
            ("sub", &client.subscription_count(Topic::Channel)),
            ("psub", &client.subscription_count(Topic::Pattern)),
            ("ssub", &client.subscription_count(Topic::ShardChannel)),
            ("multi", &activity.queued().map_or(-1, |count| count as i64)),
            ("watch", &activity.watched_keys.load(Relaxed)),
            ("qbuf", &input),
            // Arguments are borrowed from the input, and replies are one buffer with no list.
            // Clients read these fields all the same.
            ("qbuf-free", &0),
            ("argv-mem", &0),
            ("multi-mem", &queued),
            ("obl", &0),
            ("oll", &usize::from(output > 0)),
            ("omem", &output),
            ("tot-mem", &(size_of::<Client>() + input + queued + output)),
            ("events", &if output > 0 { "rw" } else { "r" }),
            ("cmd", &activity.last_command_id().map_or("NULL", |id| commands[id].name)),
            ("user", &"default"),
            ("redir", &client.tracking_redirect()),
            ("resp", &if client.is(ClientFlags::RESP3) { 3 } else { 2 }),
            ("lib-name", &String::from_utf8_lossy(&labels.library)),
            ("lib-ver", &String::from_utf8_lossy(&labels.library_version)),
            ("io-thread", &client.worker),
            ("tot-net-in", &activity.bytes_in.get()),
            ("tot-net-out", &activity.bytes_out.get()),
            ("tot-cmds", &activity.commands.get()),
        ];
        write!(f, "id={}", client.id)?;
        fields.iter().try_for_each(|(name, value)| write!(f, " {name}={value}"))?;
        writeln!(f)
    }
}

fn describe<'a>(
    cx: &Context,
    args: &Args,
    clients: impl IntoIterator<Item = &'a Client>,
    reply: &mut Reply,
) -> Result {
    // The caller is in the middle of a batch, so what it last published is out of date.
    let (caller, now_ms) = (cx.host::<Client>(), cx.keyspace().clock().now_nanos() / 1_000_000);
    caller.activity.publish(cx.session, cx.selected(), cx.registry().lookup(args.request()));
    caller.activity.last_ms.store(now_ms, Relaxed);
    let mut lines = String::new();
    for client in clients {
        lines += &Line { client, now_ms }.to_string();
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
        [] => server.clients_where(|_| true),
        [option, name] if option.eq_ignore_ascii_case(b"type") => {
            let wanted = ClientType::parse(name)?;
            server.clients_where(|client| ClientType::of(client) == wanted)
        }
        [option, ids @ ..] if option.eq_ignore_ascii_case(b"id") && !ids.is_empty() => {
            let ids: Option<Vec<i64>> = ids.iter().map(|id| parse_i64(id)).collect();
            let ids = ids.ok_or(CommandError::new("ERR Invalid client ID"))?;
            ids.into_iter().filter_map(|id| server.client(id)).collect()
        }
        _ => return Err(CommandError::SYNTAX),
    };
    describe(cx, &args, clients.iter().map(|client| &**client), reply)
}
