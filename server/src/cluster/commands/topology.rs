//! The latest report, in the forms that clients parse. There is no cluster bus, so its port is 0.

use std::fmt::Write;
use std::iter::once;

use ebbcache_engine::slots::SLOT_COUNT;

use super::cluster;
use crate::cluster::facts::Role;
use crate::cluster::node::Node;
use crate::cluster::report::{Report, Shard};
use crate::cluster::survey::Survey;
use crate::cluster::{dial, figures};
use crate::commands::prelude::*;

/// Clients that read from replicas use all that are named, so only those that answer are.
pub fn slots(cx: &mut Context, _: Args, reply: &mut Reply) -> Result {
    let report = cluster(cx)?.report();
    let ranges = report.shards.iter().flat_map(|it| it.ranges.iter().map(move |range| (range, it)));
    let mut ranges: Vec<_> = ranges.collect();
    ranges.sort_unstable_by_key(|(range, _)| range.start());
    reply.array(ranges.len());
    for (range, shard) in ranges {
        let replicas = shard.replicas.iter().filter(|it| health(&report.survey, it) == "online");
        reply.array(3 + replicas.clone().count());
        [range.start(), range.end()].into_iter().for_each(|&slot| reply.integer(slot.into()));
        for node in once(&shard.primary).chain(replicas) {
            reply.array(4);
            reply.bulk(&*node.host);
            reply.integer(node.port.into());
            reply.bulk(&*node.id);
            reply.map(0);
        }
    }
    Ok(())
}

fn health(survey: &Survey, node: &Node) -> &'static str {
    match survey.find(node) {
        Some(facts) if facts.role == Role::Unready => "loading",
        Some(facts) if facts.role == Role::Replica && facts.holdings.held.is_empty() => "loading",
        None if survey.has_failed(node) => "fail",
        _ => "online",
    }
}

pub fn shards(cx: &mut Context, _: Args, reply: &mut Reply) -> Result {
    let (report, settings) = (cluster(cx)?.report(), cx.host::<Client>().server.settings());
    let port_name = if dial::uses_tls(&settings) { "tls-port" } else { "port" };
    let own_offset = cx.keyspace().log().end().offset as i64;
    reply.array(report.shards.len());
    for shard in &report.shards {
        reply.map(2);
        reply.bulk("slots");
        reply.array(2 * shard.ranges.len());
        let ends = shard.ranges.iter().flat_map(|range| [*range.start(), *range.end()]);
        ends.for_each(|slot| reply.integer(slot.into()));
        reply.bulk("nodes");
        reply.array(shard.members().count());
        for node in shard.members() {
            reply.map(7);
            ["id", &node.id, port_name].iter().for_each(|word| reply.bulk(word));
            reply.integer(node.port.into());
            let role = if std::ptr::eq(node, &shard.primary) { "master" } else { "replica" };
            let words = ["ip", &node.host, "endpoint", &node.host, "role", role];
            words.iter().for_each(|word| reply.bulk(word));
            reply.bulk("replication-offset");
            reply.integer(report.survey.peers.get(node).map_or(own_offset, |it| it.offset));
            ["health", health(&report.survey, node)].iter().for_each(|word| reply.bulk(word));
        }
    }
    Ok(())
}

/// Redis's tools expect each primary to have an epoch of its own, so its place stands in.
fn line(report: &Report, place: usize, node: &Node, now_ms: u64) -> String {
    let (survey, shard) = (&report.survey, &report.shards[place]);
    let is_primary = *node == shard.primary;
    let (role, primary) = if is_primary { ("master", "-") } else { ("slave", &*shard.primary.id) };
    let myself = if *node == survey.own.node { "myself," } else { "" };
    let fail = if survey.has_failed(node) { ",fail" } else { "" };
    let answered = survey.peers.get(node).and_then(|it| it.answered);
    let pong = answered.map_or(0, |at| now_ms.saturating_sub(at.elapsed().as_millis() as u64));
    let link = if survey.find(node).is_some() { "connected" } else { "disconnected" };
    let (Node { id, host, port }, epoch) = (node, place + 1);
    let mut line =
        format!("{id} {host}:{port}@0 {myself}{role}{fail} {primary} 0 {pong} {epoch} {link}");
    for range in shard.ranges.iter().filter(|_| is_primary) {
        _ = write!(line, " {}", range.start());
        if range.len() > 1 {
            _ = write!(line, "-{}", range.end());
        }
    }
    line
}

pub fn nodes(cx: &mut Context, _: Args, reply: &mut Reply) -> Result {
    let (report, mut text) = (cluster(cx)?.report(), String::new());
    for (place, shard) in report.shards.iter().enumerate() {
        shard.members().for_each(|node| text.extend([&line(&report, place, node, cx.now()), "\n"]));
    }
    reply.verbatim("txt", text.as_bytes());
    Ok(())
}

pub fn replicas(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result {
    let (report, wanted) = (cluster(cx)?.report(), args.bytes()?);
    let is_wanted = |node: &Node| node.id.as_bytes() == wanted;
    let place = report.shards.iter().position(|it| it.members().any(is_wanted));
    let place = place.ok_or_else(|| CommandError::quoting("ERR Unknown node ", wanted, ""))?;
    let Shard { primary, replicas, .. } = &report.shards[place];
    if !is_wanted(primary) {
        return Err(CommandError::new("ERR The specified node is not a master"));
    }
    reply.array(replicas.len());
    replicas.iter().for_each(|node| reply.bulk(line(&report, place, node, cx.now())));
    Ok(())
}

pub fn info(cx: &mut Context, _: Args, reply: &mut Reply) -> Result {
    let (cluster, settings) = (cluster(cx)?, cx.host::<Client>().server.settings());
    let report = cluster.report();
    let (shards, own) = (&report.shards, &report.survey.own.node);
    let is_ok = report.failed == 0 || !settings.cluster.needs_full_coverage;
    let own_place = shards.iter().position(|it| it.members().any(|it| it == own));
    let of_redis = [
        ("cluster_slots_assigned", SLOT_COUNT),
        ("cluster_slots_ok", SLOT_COUNT - report.failed),
        ("cluster_slots_pfail", 0),
        ("cluster_known_nodes", shards.iter().map(|it| it.members().count()).sum()),
        ("cluster_size", shards.iter().filter(|it| !it.ranges.is_empty()).count()),
        ("cluster_current_epoch", shards.len()),
        ("cluster_my_epoch", own_place.map_or(0, |place| place + 1)),
        ("cluster_stats_messages_sent", 0),
        ("cluster_stats_messages_received", 0),
        ("total_cluster_links_buffer_limit_exceeded", 0),
    ];
    let mut text = String::with_capacity(1 << 10);
    text += if is_ok { "cluster_state:ok\r\n" } else { "cluster_state:fail\r\n" };
    for (name, value) in of_redis.into_iter().chain(figures::numbers(cluster, &report)) {
        text.extend([name, ":", itoa::Buffer::new().format(value), "\r\n"]);
    }
    report.waiting_for.iter().for_each(|why| text.extend([figures::WAITING_FOR, ":", why, "\r\n"]));
    reply.verbatim("txt", text.as_bytes());
    Ok(())
}

pub fn myid(cx: &mut Context, _: Args, reply: &mut Reply) -> Result {
    reply.bulk(&*cluster(cx)?.report().survey.own.node.id);
    Ok(())
}

pub fn myshardid(cx: &mut Context, _: Args, reply: &mut Reply) -> Result {
    reply.bulk(&cluster(cx)?.report().shard_id);
    Ok(())
}
