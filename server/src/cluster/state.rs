//! What a cluster node keeps, and the review that turns it into routes and a report.
//!
//! A review only ever stops the node from serving. To begin, see `arbiter`.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use ebbcache_engine::dispatch::Engine;
use ebbcache_engine::error::CommandError;
use ebbcache_engine::keyspace::{Ownership, Routes};
use ebbcache_engine::slots::SlotSet;
use parking_lot::{Mutex, RwLock};
use tokio::sync::{Notify, watch};

use super::facts::{Facts, Role};
use super::list::List;
use super::node::Node;
use super::outbox::{MESSAGE_BYTES, Message, Outbox};
use super::report::Report;
use super::survey::{Peer, Reach, Survey};
use super::{news, rules};
use crate::settings::{CurrentSettings, Settings};
use crate::snapshots::LOADING;

/// An outbox holds this much, or this fraction of the process's memory if that is less.
const OUTBOX_BYTES_MAX: usize = 32 << 20;
const OUTBOX_DIVISOR: usize = 32;

/// What the tasks that link to a node share with others.
#[derive(Default)]
pub struct Link {
    pub outbox: Mutex<Outbox>,
    /// There is something to tell or to ask.
    pub poked: Notify,
    /// There is a message in the outbox.
    pub filled: Notify,
    /// The node has just started, so an attempt that began before may as well be given up.
    pub reborn: Notify,
    /// The run and number of the last batch of messages that came from it.
    pub delivered: Mutex<(u64, u64)>,
}

/// A handover in which this node gives slots up.
pub struct Giving {
    pub ticket: u64,
    pub taker: Node,
    pub slots: SlotSet,
    pub stage: Stage,
    /// The offset in the log that its replicas and its file must have for the next stage.
    pub offset: u64,
    pub deadline: Instant,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stage {
    Copying,
    Frozen,
    Committing,
    Released,
}

/// What the rest of the server says about this node.
pub struct Condition {
    pub is_replica: bool,
    pub is_ready: bool,
}

#[derive(Default)]
pub struct State {
    peers: BTreeMap<Node, Peer>,
    /// When it had loaded its data.
    pub began: Option<Instant>,
    /// It may include slots that are about to be held.
    pub served: SlotSet,
    serves_until_ms: u64,
    pub giving: Option<Giving>,
    /// From when it is a replica until its promotion has been recorded.
    pub has_followed: bool,
    /// Why the last attempt to take slots over has failed.
    pub setback: Option<String>,
    asked_all_at: Option<Instant>,
    /// The slots whose requests have nowhere to go, and those of them that still wait, until when.
    homeless: SlotSet,
    paused: Option<(SlotSet, Instant)>,
}

pub struct Cluster {
    engine: Arc<Engine>,
    settings: Arc<CurrentSettings>,
    pub(super) state: Mutex<State>,
    /// One for each of the peers. It is locked after the state.
    pub(super) links: RwLock<BTreeMap<Node, Arc<Link>>>,
    pub(super) reports: watch::Sender<Arc<Report>>,
    /// Asks for a review.
    pub(super) stirred: Notify,
    pub messages_dropped: AtomicU64,
    pub keys_received: AtomicU64,
}

/// What is to follow a review.
#[derive(Default)]
pub struct Aftermath {
    pub has_new_routes: bool,
    pub has_stopped_serving: bool,
}

impl Cluster {
    /// `None` on a server on its own.
    pub fn new(engine: &Arc<Engine>, settings: &Arc<CurrentSettings>) -> Option<Self> {
        let cluster = &settings.get().cluster;
        let run = engine.keyspace.clock().now_nanos() / 1000;
        let own = Facts::at_start(cluster.own.clone()?, Arc::clone(&cluster.list), run).into();
        let (peers, at, timeout) = (BTreeMap::new(), Instant::now(), cluster.timeout());
        Some(Self {
            engine: Arc::clone(engine),
            settings: Arc::clone(settings),
            state: Mutex::default(),
            links: RwLock::default(),
            reports: watch::Sender::new(Report::new(Survey { own, peers, at, timeout }).into()),
            stirred: Notify::new(),
            messages_dropped: 0.into(),
            keys_received: 0.into(),
        })
    }

    pub fn report(&self) -> Arc<Report> {
        Arc::clone(&self.reports.borrow())
    }

    pub fn ownership(&self) -> &Ownership {
        self.engine.keyspace.ownership().expect("a cluster node has one")
    }

