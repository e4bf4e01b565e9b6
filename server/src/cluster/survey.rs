//! All that a node knows of the cluster at one moment, and what plainly follows from it.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use ebbcache_engine::slots::SlotSet;

use super::facts::{Facts, Leader, Role};
use super::list::{List, Position};
use super::node::Node;

/// How the latest attempt to reach a node went, with the cause if it failed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Reach {
    Untried,
    Up,
    /// It may be serving others.
    Silent(String),
    /// No such node listens there.
    Closed(String),
    /// Something listens there, but has hung up.
    Broken(String),
    /// It answers, but will not link: the login or TLS fails.
    Barred(String),
}

impl Reach {
    pub fn fault(&self) -> Option<&str> {
        match self {
            Self::Untried | Self::Up => None,
            Self::Silent(it) | Self::Closed(it) | Self::Broken(it) | Self::Barred(it) => Some(it),
        }
    }
}

#[derive(Clone, Debug)]
pub struct Peer {
    /// The last that it has said.
    pub facts: Option<Arc<Facts>>,
    pub reach: Reach,
    /// When the latest question that it has answered was asked.
    pub answered: Option<Instant>,
    /// When it last showed that it runs, or else when it was first heard of.
    pub last_sign: Instant,
    /// In its log of effects.
    pub offset: i64,
    /// Since it last answered, another primary has been seen in its place.
    pub is_replaced: bool,
}

#[derive(Clone, Debug)]
pub struct Survey {
    pub own: Arc<Facts>,
    pub peers: BTreeMap<Node, Peer>,
    pub at: Instant,
    pub timeout: Duration,
}

/// Of two primaries in one position, the greater serves.
pub fn rank_in_position(facts: &Facts) -> impl Ord {
    let Facts { holdings, served, node, .. } = facts;
    (holdings.promoted_at, !served.is_empty(), !holdings.held.is_empty(), Reverse(node))
}

/// Of two nodes that hold one slot, the greater keeps it: the one that knowingly took slots last,
/// or else the one that has run for longer.
pub fn rank_as_holder(facts: &Facts) -> impl Ord {
    (facts.has_links(), facts.holdings.gained_at, Reverse(facts.run), &facts.node)
}

impl Survey {
    /// The other nodes that answer.
    pub fn up(&self) -> impl Iterator<Item = &Facts> + Clone {
        self.peers.values().filter(|it| it.reach == Reach::Up).filter_map(|it| it.facts.as_deref())
    }

    /// Those, and the nodes that will not let this one in but have told it their facts.
    pub fn heard(&self) -> impl Iterator<Item = &Facts> {
        let running =
            self.peers.values().filter(|it| matches!(it.reach, Reach::Up | Reach::Barred(_)));
        running.filter_map(|it| it.facts.as_deref())
    }

    /// This node, and those that answer.
    pub fn present(&self) -> impl Iterator<Item = &Facts> + Clone {
        std::iter::once(&*self.own).chain(self.up())
    }

    pub fn last_word_of(&self, node: &Node) -> Option<&Facts> {
        if *node == self.own.node {
            Some(&self.own)
        } else {
            self.peers.get(node)?.facts.as_deref()
        }
    }

    /// Its facts, if it is this node or answers.
    pub fn find(&self, node: &Node) -> Option<&Facts> {
        self.last_word_of(node)
            .filter(|_| self.peers.get(node).is_none_or(|it| it.reach == Reach::Up))
    }

    /// Whether it answers, and has all its data. One that replays a file may have slots yet to come.
    pub fn is_ready(&self, node: &Node) -> bool {
        self.find(node).is_some_and(|it| it.role != Role::Unready)
    }

    /// Whether it is known to be out of clients' reach too, as far as this node can tell.
    pub fn has_failed(&self, node: &Node) -> bool {
        self.peers.get(node).is_some_and(|it| {
            matches!(it.reach, Reach::Silent(_) | Reach::Closed(_) | Reach::Broken(_))
        })
    }

    /// Whether the list leaves it out, and it has shown no sign of life for the timeout.
    pub fn has_given_up(&self, node: &Node) -> bool {
        !self.own.list.contains(node)
            && self.has_failed(node)
            && self.peers[node].last_sign + self.timeout <= self.at
    }

    /// Whether what it holds is unknown, and is still to be waited for.
    pub fn is_missed(&self, node: &Node) -> bool {
        let stands_in = |it: &Facts| it.role == Role::Primary && it.shares_position_with(node);
        !(self.is_ready(node) || self.present().any(stands_in) || self.has_given_up(node))
    }

    /// The nodes that have been handed slots since a list last settled, each with the slots.
    pub fn takers(&self) -> impl Iterator<Item = (Node, &SlotSet)> {
        self.present().filter(|it| it.is_kin_of(&self.own)).flat_map(Facts::takers)
    }

    /// The best of these nodes that answers as a primary.
    pub fn primary_among(&self, members: &[Node]) -> Option<&Facts> {
        let primaries = members.iter().filter_map(|it| self.find(it));
        primaries.filter(|it| it.role == Role::Primary).max_by_key(|it| rank_in_position(it))
    }

