//! Publishing, subscribing and `PUBSUB`.

use ebbcache_engine::dispatch::{Origin, Replies};
use ebbcache_protocol::glob;

use crate::commands::prelude::*;
use crate::messaging::{SENTINEL_HELLO, Topic, with_encoder};

/// Confirms a change of subscription. It is a push, so `CLIENT REPLY OFF` does not silence it.
fn confirm(cx: &Context, reply: &mut Reply, topic: Topic, verb: &str, name: Option<&[u8]>) {
    let client = cx.host::<Client>();
    let count = |topic| client.subscriptions.count(topic);
    let write = |push: &mut Reply| {
        push.push(3);
        push.bulk(verb);
        push.optional_bulk(name);
        push.count(match topic {
            Topic::Channel | Topic::Pattern => count(Topic::Channel) + count(Topic::Pattern),
            Topic::ShardChannel => count(topic),
        });
    };
    if cx.session.replies == Replies::On {
        return write(reply);
    }
    with_encoder(|push| {
        push.set_version(reply.version());
        write(push);
        client.post(push.as_bytes());
    });
}

fn join(cx: &mut Context, args: Args, reply: &mut Reply, topic: Topic, verb: &str) -> Result {
    let client = cx.host::<Client>();
    if topic == Topic::Pattern {
        args.rest().iter().try_for_each(|it| glob::check(it)).map_err(CommandError::new)?;
    }
    client.account().afford_names(args.rest(), cx.origin())?;
    cx.session.receives_pushes = true;
    client.pin_mail(cx);
    for &name in args.rest() {
        client
            .server
            .messaging
            .channels
            .subscribe(client, topic, name, || confirm(cx, reply, topic, verb, Some(name)));
    }
    Ok(())
}

fn leave(cx: &mut Context, args: Args, reply: &mut Reply, topic: Topic, verb: &str) -> Result {
    let client = cx.host::<Client>();
    let all = if args.is_empty() { client.subscriptions.names(topic) } else { Vec::new() };
    for name in args.rest().iter().copied().chain(all.iter().map(|name| &**name)) {
        client.server.messaging.channels.unsubscribe(client, topic, name);
        confirm(cx, reply, topic, verb, Some(name));
    }
    if args.is_empty() && all.is_empty() {
        confirm(cx, reply, topic, verb, None);
    }
    client.send_mail_ahead(cx, reply);
    Ok(())
}

fn subscribe(cx: &mut Context, args: Args, reply: &mut Reply) -> Result {
    join(cx, args, reply, Topic::Channel, "subscribe")
}

fn psubscribe(cx: &mut Context, args: Args, reply: &mut Reply) -> Result {
    join(cx, args, reply, Topic::Pattern, "psubscribe")
}

fn ssubscribe(cx: &mut Context, args: Args, reply: &mut Reply) -> Result {
    if cx.origin() == Origin::Exec {
        return Err(CommandError::new("ERR SSUBSCRIBE isn't allowed for a DENY BLOCKING client"));
    }
    join(cx, args, reply, Topic::ShardChannel, "ssubscribe")
}

fn unsubscribe(cx: &mut Context, args: Args, reply: &mut Reply) -> Result {
    leave(cx, args, reply, Topic::Channel, "unsubscribe")
}

fn punsubscribe(cx: &mut Context, args: Args, reply: &mut Reply) -> Result {
    leave(cx, args, reply, Topic::Pattern, "punsubscribe")
}

fn sunsubscribe(cx: &mut Context, args: Args, reply: &mut Reply) -> Result {
    leave(cx, args, reply, Topic::ShardChannel, "sunsubscribe")
}

/// The subscribers of replicas get the message too.
#[inline]
fn pass_on(cx: &mut Context) {
    if cx.host::<Client>().server.replication.primary.has_replicas() {
        cx.mark_for_log();
    }
}

