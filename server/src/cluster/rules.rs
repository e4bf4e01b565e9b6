//! What a primary may do about slots, given a survey. It is all pure.
//!
//! | The slot | What happens |
//! |---|---|
//! | Served here | It stays served whatever the list says, until it is handed over |
//! | Held, as after a restart or a promotion | Served once no other node has a better claim |
//! | Listed for this node, and served by another | Taken over, if that node's list agrees |
//! | Listed for this node, and held by none | Begun empty, once that is certain |
//! | Held, and served by a node with a better claim, now or since | Dropped, since the keys here are stale |
//!
//! A survey is made of answers from different moments, and a slot that moves between two of them
//! may seem to be in both places or in neither. So a verdict counts only if it is given again after
//! every node has been asked anew.

use std::collections::BTreeMap;

use ebbcache_engine::slots::{Arrival, SlotSet};

use super::facts::{Facts, Role};
use super::list::List;
use super::node::Node;
use super::survey::{Reach, Survey, rank_as_holder};

#[derive(Clone, Default, PartialEq)]
pub struct Verdicts {
    pub drop: SlotSet,
    pub serve: SlotSet,
    pub begin_empty: SlotSet,
    /// The list is to be recorded as the settled one.
    pub settle: bool,
}

impl Verdicts {
    pub fn and(&self, other: &Self) -> Self {
        Self {
            drop: &self.drop & &other.drop,
            serve: &self.serve & &other.serve,
            begin_empty: &self.begin_empty & &other.begin_empty,
            settle: self.settle && other.settle,
        }
    }
}

/// Slots that this node would serve, less those to which there is an objection.
struct Candidates<'a> {
    slots: SlotSet,
    /// The first objection.
    why: &'a mut Option<String>,
}

impl Candidates<'_> {
    fn strike(&mut self, slots: &SlotSet, why: impl FnOnce() -> String) {
        let left = &self.slots - slots;
        if left != self.slots {
            self.slots = left;
            self.why.get_or_insert_with(why);
        }
    }

    /// Strikes the slots that at least half of the listed nodes that answer are `against`.
    fn put_to_vote(&mut self, survey: &Survey, against: impl Fn(&List) -> SlotSet) {
        let mut camps = BTreeMap::<&str, (&Facts, usize)>::new();
        let voters = survey.up().filter(|it| survey.own.list.contains(&it.node));
        for voter in voters.chain([&*survey.own]) {
            camps.entry(&voter.list.text).or_insert((voter, 0)).1 += 1;
        }
        let voters: usize = camps.values().map(|camp| camp.1).sum();
        let objection = |&(voter, count): &(_, usize)| {
            let voter: &Facts = voter;
            (&against(&voter.list) & &self.slots, count, voter.node.clone())
        };
        let objections: Vec<_> = camps.values().map(objection).collect();
        for (slots, _, voter) in &objections {
            let is_outvoted = |&slot: &_| {
                let opposed = objections.iter().filter(|it| it.0.contains(slot));
                2 * opposed.map(|it| it.1).sum::<usize>() >= voters
            };
            let why = || format!("the list of {voter} gives them to another node");
            self.strike(&slots.iter().filter(is_outvoted).collect(), why);
        }
    }
}

/// Why this node cannot tell what that one `has`.
fn doubt(survey: &Survey, node: &Node, has: &str) -> String {
    let state = if survey.find(node).is_some() { "is not ready" } else { "does not answer" };
    format!("{node} {has} them, and {state}")
}

fn rivalry(node: &Node) -> String {
    format!("{node} is a primary of the same position")
}

/// Why this node may serve nothing at all, if that is so.
pub fn standing_down(survey: &Survey) -> Option<String> {
    match (survey.own.role, survey.superior()) {
        (Role::Replica, _) => Some("this node is a replica".into()),
        (Role::Unready, _) => Some("this node is not ready".into()),
        (_, Some(superior)) => Some(rivalry(superior)),
        _ if survey.lease().is_zero() => {
            Some("this primary is cut off from a replica and from most nodes".into())
        }
        _ => None,
    }
}

