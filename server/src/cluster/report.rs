//! A survey as clients and operators see it: who has which slots, and what is amiss.

use std::ops::RangeInclusive;

use ebbcache_engine::slots::{Slot, SlotSet};

use super::facts::{Facts, Role};
use super::list::Position;
use super::node::{Node, digest};
use super::rules::{self, Verdicts};
use super::survey::{Reach, Survey, rank_as_holder};

/// A node that is, or is taken for, a primary.
pub struct Shard {
    pub primary: Node,
    pub replicas: Vec<Node>,
    /// Those that it serves, and those that it is the best guess for.
    pub slots: SlotSet,
    pub ranges: Vec<RangeInclusive<Slot>>,
}

impl Shard {
    pub fn members(&self) -> impl Iterator<Item = &Node> + Clone {
        std::iter::once(&self.primary).chain(&self.replicas)
    }
}

pub struct Report {
    pub survey: Survey,
    /// In the order of the list, and then those outside it that have slots. They cover all slots.
    pub shards: Vec<Shard>,
    /// Of this node's position in the list.
    pub shard_id: String,
    pub is_standing_down: bool,
    /// It has been a replica, and serves once it has recorded that it no longer is.
    pub is_promoted: bool,
    pub verdicts: Verdicts,
    /// The slots that no node is known to serve.
    pub unserved: SlotSet,
    /// The slots that this primary is listed for or holds, and does not serve.
    pub waiting: usize,
    pub waiting_for: Option<String>,
    pub is_settled: bool,
    pub held: usize,
    pub served: usize,
    pub failed: usize,
}

/// The member that requests for the position's slots are sent to.
fn leader<'a>(survey: &'a Survey, position: &'a Position) -> &'a Node {
    let members = &position.members;
    let likeliest = members.iter().min_by_key(|node| match survey.last_word_of(node) {
        Some(facts) if facts.role == Role::Replica => (2, 0),
        Some(facts) => (0, !facts.holdings.promoted_at),
        None => (1, 0),
    });
    let known = survey.superior().filter(|it| members.contains(it));
    let known = known.or_else(|| survey.primary_among(members).map(|it| &it.node));
    known.or(likeliest).expect("a position has a member")
}

impl Report {
    pub fn new(survey: Survey) -> Self {
        let own = &*survey.own;
        let standing_down = rules::standing_down(&survey);
        let is_standing_down = standing_down.is_some();
        let (verdicts, why) = match standing_down {
            None => rules::verdicts(&survey),
            why => (Verdicts::default(), why),
        };
        let due = &own.list.slots_of(&own.node) | &own.holdings.held;
        let waiting = if own.role == Role::Replica { 0 } else { (&due - &own.served).len() };
        let (shards, unserved) = divide(&survey);
        let first = own.members().iter().min().expect("it is a member");
        Self {
            shard_id: digest(&format!("shard {}", first.address())),
            is_settled: survey.is_settled(),
            held: own.holdings.held.len(),
            served: own.served.len(),
            failed: unserved.len(),
            waiting_for: why.filter(|_| waiting > 0),
            survey,
            shards,
            is_standing_down,
            is_promoted: false,
            verdicts,
            unserved,
            waiting,
        }
    }

    /// The other nodes of the list, and whether each answers.
    pub fn links(&self) -> impl Iterator<Item = (&Node, bool)> {
        let Survey { own, peers, .. } = &self.survey;
        let listed = peers.iter().filter(|(node, _)| own.list.contains(node));
        listed.map(|(node, peer)| (node, peer.reach == Reach::Up))
    }

    pub fn with_another_list(&self) -> impl Iterator<Item = &Facts> {
        self.survey.up().filter(|it| it.list != self.survey.own.list)
    }

    /// The address to which requests for each slot are sent if it is not served here. A slot that is
    /// served here has that of the node that will take it.
    pub fn elsewhere(&self) -> Vec<(String, SlotSet)> {
        let (survey, own) = (&self.survey, &self.survey.own);
        // The other node would only send the client back.
        let superior = survey.superior();
        let follows = own.role == Role::Replica || superior.is_some();
        let undecided =
            if follows { SlotSet::default() } else { &own.holdings.held & &self.unserved };
        let present = self.shards.iter().map(|it| (&it.primary, &it.slots - &undecided));
        let future =
            own.list.positions.iter().map(|it| (leader(survey, it), &it.slots & &own.served));
        let is_fit = |(node, slots): &(&Node, SlotSet)| {
            let is_replica = survey.last_word_of(node).is_some_and(|it| it.role == Role::Replica);
            **node != own.node && (!is_replica || superior == Some(node)) && !slots.is_empty()
        };
        present.chain(future).filter(is_fit).map(|(node, slots)| (node.address(), slots)).collect()
    }
}

/// Also gives the slots that are only guessed at.
fn divide(survey: &Survey) -> (Vec<Shard>, SlotSet) {
    let list = &survey.own.list;
    let leaders: Vec<_> = list.positions.iter().map(|it| (leader(survey, it), &it.slots)).collect();
    let mut owners: Vec<_> = leaders.iter().map(|it| (it.0.clone(), SlotSet::default())).collect();
    let mut left = SlotSet::all();
    let mut assign = |node: &Node, slots: &SlotSet| {
        let slots = slots & &left;
        left = &left - &slots;
        match owners.iter_mut().find(|it| it.0 == *node) {
            Some(owner) => owner.1 = &owner.1 | &slots,
            None if slots.is_empty() => {}
            None => owners.push((node.clone(), slots)),
        }
        left.clone()
    };
    let mut servers: Vec<_> = survey.up().collect();
    servers.sort_by_key(|it| (it.is_kin_of(&survey.own), rank_as_holder(it)));
    let mut unserved = assign(&survey.own.node, &survey.own.served);
    for server in servers.iter().rev() {
        unserved = assign(&server.node, &server.served);
    }
    for facts in survey.present().filter(|it| it.role == Role::Primary) {
        facts
            .holdings
            .arrived()
            .into_iter()
            .for_each(|slots| unserved = assign(&facts.node, slots));
    }
    let is_barred =
        |node| survey.peers.get(node).is_some_and(|it| matches!(it.reach, Reach::Barred(_)));
    for (node, slots) in leaders.iter().filter(|it| is_barred(it.0)) {
        unserved = assign(node, slots);
    }
    survey.speakers().for_each(|it| _ = assign(&it.node, &it.served));
    leaders.iter().for_each(|(node, slots)| _ = assign(node, slots));

    let is_owner = |node: &Node| owners.iter().any(|it| it.0 == *node);
    let shard = |(place, (primary, slots)): (usize, &(Node, SlotSet))| {
        let members = list.positions.get(place).into_iter().flat_map(|it| &it.members);
        Shard {
            replicas: members.filter(|it| *it != primary && !is_owner(it)).cloned().collect(),
            primary: primary.clone(),
            ranges: slots.ranges().collect(),
            slots: slots.clone(),
        }
    };
    (owners.iter().enumerate().map(shard).collect(), unserved)
}
