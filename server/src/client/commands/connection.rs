//! Opening, checking and ending a connection.

use ebbcache_engine::dispatch::{Origin, Replies};
use ebbcache_protocol::Resp;

use crate::REDIS_VERSION;
use crate::access::rules::DEFAULT_USER;
use crate::commands::prelude::*;

fn ping(cx: &mut Context, args: Args, reply: &mut Reply) -> Result {
    let as_message = cx.origin() != Origin::Script && cx.host::<Client>().only_listens();
    match args.rest() {
        message @ ([] | [_]) if as_message => {
            reply.array(2);
            reply.bulk("pong");
            reply.bulk(message.first().copied().unwrap_or_default());
        }
        [] => reply.simple("PONG"),
        [message] => reply.bulk(message),
        _ => return Err(CommandError::wrong_arity("ping")),
    }
    Ok(())
}

fn echo(_: &mut Context, mut args: Args, reply: &mut Reply) -> Result {
    reply.bulk(args.bytes()?);
    Ok(())
}

fn quit(cx: &mut Context, _: Args, reply: &mut Reply) -> Result {
    let client = cx.host::<Client>();
    client.set(ClientFlags::CLOSING, true);
    client.server.messaging.forget(client);
    client.send_mail_ahead(cx, reply);
    cx.end_batch();
    reply.ok();
    Ok(())
}

fn auth(cx: &mut Context, args: Args, reply: &mut Reply) -> Result {
    let client = cx.host::<Client>();
    let default_user = || client.server.access.account(DEFAULT_USER);
    match args.rest() {
        [_] if default_user().is_some_and(|account| account.user.has_nopass()) => {
            return Err(CommandError::new(
                "ERR AUTH <password> called without any password configured for the default user. \
                 Are you sure your configuration is correct?",
            ));
        }
        [password] => {
            client.server.access.log_in(client, DEFAULT_USER, password, "auth", cx.origin())?
        }
        [user, password] => {
            client.server.access.log_in(client, user, password, "auth", cx.origin())?
        }
        _ => return Err(CommandError::SYNTAX),
    }
    reply.ok();
    Ok(())
}

/// Names go into lists that are split on spaces.
pub(super) fn is_plain_word(text: &[u8]) -> bool {
    text.iter().all(u8::is_ascii_graphic)
}

pub(super) fn checked_name(name: &[u8]) -> Result<&[u8]> {
    is_plain_word(name).then_some(name).ok_or(CommandError::new(
        "ERR Client names cannot contain spaces, newlines or special characters.",
    ))
}

fn set_version(cx: &mut Context, reply: &mut Reply, version: Resp) {
    let client = cx.host::<Client>();
    client.set(ClientFlags::RESP3, version == Resp::V3);
    reply.set_version(version);
    client.send_mail_ahead(cx, reply);
}

fn parse_version(args: &mut Args) -> Result<Resp> {
    let invalid = CommandError::new("ERR Protocol version is not an integer or out of range");
    match args.integer_or(i64::MIN..=i64::MAX, invalid)? {
        2 => Ok(Resp::V2),
        3 => Ok(Resp::V3),
        _ => Err(CommandError::new("NOPROTO unsupported protocol version")),
    }
}

fn hello(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result {
    let client = cx.host::<Client>();
    let version = if args.is_empty() { reply.version() } else { parse_version(&mut args)? };
    let (mut credentials, mut name) = (None, None);
    while let Some(word) = args.keyword() {
        match &*word {
            b"auth" if args.len() >= 2 => credentials = Some((args.bytes()?, args.bytes()?)),
            b"setname" if !args.is_empty() => name = Some(checked_name(args.bytes()?)?),
            _ => {
                let before = "ERR Syntax error in HELLO option '";
                return Err(CommandError::quoting(before, word.original, "'"));
            }
        }
    }
    if let Some((user, password)) = credentials {
        client.server.access.log_in(client, user, password, "hello", cx.origin())?;
    }
    if client.must_authenticate() {
        return Err(CommandError::new(
            "NOAUTH HELLO must be called with the client already authenticated, otherwise the \
             HELLO <proto> AUTH <user> <pass> option can be used to authenticate the client and \
             select the RESP protocol version at the same time",
        ));
    }
    if let Some(name) = name {
        client.relabel(|labels| labels.name = name.to_vec());
    }
    set_version(cx, reply, version);
    describe_server(client, reply);
    Ok(())
}

fn describe_server(client: &Client, reply: &mut Reply) {
    reply.map(7);
    ["server", "redis", "version", REDIS_VERSION, "proto"].iter().for_each(|it| reply.bulk(it));
    reply.integer(if reply.version() == Resp::V3 { 3 } else { 2 });
    reply.bulk("id");
    reply.integer(client.id as i64);
    let role = if client.server.replication.lineage.is_replica() { "replica" } else { "master" };
    ["mode", client.server.mode(), "role", role, "modules"].iter().for_each(|it| reply.bulk(it));
    reply.array(0);
}

fn reset(cx: &mut Context, _: Args, reply: &mut Reply) -> Result {
    let client = cx.host::<Client>();
    cx.end_transaction();
    cx.select(0);
    (cx.session.no_touch, cx.session.routing) = Default::default();
    // A skip that was asked for still covers this reply.
    if cx.session.replies == Replies::Off {
        cx.session.replies = Replies::On;
    }
    client.relabel(|labels| labels.name = Vec::new());
    client.set(ClientFlags::NO_EVICT, false);
    client.server.oversight.monitors.remove(client);
    client.server.access.log_out(client);
    client.server.messaging.forget(client);
    set_version(cx, reply, Resp::V2);
    reply.simple("RESET");
    Ok(())
}

const HANDSHAKE: Flags = ANY_TIME
    .union(Flags::NOSCRIPT)
    .union(Flags::FAST)
    .union(Flags::NO_AUTH)
    .union(Flags::ALLOW_BUSY);

pub const FAMILY: Family = Family {
    group: Group::Connection,
    commands: &[
        Command::new("ping", ping)
            .arity(AtLeast(1))
            .flags(Flags::WHILE_SUBSCRIBED)
            .fast()
            .doc("[message]", "Answers PONG, or the message."),
        Command::new("echo", echo)
            .arity(Exactly(2))
            .flags(ANY_TIME)
            .fast()
            .doc("message", "Answers the message."),
        Command::new("quit", quit)
            .arity(AtLeast(1))
            .flags(HANDSHAKE.union(Flags::UNQUEUED).union(Flags::WHILE_SUBSCRIBED))
            .doc("", "Closes the connection."),
        Command::new("auth", auth)
            .arity(AtLeast(2))
            .flags(HANDSHAKE)
            .doc("[username] password", "Logs in as a user, or as the default one."),
        Command::new("hello", hello).arity(AtLeast(1)).flags(HANDSHAKE).doc(
            "[protover [AUTH username password] [SETNAME clientname]]",
            "Chooses RESP2 or RESP3, and describes the server.",
        ),
        Command::new("reset", reset)
            .flags(HANDSHAKE.union(Flags::UNQUEUED).union(Flags::WHILE_SUBSCRIBED))
            .doc("", "Puts the connection back as it was when new."),
    ],
};
