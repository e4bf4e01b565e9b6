//! `CLUSTER`, and the other commands that cluster clients send. The engine does the routing.

mod peers;
mod topology;

use ebbcache_engine::dispatch::{Categories, Handler, Routing};
use ebbcache_engine::slots::{SLOT_COUNT, Slot, slot_of};

use super::handover::giver;
use super::holding;
use super::state::Cluster;
use crate::commands::prelude::*;

/// Keys that a search looks at before other clients get a turn, in under half a millisecond.
const SLICE_KEYS: usize = 8192;
const NAMES_BYTES_EXPECTED: usize = 1 << 10;

#[derive(Default)]
struct Search {
    has_begun: bool,
    cursor: u64,
    found: usize,
    /// Encoded, if they are wanted.
    names: Reply,
}

fn cluster(cx: &Context) -> Result<&'static Cluster> {
    cx.host::<Client>().server.cluster.as_ref().ok_or(CommandError::NO_CLUSTER)
}

fn keyslot(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result {
    cluster(cx)?;
    reply.integer(slot_of(args.bytes()?).into());
    Ok(())
}

fn checked_slot(number: i64) -> Option<Slot> {
    Slot::try_from(number).ok().filter(|&slot| usize::from(slot) < SLOT_COUNT)
}

/// Finds up to `most` keys. A search that takes several slices has the promises of `SCAN`.
fn keys_in(cx: &mut Context, slot: Slot, most: usize, wants_names: bool) -> Result<Search> {
    let ownership = cluster(cx)?.ownership();
    cx.in_slices(|cx, search: &mut Search| {
        if most == 0 || !ownership.holds(slot) {
            *search = Search::default();
            return Ok(true);
        }
        let mut keys = SLICE_KEYS;
        if !std::mem::replace(&mut search.has_begun, true) {
            ownership.note_search(cx.now());
            if !wants_names && let Some(count) = cx.count_in_slot(slot) {
                search.found = count;
                return Ok(true);
            }
            search.names.buffer_mut().reserve(NAMES_BYTES_EXPECTED);
            // With an index, that is all it takes.
            keys = keys.min(most);
        }
        search.cursor = cx.scan_slot(slot, search.cursor, keys, |entry| {
            if search.found < most {
                search.found += 1;
                if wants_names {
                    search.names.bulk(entry.key());
                }
            }
        });
        cx.check_reply_size(1, search.names.len())?;
        Ok(search.cursor == 0 || search.found == most)
    })
}

fn countkeysinslot(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result {
    cluster(cx)?;
    let slot = checked_slot(args.integer()?).ok_or(CommandError::new("ERR Invalid slot"))?;
    reply.count(keys_in(cx, slot, usize::MAX, false)?.found);
    Ok(())
}

fn getkeysinslot(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result {
    cluster(cx)?;
    let wanted = checked_slot(args.integer()?).zip(usize::try_from(args.integer()?).ok());
    let (slot, most) = wanted.ok_or(CommandError::new("ERR Invalid slot or number of keys"))?;
    let Search { found, names, .. } = keys_in(cx, slot, most, true)?;
    reply.array(found);
    reply.raw(names.as_bytes());
    Ok(())
}

fn readonly(cx: &mut Context, args: Args, reply: &mut Reply) -> Result {
    cx.session.routing = Routing::Copies;
    acknowledge(cx, args, reply)
}

fn readwrite(cx: &mut Context, args: Args, reply: &mut Reply) -> Result {
    cx.session.routing = Routing::Served;
    acknowledge(cx, args, reply)
}

fn acknowledge(cx: &mut Context, _: Args, reply: &mut Reply) -> Result {
    cluster(cx)?;
    reply.ok();
    Ok(())
}

const fn report(name: &'static str, handler: Handler) -> Command {
    Command::new(name, handler).arity(Exactly(2)).flags(ANY_TIME)
}

const fn search(name: &'static str, handler: Handler) -> Command {
    Command::new(name, handler).flags(Flags::STALE).locking(Locking::All)
}

const fn mode(name: &'static str, handler: Handler) -> Command {
    Command::new(name, handler).fast().in_categories(Categories::CONNECTION)
}

pub const FAMILY: Family = Family {
    group: Group::Cluster,
    commands: &[
        Command::parent("cluster").doc("", "Describes the cluster."),
        report("cluster|slots", topology::slots).doc("", "Lists the slot ranges and their nodes."),
        report("cluster|shards", topology::shards).doc("", "Lists the nodes and their slots."),
        report("cluster|nodes", topology::nodes).doc("", "Lists the nodes, a line for each."),
        report("cluster|info", topology::info).doc("", "Gives the cluster's state and size."),
        report("cluster|myid", topology::myid).doc("", "Gives this node's id."),
        report("cluster|myshardid", topology::myshardid).doc("", "Gives this node's shard id."),
        report("cluster|replicas", topology::replicas)
            .arity(Exactly(3))
            .flags(Flags::ADMIN)
            .doc("node-id", "Lists a node's replicas."),
        report("cluster|slaves", topology::replicas)
            .arity(Exactly(3))
            .flags(Flags::ADMIN)
            .doc("node-id", "The old name of CLUSTER REPLICAS."),
        report("cluster|keyslot", keyslot).arity(Exactly(3)).doc("key", "Gives a key's slot."),
        search("cluster|countkeysinslot", countkeysinslot)
            .arity(Exactly(3))
            .doc("slot", "Counts this node's keys in a slot."),
        search("cluster|getkeysinslot", getkeysinslot)
            .arity(Exactly(4))
            .doc("slot count", "Lists this node's keys in a slot."),
        Command::new("cluster|link", peers::link)
            .arity(AtLeast(7))
            .flags(OPERATOR.union(Flags::ALLOW_BUSY).union(Flags::NO_MULTI))
            .doc(
                "known node facts run batch [channel message [channel message ...]]",
                "Between nodes: trades what they know, and passes published messages on.",
            ),
        Command::write("cluster|handover", giver::handover)
            .arity(AtLeast(4))
            .flags(Flags::ADMIN.union(Flags::NOSCRIPT).union(Flags::NO_MULTI))
            .locking(Locking::Barrier)
            .doc(
                "ticket step [argument [argument ...]]",
                "Between nodes: takes slots over, with their keys.",
            ),
        Command::write("cluster|hold", holding::hold)
            .arity(Exactly(3))
            .flags(Flags::DANGEROUS.union(Flags::NOSCRIPT))
            .locking(Locking::Barrier)
            .doc("holdings", "From a primary: says which slots its replicas are to keep."),
        mode("asking", acknowledge).doc("", "Answers OK on a cluster node, which never sends ASK."),
        mode("readonly", readonly)
            .flags(ANY_TIME)
            .doc("", "Lets this client read from a replica in a cluster."),
        mode("readwrite", readwrite).flags(ANY_TIME).doc("", "Undoes READONLY."),
    ],
};