    /// Queues a message for every other node.
    pub fn publish(&self, channel: &[u8], text: &[u8]) {
        let (links, keyspace) = (self.links.read(), &self.engine.keyspace);
        if links.is_empty() {
            return;
        }
        let (held, mut dropped) = (keyspace.new_held(), links.len());
        if keyspace.try_hold(&held, channel.len() + text.len() + MESSAGE_BYTES) {
            let message = Arc::new(Message { channel: channel.into(), text: text.into(), held });
            let bytes_max = OUTBOX_BYTES_MAX.min(keyspace.capacity() / OUTBOX_DIVISOR);
            for link in links.values().filter(|it| it.outbox.lock().push(&message, bytes_max)) {
                link.filled.notify_one();
                dropped -= 1;
            }
        }
        self.messages_dropped.fetch_add(dropped as u64, Relaxed);
    }

    /// Follows `REPLICAOF NO ONE`. A primary that has given way to another counts as promoted anew.
    pub fn note_order_to_lead(&self) {
        self.state.lock().has_followed |= self.report().survey.superior().is_some();
        self.stirred.notify_one();
    }

    /// Has every link ask its node again. Gives the time that their answers will be no older than.
    pub(super) fn ask_all(&self) -> Instant {
        let now = *self.state.lock().asked_all_at.insert(Instant::now());
        self.links.read().values().for_each(|link| link.poked.notify_one());
        now
    }

    /// Takes in a call from another node, with its facts if they are new. Gives the link to it,
    /// unless it is a stranger.
    pub(super) fn note_call(&self, node: &Node, facts: Option<Facts>) -> Option<Arc<Link>> {
        let (own, mut state) = (Arc::clone(&self.report().survey.own), self.state.lock());
        if *node != own.node && facts.as_ref().is_some_and(|it| it.is_kin_of(&own)) {
            self.add_peer(&mut state, node);
        }
        let (peer, link) = (state.peers.get_mut(node)?, Arc::clone(self.links.read().get(node)?));
        let is_reborn = |it: &Facts| peer.facts.as_ref().is_none_or(|old| old.run != it.run);
        if peer.reach.fault().is_some() && facts.as_ref().is_some_and(is_reborn) {
            peer.reach = Reach::Untried;
            link.outbox.lock().open();
            link.reborn.notify_waiters();
        }
        self.note_sign(peer, facts);
        Some(link)
    }

    /// Takes in the answer to a question that was `asked` then.
    pub(super) fn note_answer(
        &self,
        node: &Node,
        asked: Instant,
        offset: i64,
        facts: Option<Facts>,
    ) {
        let state = &mut *self.state.lock();
        let Some(peer) = state.peers.get_mut(node) else { return };
        if peer.reach != Reach::Up || peer.answered < state.asked_all_at {
            self.stirred.notify_one();
        }
        (peer.reach, peer.answered, peer.offset) = (Reach::Up, Some(asked), offset);
        self.note_sign(peer, facts);
    }

    fn note_sign(&self, peer: &mut Peer, facts: Option<Facts>) {
        peer.last_sign = Instant::now();
        let is_newer = |new: &Facts| {
            let old = peer.facts.as_deref();
            old.is_none_or(|old| old != new && (old.run != new.run || old.version <= new.version))
        };
        if let Some(facts) = facts.filter(is_newer) {
            peer.facts = Some(facts.into());
            self.stirred.notify_one();
        }
    }

    pub(super) fn note_fault(&self, node: &Node, reach: Reach) {
        let mut state = self.state.lock();
        let Some(peer) = state.peers.get_mut(node) else { return };
        if let Reach::Barred(_) = reach {
            peer.last_sign = Instant::now();
        }
        if std::mem::replace(&mut peer.reach, reach) != peer.reach {
            self.stirred.notify_one();
        }
    }

    fn add_peer(&self, state: &mut State, node: &Node) {
        if !state.peers.contains_key(node) {
            let (reach, last_sign) = (Reach::Untried, Instant::now());
            let peer = Peer {
                facts: None,
                reach,
                answered: None,
                last_sign,
                offset: 0,
                is_replaced: false,
            };
            state.peers.insert(node.clone(), peer);
            self.links.write().insert(node.clone(), Arc::default());
            self.stirred.notify_one();
        }
    }

    /// Links to the nodes that have or may have slots, and to those of the cluster that still call.
    fn choose_peers(&self, state: &mut State, survey: &Survey) {
        let own = &*survey.own;
        let former = survey.reference().into_iter().flat_map(|it| it.settled.nodes());
        let callers = survey.peers.iter().filter(|(node, peer)| {
            peer.facts.as_ref().is_some_and(|it| it.is_kin_of(own)) && !survey.has_given_up(node)
        });
        let giver = own.holdings.arrival.as_ref().and_then(|it| Node::parse(&it.from).ok());
        let partners = Vec::from_iter(survey.takers().map(|it| it.0).chain(giver));
        let named = own.list.nodes().chain(own.settled.nodes()).chain(former).chain(&partners);
        let mut wanted: BTreeSet<_> = named.chain(callers.map(|it| it.0)).collect();
        wanted.remove(&own.node);
        wanted.iter().for_each(|node| self.add_peer(state, node));
        if state.peers.len() > wanted.len() {
            state.peers.retain(|node, _| wanted.contains(node));
            self.links.write().retain(|node, _| wanted.contains(node));
            self.stirred.notify_one();
        }
    }