/// For a node that is not standing down. Also gives the first reason for which slots wait.
pub fn verdicts(survey: &Survey) -> (Verdicts, Option<String>) {
    let mut why = None;
    let outdated = outdated(survey);
    let verdicts = Verdicts {
        drop: &overtaken(survey) | &outdated,
        serve: &may_serve(survey, &mut why) - &outdated,
        begin_empty: may_begin_empty(survey, &mut why),
        settle: may_settle(survey),
    };
    (verdicts, why)
}

/// The slots that were seen in another position while this node was away with its keys.
fn outdated(survey: &Survey) -> SlotSet {
    let own = &*survey.own;
    let since = own.holdings.settled_at.max(own.holdings.gained_at);
    let is_later = |it: &&Facts| it.holdings.settled_at > since && it.settled != own.settled;
    let Some(later) = survey.reference().filter(is_later) else { return SlotSet::default() };
    let idle = &own.holdings.held - &own.served;
    own.members().iter().fold(idle, |slots, member| &slots - &later.settled.slots_of(member))
}

fn overtaken(survey: &Survey) -> SlotSet {
    let own = &*survey.own;
    let rivals = survey.heard().filter(|it| it.is_kin_of(own) && !it.is_sibling_of(own));
    rivals.fold(SlotSet::default(), |lost, rival| {
        let shared = &rival.served & &own.holdings.held;
        let defended = if rank_as_holder(rival) > rank_as_holder(own) {
            SlotSet::default()
        } else if rival.has_links() {
            own.served.clone()
        } else {
            // It will never ask for them.
            &own.served - &own.list.slots_of(&rival.node)
        };
        &lost | &(&shared - &defended)
    })
}

fn may_serve(survey: &Survey, why: &mut Option<String>) -> SlotSet {
    let own = &*survey.own;
    let mut candidates = Candidates { slots: &own.holdings.held - &own.served, why };
    if candidates.slots.is_empty() {
        return candidates.slots;
    }
    for other in survey.up().filter(|it| it.role != Role::Replica) {
        let node = &other.node;
        candidates.strike(&other.served, || format!("{node} serves them"));
        if !other.is_sibling_of(own) && rank_as_holder(other) > rank_as_holder(own) {
            candidates.strike(&other.holdings.held, || format!("{node} has newer keys of them"));
        }
    }
    for rival in survey.rivals_heard_of().filter(|it| it.serves) {
        candidates.strike(&SlotSet::all(), || rivalry(&rival.node));
    }
    for (node, slots) in survey.unheard(&own.list, |_| false) {
        candidates.strike(slots, || doubt(survey, node, "may have taken"));
    }
    candidates.put_to_vote(survey, |list| {
        survey.unheard(list, |_| false).fold(SlotSet::default(), |all, (_, slots)| &all | slots)
    });
    candidates.slots
}