fn publish(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result {
    let (client, channel, message) = (cx.host::<Client>(), args.bytes()?, args.bytes()?);
    client.pin_mail(cx);
    reply.count(client.server.messaging.channels.publish(channel, message));
    match &client.server.cluster {
        // The links reach the replicas too.
        Some(cluster) if channel != SENTINEL_HELLO && !cx.session.replays => {
            cluster.publish(channel, message)
        }
        _ => pass_on(cx),
    }
    Ok(())
}

fn spublish(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result {
    let client = cx.host::<Client>();
    client.pin_mail(cx);
    reply.count(client.server.messaging.channels.publish_to_shard(args.bytes()?, args.bytes()?));
    pass_on(cx);
    Ok(())
}

fn list_channels(cx: &Context, mut args: Args, reply: &mut Reply, topic: Topic) -> Result {
    let pattern = if args.is_empty() { None } else { Some(args.pattern()?) };
    if !args.is_empty() {
        return Err(args.subcommand_error());
    }
    let (header, mut count) = (reply.defer(), 0);
    cx.host::<Client>().server.messaging.channels.for_each_name(topic, |name| {
        if pattern.is_none_or(|pattern| glob::matches(pattern, name)) {
            reply.bulk(name);
            count += 1;
        }
    });
    reply.close_array(header, count);
    Ok(())
}

fn count_subscribers(cx: &Context, args: Args, reply: &mut Reply, topic: Topic) -> Result {
    let channels = &cx.host::<Client>().server.messaging.channels;
    reply.array(2 * args.len());
    for channel in args.rest() {
        reply.bulk(channel);
        reply.count(channels.subscribers(topic, channel));
    }
    Ok(())
}

fn channels(cx: &mut Context, args: Args, reply: &mut Reply) -> Result {
    list_channels(cx, args, reply, Topic::Channel)
}

fn shardchannels(cx: &mut Context, args: Args, reply: &mut Reply) -> Result {
    list_channels(cx, args, reply, Topic::ShardChannel)
}

fn numsub(cx: &mut Context, args: Args, reply: &mut Reply) -> Result {
    count_subscribers(cx, args, reply, Topic::Channel)
}

fn shardnumsub(cx: &mut Context, args: Args, reply: &mut Reply) -> Result {
    count_subscribers(cx, args, reply, Topic::ShardChannel)
}

fn numpat(cx: &mut Context, _: Args, reply: &mut Reply) -> Result {
    reply.count(cx.host::<Client>().server.messaging.channels.count(Topic::Pattern));
    Ok(())
}

const PUBSUB: Flags = ANY_TIME.union(Flags::PUBSUB);
const LEAVES: Flags = PUBSUB.union(Flags::NOSCRIPT).union(Flags::WHILE_SUBSCRIBED);
const JOINS: Flags = LEAVES.union(Flags::DENYOOM);
const PUBLISHES: Flags = PUBSUB.union(Flags::FAST).union(Flags::SIDE_EFFECTS);

pub const FAMILY: Family = Family {
    group: Group::PubSub,
    commands: &[
        Command::new("subscribe", subscribe)
            .arity(AtLeast(2))
            .flags(JOINS)
            .doc("channel [channel ...]", "Starts receiving the messages of channels."),
        Command::new("psubscribe", psubscribe)
            .arity(AtLeast(2))
            .flags(JOINS)
            .doc("pattern [pattern ...]", "Starts receiving from the channels that match."),
        Command::new("ssubscribe", ssubscribe).arity(AtLeast(2)).flags(JOINS).doc(
            "shardchannel [shardchannel ...]",
            "Starts receiving the messages of shard channels.",
        ),
        Command::new("unsubscribe", unsubscribe)
            .arity(AtLeast(1))
            .flags(LEAVES)
            .doc("[channel [channel ...]]", "Leaves the channels, or all of them."),
        Command::new("punsubscribe", punsubscribe)
            .arity(AtLeast(1))
            .flags(LEAVES)
            .doc("[pattern [pattern ...]]", "Leaves the patterns, or all of them."),
        Command::new("sunsubscribe", sunsubscribe)
            .arity(AtLeast(1))
            .flags(LEAVES)
            .doc("[shardchannel [shardchannel ...]]", "Leaves the shard channels, or all of them."),
        Command::new("publish", publish)
            .arity(Exactly(3))
            .flags(PUBLISHES)
            .doc("channel message", "Sends a message to a channel's subscribers."),
        Command::new("spublish", spublish)
            .arity(Exactly(3))
            .flags(PUBLISHES)
            .doc("shardchannel message", "Sends a message to a shard channel's subscribers."),
        Command::parent("pubsub").doc("", "Shows what is subscribed to."),
        Command::new("pubsub|channels", channels)
            .arity(AtLeast(2))
            .flags(PUBSUB)
            .doc("[pattern]", "Lists the channels that have subscribers."),
        Command::new("pubsub|shardchannels", shardchannels)
            .arity(AtLeast(2))
            .flags(PUBSUB)
            .doc("[pattern]", "Lists the shard channels that have subscribers."),
        Command::new("pubsub|numsub", numsub)
            .arity(AtLeast(2))
            .flags(PUBSUB)
            .doc("[channel [channel ...]]", "Counts each channel's subscribers."),
        Command::new("pubsub|shardnumsub", shardnumsub)
            .arity(AtLeast(2))
            .flags(PUBSUB)
            .doc("[shardchannel [shardchannel ...]]", "Counts each shard channel's subscribers."),
        Command::new("pubsub|numpat", numpat)
            .arity(Exactly(2))
            .flags(PUBSUB)
            .doc("", "Counts the patterns that have subscribers."),
    ],
};