    fn own_facts(&self, state: &mut State, settings: &Settings, condition: Condition) -> Facts {
        let holdings = self.ownership().holdings();
        state.has_followed |= condition.is_replica;
        state.served = &state.served & &holdings.kept();
        Facts {
            node: settings.cluster.own.clone().expect("a cluster node stays one"),
            role: match state.began.is_some() && condition.is_ready && !state.has_followed {
                _ if condition.is_replica => Role::Replica,
                true => Role::Primary,
                false => Role::Unready,
            },
            list: Arc::clone(&settings.cluster.list),
            settled: List::parse(&holdings.settled).unwrap_or_default(),
            served: &state.served & &holdings.held,
            giving: state.giving.as_ref().map(|it| it.ticket),
            holdings,
            ..Facts::clone(&self.report().survey.own)
        }
    }

    /// `condition` is asked under the lock, so that of two reviews the later has the later answer.
    pub(super) fn review(&self, condition: impl FnOnce() -> Condition) -> Aftermath {
        let state = &mut *self.state.lock();
        let (settings, before) = (self.settings.get(), self.report());
        let own = self.own_facts(state, &settings, condition());
        let now_ms = self.engine.keyspace.clock().now_ms();
        let (at, timeout) = (Instant::now(), settings.cluster.timeout());
        let mut survey = Survey { own: own.into(), peers: state.peers.clone(), at, timeout };
        self.choose_peers(state, &survey);
        for peer in state.peers.values_mut() {
            let has_successor = || peer.facts.as_deref().is_some_and(|it| survey.has_successor(it));
            peer.is_replaced = peer.reach != Reach::Up && (peer.is_replaced || has_successor());
        }
        survey.peers.clone_from(&state.peers);

        let has_lapsed = now_ms > state.serves_until_ms && before.served > 0;
        let stands_down = has_lapsed || rules::standing_down(&survey).is_some();
        let lease_ms = survey.lease().as_millis().try_into().unwrap_or(u64::MAX);
        let leaders = survey.leaders();
        let own = Arc::make_mut(&mut survey.own);
        if stands_down {
            (state.served, own.served) = Default::default();
        }
        own.leaders = leaders;
        let has_news = *own != *before.survey.own;
        own.version += u64::from(has_news);

        let mut report = Report::new(survey);
        report.is_promoted = state.has_followed && report.survey.own.role == Role::Unready;
        if let (Some(why), Some(setback)) = (&mut report.waiting_for, &state.setback) {
            *why = format!("{why} ({setback})");
        }
        state.serves_until_ms = now_ms.saturating_add(lease_ms);
        let has_new_routes =
            self.ownership().set_routes(state.routes(&report), state.serves_until_ms);
        news::log_changes(&before, &report);
        self.reports.send_replace(report.into());
        if has_news {
            self.links.read().values().for_each(|link| link.poked.notify_one());
        }
        Aftermath { has_new_routes, has_stopped_serving: stands_down && before.served > 0 }
    }
}

impl State {
    /// A slot that has just lost its home will most often have one again in a moment. So its requests
    /// wait, for the timeout at most, and are refused only after that.
    fn routes(&mut self, report: &Report) -> Routes {
        let (Survey { own, at, timeout, .. }, elsewhere) = (&report.survey, report.elsewhere());
        let housed = elsewhere.iter().fold(own.served.clone(), |all, (_, slots)| &all | slots);
        let mut homeless = &SlotSet::all() - &housed;
        own.holdings.arrived().into_iter().for_each(|slots| homeless = &homeless | slots);
        let refusal = match (self.began, &report.waiting_for) {
            (None, _) => {
                homeless = SlotSet::default();
                LOADING
            }
            (_, Some(why)) => {
                CommandError::text(format!("CLUSTERDOWN Hash slot not served: {why}"))
            }
            (_, None) => CommandError::new("CLUSTERDOWN Hash slot not served"),
        };
        let fresh = &homeless - &self.homeless;
        self.paused = match self.paused.take().filter(|(_, until)| at < until) {
            Some((slots, until)) if fresh.is_empty() => Some((&slots & &homeless, until)),
            Some((slots, _)) => Some((&(&slots | &fresh) & &homeless, *at + *timeout)),
            None => Some((fresh, *at + *timeout)),
        };
        self.homeless = homeless;
        Routes {
            served: self.served.clone(),
            is_replica: own.role == Role::Replica,
            paused: self.paused.as_ref().map(|it| it.0.clone()).unwrap_or_default(),
            elsewhere,
            refusal,
        }
    }
}