fn may_begin_empty(survey: &Survey, why: &mut Option<String>) -> SlotSet {
    let own = &*survey.own;
    let slots = &own.list.slots_of(&own.node) - &own.holdings.kept();
    let mut candidates = Candidates { slots, why };
    if candidates.slots.is_empty() {
        return candidates.slots;
    }
    let awaited = |node: &Node| doubt(survey, node, "had");
    for other in survey.speakers() {
        let node = &other.node;
        let why = || match survey.find(node) {
            None => awaited(node),
            Some(_) if other.list != own.list => format!("{node} has them, under another list"),
            Some(_) => format!("{node} has yet to hand them over"),
        };
        candidates.strike(&other.holdings.held, why);
        other.holdings.arrived().into_iter().for_each(|slots| candidates.strike(slots, why));
    }
    for (taker, slots) in survey.takers().filter(|(taker, _)| survey.is_missed(taker)) {
        candidates.strike(slots, || awaited(&taker));
    }
    if let Some(reference) = survey.reference() {
        let is_left_out = |node: &Node| survey.has_given_up(node) && !reference.list.contains(node);
        for (node, slots) in survey.unheard(&reference.settled, is_left_out) {
            candidates.strike(slots, || awaited(node));
        }
        // In the middle of a change, any listed node may have any slot.
        for (node, _) in survey.unheard(&own.list, |_| reference.settled == own.list) {
            candidates.strike(&SlotSet::all(), || doubt(survey, node, "may have taken"));
        }
    } else if let Some(node) = possible_elder(survey) {
        candidates.strike(&SlotSet::all(), || doubt(survey, node, "may have"));
    }
    candidates.put_to_vote(survey, |list| &SlotSet::all() - &list.slots_of(&own.node));
    candidates.slots
}

/// When no node that answers has ever had slots: one that may have, so that the cluster is not new.
///
/// A list grows at its end. So it is a sign of a new cluster if the first position answers, and
/// another if most nodes do. One sign outweighs a node that is not running, and both a silent one.
fn possible_elder(survey: &Survey) -> Option<&Node> {
    let list = &survey.own.list;
    let answers = |node: &&Node| !survey.has_failed(node);
    let has_first = list.positions[0].members.iter().any(|it| answers(&it));
    let has_most = 2 * list.nodes().filter(answers).count() > list.nodes().count();
    let is_doubtful = |node: &&Node| match survey.peers[node].reach {
        Reach::Up => !survey.is_ready(node),
        Reach::Silent(_) => !(has_first && has_most),
        Reach::Closed(_) | Reach::Broken(_) => !(has_first || has_most),
        Reach::Untried | Reach::Barred(_) => false,
    };
    survey.peers.keys().find(is_doubtful)
}

/// Every node that is new to the list must have been seen, since it counts toward leases from then.
fn may_settle(survey: &Survey) -> bool {
    let own = &*survey.own;
    let has_settled = own.holdings.settled_at > 0;
    let has_run = |node| survey.find(node).is_some() || (has_settled && own.settled.contains(node));
    !(has_settled && own.settled == own.list && own.holdings.given.is_empty())
        && survey.is_settled()
        && own.list.nodes().all(has_run)
}

/// The nodes that would hand slots to this one, each with the slots.
pub fn offers(survey: &Survey) -> Vec<(Node, SlotSet)> {
    let own = &*survey.own;
    let wanted = &own.list.slots_of(&own.node) - &own.holdings.held;
    let givers =
        survey.up().filter(|it| it.has_links() && it.is_kin_of(own) && !it.is_sibling_of(own));
    let offer =
        |it: &Facts| (it.node.clone(), &(&wanted & &it.served) & &it.list.slots_of(&own.node));
    givers.map(offer).filter(|(_, slots)| !slots.is_empty()).collect()
}

/// Whether the giver has let go of slots that have arrived whole. `None` while that is not known.
pub fn is_given(survey: &Survey, arrival: &Arrival) -> Option<bool> {
    let deciders = survey.up().filter(|it| it.role == Role::Primary);
    if deciders.clone().any(|it| it.giving == Some(arrival.ticket)) {
        return None;
    }
    if deciders.clone().any(|it| it.holdings.receipts.contains(&arrival.ticket)) {
        return Some(true);
    }
    let Ok(giver) = Node::parse(&arrival.from) else { return Some(false) };
    let is_heard = deciders.clone().any(|it| it.node == giver || it.shares_position_with(&giver));
    let is_held = deciders.clone().any(|it| !(&it.served & &arrival.slots).is_empty());
    let may_be_promoted = || survey.up().any(|it| it.shares_position_with(&giver));
    (is_heard || is_held || (survey.has_given_up(&giver) && !may_be_promoted())).then_some(false)
}
