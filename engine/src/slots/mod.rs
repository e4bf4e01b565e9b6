//! The hash slots of Redis Cluster: which slot a key is in, and which node a slot belongs to.
//!
//! All of it is pure, so nodes that are given the same list agree without ever talking.
//!
//! Slots have nothing to do with shards and there is no index by slot, so a key costs no more
//! memory on a cluster node. A search for a slot's keys runs in slices, and holds no shard between
//! them.

mod key;
mod map;

use std::fmt;

pub use key::{slot_of, slot_of_pattern};
pub use map::SlotRange;

pub const SLOT_COUNT: usize = 16384;

/// Below [`SLOT_COUNT`].
pub type Slot = u16;

/// Where clients reach a node.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Node {
    /// A name or an IP address, without brackets.
    pub host: String,
    pub port: u16,
    /// What `CLUSTER` calls it, and the shard that it alone makes up.
    pub id: String,
    pub shard_id: String,
}

/// As in a redirection, where Redis gives an IPv6 address no brackets.
impl fmt::Display for Node {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}:{}", self.host, self.port)
    }
}

/// A cluster, as one of its nodes sees it.
#[derive(Debug, PartialEq, Eq)]
pub struct Layout {
    nodes: Vec<Node>,
    own: usize,
    ranges: Vec<SlotRange>,
}

impl Layout {
    /// `own` is this node's position in `nodes`.
    pub fn new(nodes: Vec<Node>, own: usize) -> Self {
        assert!(own < nodes.len() && nodes.len() <= SLOT_COUNT);
        Self { ranges: map::divide(nodes.len()), nodes, own }
    }

    pub fn nodes(&self) -> &[Node] {
        &self.nodes
    }

    pub fn own_position(&self) -> usize {
        self.own
    }

    pub fn own_node(&self) -> &Node {
        &self.nodes[self.own]
    }

    /// In order of slot.
    pub fn ranges(&self) -> &[SlotRange] {
        &self.ranges
    }

    pub fn ranges_of(&self, position: usize) -> impl Iterator<Item = SlotRange> + Clone {
        self.ranges.iter().copied().filter(move |range| range.owner == position)
    }

    pub fn own_slots(&self) -> impl Iterator<Item = Slot> {
        self.ranges_of(self.own).flat_map(|range| range.first..=range.last)
    }

    pub fn owner_of(&self, slot: Slot) -> &Node {
        &self.nodes[self.ranges[self.ranges.partition_point(|range| range.last < slot)].owner]
    }
}