    /// The nodes whose word on their slots counts. A replica, or a node that does not answer, speaks
    /// for its position only while no primary does.
    pub fn speakers(&self) -> impl Iterator<Item = &Facts> {
        let known = self.peers.values().filter_map(|peer| peer.facts.as_deref());
        known.filter(|facts| {
            let speaks_itself = facts.role != Role::Replica && self.find(&facts.node).is_some();
            speaks_itself
                || !(self.has_given_up(&facts.node)
                    || self.primary_among(facts.members()).is_some())
        })
    }

    /// The node that has last seen every slot in its place. Its `settled` says where slots were.
    pub fn reference(&self) -> Option<&Facts> {
        let is_new = self.own.settled.positions.is_empty();
        let trusted = self.up().filter(|it| is_new || it.is_kin_of(&self.own)).chain([&*self.own]);
        trusted
            .filter(|it| !it.settled.positions.is_empty())
            .max_by_key(|it| it.holdings.settled_at)
    }

    /// Each position of `list` of which it is not known what it holds: a member that is not ready
    /// or does not answer, and is not `excused`, with the position's slots.
    pub fn unheard<'a>(
        &'a self,
        list: &'a List,
        excused: impl Fn(&Node) -> bool,
    ) -> impl Iterator<Item = (&'a Node, &'a SlotSet)> {
        let others = list.positions.iter().filter(|it| !it.members.contains(&self.own.node));
        others.filter(|it| self.primary_among(&it.members).is_none()).filter_map(move |position| {
            let missing = position.members.iter().find(|it| !self.is_ready(it) && !excused(it));
            missing.map(|node| (node, &position.slots))
        })
    }

    /// Another primary of this node's position that is to serve in its place. Other nodes are
    /// believed about one that this node cannot reach.
    pub fn superior(&self) -> Option<&Node> {
        let own = &*self.own;
        let outranks = |it: &&Facts| {
            it.role == Role::Primary
                && it.is_sibling_of(own)
                && rank_in_position(it) > rank_in_position(own)
        };
        let is_later = |it: &&Leader| it.promoted_at > own.holdings.promoted_at;
        let heard_of = || self.rivals_heard_of().find(is_later).map(|it| &it.node);
        self.up().find(outranks).map(|it| &it.node).or_else(heard_of)
    }

    /// The primaries of this node's position that it does not reach, but other nodes have.
    pub fn rivals_heard_of(&self) -> impl Iterator<Item = &Leader> {
        let own = &*self.own;
        self.up().flat_map(move |witness| {
            witness.leaders.iter().filter(move |Leader { node, .. }| {
                own.members().contains(node)
                    && self.find(node).is_none()
                    && witness.list.joins(node, &own.node) == Some(true)
            })
        })
    }

    /// How much longer it may serve unless it hears again: for as long as all its replicas, or most
    /// nodes, have answered within the timeout. Nodes that have never run do not count, so that a
    /// list can name them before they start.
    pub fn lease(&self) -> Duration {
        let own = &*self.own;
        let left = |node: &Node| {
            let peer = self.peers.get(node)?;
            let has_run = own.holdings.settled_at > 0 && own.settled.contains(node);
            let end = peer.answered.map_or(self.at, |asked| asked + self.timeout);
            (has_run || peer.answered.is_some()).then(|| end.saturating_duration_since(self.at))
        };
        let Some(by_replicas) = own.members().iter().filter_map(left).min() else {
            return Duration::MAX;
        };
        let mut others: Vec<_> = own.home().nodes().filter_map(left).collect();
        others.sort_unstable();
        by_replicas.max(others[others.len() / 2])
    }

    /// Whether every node that might answer has done so since then.
    pub fn is_confirmed_since(&self, since: Instant) -> bool {
        self.peers.values().all(|it| it.reach.fault().is_some() || it.answered >= Some(since))
    }

    /// Whether a primary of its position answers that was promoted after it.
    pub fn has_successor(&self, facts: &Facts) -> bool {
        let successor = self.primary_among(facts.members());
        successor.is_some_and(|it| it.holdings.promoted_at > facts.holdings.promoted_at)
    }

    /// For `Facts::leaders`. One that has died still outranks the primary that it has replaced.
    pub fn leaders(&self) -> Vec<Leader> {
        let known = self.peers.values().filter(|peer| !peer.is_replaced);
        let known = known.filter_map(|peer| peer.facts.as_deref());
        let leaders = known.filter(|it| it.role == Role::Primary && it.members().len() > 1);
        let leader = |it: &Facts| Leader {
            node: it.node.clone(),
            promoted_at: it.holdings.promoted_at,
            serves: !it.served.is_empty() && self.find(&it.node).is_some(),
        };
        leaders.map(leader).collect()
    }

    /// Whether every slot is served by the position that the list names, and by no other.
    pub fn is_settled(&self) -> bool {
        let list = &self.own.list;
        let has_its_share = |position: &Position| {
            let primary = self.primary_among(&position.members);
            primary.is_some_and(|it| (&position.slots - &it.served).is_empty())
        };
        let has_more = |it: &Facts| !(&it.served - &list.slots_of(&it.node)).is_empty();
        list.positions.iter().all(has_its_share)
            && !self.present().any(|it| it.is_kin_of(&self.own) && has_more(it))
    }
}
