//! The layout, in the forms that clients parse.
//!
//! Nodes never talk, so each reports all as connected masters, with no cluster bus.

use ebbcache_engine::slots::{SLOT_COUNT, SlotRange};

use super::layout;
use crate::commands::prelude::*;

/// Redis's tools expect each master to have its own.
fn epoch(position: usize) -> usize {
    position + 1
}

pub fn slots(cx: &mut Context, _: Args, reply: &mut Reply) -> Result {
    let layout = layout(cx)?;
    reply.array(layout.ranges().len());
    for &SlotRange { first, last, owner } in layout.ranges() {
        reply.array(3);
        reply.integer(first.into());
        reply.integer(last.into());
        reply.array(4);
        reply.bulk(&layout.nodes()[owner].host);
        reply.integer(layout.nodes()[owner].port.into());
        reply.bulk(&layout.nodes()[owner].id);
        reply.map(0);
    }
    Ok(())
}

pub fn shards(cx: &mut Context, _: Args, reply: &mut Reply) -> Result {
    let (layout, settings) = (layout(cx)?, cx.host::<Client>().server.settings());
    let is_tls = settings.port == 0 || settings.tls.port == layout.own_node().port;
    reply.array(layout.nodes().len());
    for (position, node) in layout.nodes().iter().enumerate() {
        let ends = layout.ranges_of(position).flat_map(|range| [range.first, range.last]);
        reply.map(2);
        reply.bulk("slots");
        reply.array(ends.clone().count());
        ends.for_each(|slot| reply.integer(slot.into()));
        reply.bulk("nodes");
        reply.array(1);
        reply.map(7);
        let port_name = if is_tls { "tls-port" } else { "port" };
        ["id", &node.id, port_name].iter().for_each(|word| reply.bulk(word));
        reply.integer(node.port.into());
        let words = ["ip", &node.host, "endpoint", &node.host, "role", "master"];
        words.iter().for_each(|word| reply.bulk(word));
        reply.bulk("replication-offset");
        reply.integer(0);
        ["health", "online"].iter().for_each(|word| reply.bulk(word));
    }
    Ok(())
}

pub fn nodes(cx: &mut Context, _: Args, reply: &mut Reply) -> Result {
    let (layout, mut text) = (layout(cx)?, String::new());
    for (position, node) in layout.nodes().iter().enumerate() {
        let flags = if position == layout.own_position() { "myself,master" } else { "master" };
        text += &format!("{} {node}@0 {flags} - 0 0 {} connected", node.id, epoch(position));
        text.extend(layout.ranges_of(position).map(|SlotRange { first, last, .. }| {
            if first == last { format!(" {first}") } else { format!(" {first}-{last}") }
        }));
        text.push('\n');
    }
    reply.verbatim("txt", text.as_bytes());
    Ok(())
}

pub fn info(cx: &mut Context, _: Args, reply: &mut Reply) -> Result {
    let layout = layout(cx)?;
    let size = layout.nodes().len();
    let figures = [
        ("cluster_slots_assigned", SLOT_COUNT),
        ("cluster_slots_ok", SLOT_COUNT),
        ("cluster_slots_pfail", 0),
        ("cluster_slots_fail", 0),
        ("cluster_known_nodes", size),
        ("cluster_size", size),
        ("cluster_current_epoch", epoch(size - 1)),
        ("cluster_my_epoch", epoch(layout.own_position())),
        ("cluster_stats_messages_sent", 0),
        ("cluster_stats_messages_received", 0),
        ("total_cluster_links_buffer_limit_exceeded", 0),
    ];
    let mut text = String::from("cluster_state:ok\r\n");
    for (name, value) in figures {
        text.extend([name, ":", itoa::Buffer::new().format(value), "\r\n"]);
    }
    reply.verbatim("txt", text.as_bytes());
    Ok(())
}

pub fn myid(cx: &mut Context, _: Args, reply: &mut Reply) -> Result {
    reply.bulk(&layout(cx)?.own_node().id);
    Ok(())
}

pub fn myshardid(cx: &mut Context, _: Args, reply: &mut Reply) -> Result {
    reply.bulk(&layout(cx)?.own_node().shard_id);
    Ok(())
}

pub fn replicas(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result {
    let (layout, wanted) = (layout(cx)?, args.bytes()?);
    if !layout.nodes().iter().any(|node| node.id.as_bytes() == wanted) {
        return Err(CommandError::quoting("ERR Unknown node ", wanted, ""));
    }
    reply.array(0);
    Ok(())
}
