//! The two tasks that link to one other node, each on a connection of its own.
//!
//! One keeps asking for the node's facts, and tells this node's when they are new. The other carries
//! published messages, so that a huge one makes no node seem dead. A batch of them is sent until it is
//! answered, and has a number by which the other side knows it again. So a connection that breaks
//! loses no message, and neither repeats nor reorders any.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use ebbcache_protocol::Frame;
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};

use super::dial::{REPLY_BYTES_MAX, dial, refusal};
use super::facts::Facts;
use super::news;
use super::node::Node;
use super::outbox::Message;
use super::state::{Cluster, Link};
use super::survey::Reach;
use crate::outgoing::Outgoing;
use crate::server::Server;

/// A node that has just started can count on hearing from the others within twice this.
pub const REDIAL_PAUSE: Duration = Duration::from_millis(250);
/// Before a connection that has broken is made again.
const BREAK_PAUSE: Duration = Duration::from_millis(10);

/// A connection, and what has been said on it.
struct Talk {
    connection: Outgoing,
    /// The stamps of this node's facts, and of the other's.
    told: String,
    heard: String,
    has_links: bool,
}

struct Caller<'a> {
    server: &'a Server,
    node: &'a Node,
    /// Only one that has worked.
    talk: Option<Talk>,
    batch: (u64, Vec<Arc<Message>>),
}

pub async fn keep(server: &Server, cluster: &Cluster, node: &Node, link: &Link) {
    let caller = || Caller { server, node, talk: None, batch: (0, Vec::new()) };
    tokio::join!(trade_facts(caller(), cluster, link), carry_messages(caller(), cluster, link));
}

async fn trade_facts(mut caller: Caller<'_>, cluster: &Cluster, link: &Link) {
    let (node, mut is_down, mut first_asked) = (caller.node, false, None);
    loop {
        let (settings, asked) = (caller.server.settings(), Instant::now());
        let patience = settings.cluster.timeout();
        let may_retry = first_asked.get_or_insert(asked).elapsed() < patience && !is_down;
        let attempt = async {
            if is_down {
                sleep(REDIAL_PAUSE).await;
            }
            timeout(patience, caller.exchange(cluster)).await
        };
        let outcome = tokio::select! {
            outcome = attempt => Some(outcome),
            () = link.reborn.notified(), if is_down => None,
        };
        is_down = false;
        let fault = match outcome {
            Some(Ok(Ok((offset, facts)))) => {
                first_asked = None;
                news::log_overflow(node, link.outbox.lock().open());
                cluster.note_answer(node, asked, offset, facts);
                let beat = until_next_beat(caller.server, settings.cluster.heartbeat());
                _ = timeout(beat, caller.rest(&link.poked)).await;
                continue;
            }
            None => continue,
            // Sentinel closes the connections of a server whose role it changes.
            Some(Ok(Err(Reach::Broken(_)))) if may_retry => {
                sleep(BREAK_PAUSE).await;
                continue;
            }
            Some(Ok(Err(fault))) => fault,
            Some(Err(_)) => Reach::Silent("no answer within cluster-node-timeout".into()),
        };
        if !matches!(fault, Reach::Silent(_)) {
            let dropped = link.outbox.lock().close();
            cluster.messages_dropped.fetch_add(dropped as u64, Relaxed);
        }
        cluster.note_fault(node, fault);
        is_down = true;
    }
}

async fn carry_messages(mut caller: Caller<'_>, cluster: &Cluster, link: &Link) {
    static BATCHES: AtomicU64 = AtomicU64::new(1);
    loop {
        caller.batch = (BATCHES.fetch_add(1, Relaxed), link.outbox.lock().take_batch());
        if caller.batch.1.is_empty() {
            caller.rest(&link.filled).await;
        } else if !caller.deliver(cluster, link).await {
            cluster.messages_dropped.fetch_add(caller.batch.1.len() as u64, Relaxed);
        }
    }
}

/// All links beat at once, on all nodes, so that an idle node wakes seldom.
fn until_next_beat(server: &Server, period: Duration) -> Duration {
    let into_period = u128::from(server.engine.keyspace.clock().now_ms()) % period.as_millis();
    period - Duration::from_millis(into_period as u64)
}

impl Caller<'_> {
    /// Until there is something to say, or the other node hangs up.
    async fn rest(&mut self, work: &Notify) {
        let Some(talk) = &mut self.talk else { return work.notified().await };
        tokio::select! {
            () = work.notified() => {}
            _ = talk.connection.read_reply(0) => self.talk = None,
        }
    }

    /// False if the node is not running, or answers otherwise and yet keeps refusing this batch.
    async fn deliver(&mut self, cluster: &Cluster, link: &Link) -> bool {
        let bytes = self.batch.1.iter().map(|it| it.held.bytes()).sum();
        let (mut pause, mut refused_since) = (BREAK_PAUSE, None);
        loop {
            let settings = self.server.settings();
            let sending = timeout(settings.cluster.time_to_send(bytes), self.exchange(cluster));
            if let Ok(Ok(_)) = sending.await {
                return true;
            }
            let answers = cluster.report().survey.find(self.node).is_some();
            refused_since = answers.then(|| refused_since.unwrap_or_else(Instant::now));
            let is_refused = |since: Instant| since.elapsed() > 2 * settings.cluster.timeout();
            if link.outbox.lock().is_closed() || refused_since.is_some_and(is_refused) {
                return false;
            }
            sleep(pause).await;
            pause = REDIAL_PAUSE.min(2 * pause);
        }
    }

    /// Gives the other node's offset, and its facts if they are new.
    async fn exchange(&mut self, cluster: &Cluster) -> Result<(i64, Option<Facts>), Reach> {
        let mut talk = match self.talk.take() {
            Some(talk) => talk,
            None => {
                let connection = dial(&self.server.settings(), self.node).await?;
                Talk { connection, told: String::new(), heard: String::new(), has_links: true }
            }
        };
        let own = Arc::clone(&cluster.report().survey.own);
        let mut answer = None;
        if talk.has_links {
            answer = talk.ask(&own, &self.batch).await?;
            talk.has_links = answer.is_some();
        }
        let (offset, facts) = match answer {
            Some(answer) => answer,
            None => (0, Some(talk.ask_unlinked(std::mem::take(&mut self.batch.1)).await?)),
        };
        if let Some(other) = facts.as_ref().map(|it| &it.node).filter(|it| *it != self.node) {
            return Err(Reach::Closed(format!("the node at that address is {other}")));
        }
        self.batch.1.clear();
        self.talk = Some(talk);
        Ok((offset, facts))
    }
}

impl Talk {
    /// `None` from a release that has no links.
    async fn ask(
        &mut self,
        own: &Facts,
        (number, messages): &(u64, Vec<Arc<Message>>),
    ) -> Result<Option<(i64, Option<Facts>)>, Reach> {
        let is_told = std::mem::replace(&mut self.told, own.stamp()) == self.told;
        let facts = if is_told { String::new() } else { own.to_string() };
        let head = [own.node.to_string(), facts, own.run.to_string(), number.to_string()];
        let mut words = vec![&b"CLUSTER"[..], b"LINK", self.heard.as_bytes()];
        words.extend(head.iter().map(String::as_bytes));
        words.extend(messages.iter().flat_map(|it| [&*it.channel, &*it.text]));
        let answer = self.connection.call(&words, REPLY_BYTES_MAX).await?;
        let parts = match &answer {
            Frame::Error(error) if error.starts_with("ERR unknown subcommand") => return Ok(None),
            Frame::Array(parts) => &parts[..],
            _ => &[],
        };
        match parts {
            [Frame::Integer(offset), Frame::Null] if !self.heard.is_empty() => {
                Ok(Some((*offset, None)))
            }
            [Frame::Integer(offset), Frame::Bulk(text)] => {
                let facts = Facts::parse(text).ok_or_else(|| refusal(&answer))?;
                self.heard = facts.stamp();
                Ok(Some((*offset, Some(facts))))
            }
            _ => Err(refusal(&answer)),
        }
    }

    /// Such a node passes no message on, so it can be sent a plain `PUBLISH`.
    async fn ask_unlinked(&mut self, messages: Vec<Arc<Message>>) -> Result<Facts, Reach> {
        for message in &messages {
            self.connection.send(&[&b"PUBLISH"[..], &message.channel, &message.text]).await?;
        }
        for _ in &messages {
            self.connection.read_reply(REPLY_BYTES_MAX).await?;
        }
        let answer = self.connection.call(&["CLUSTER", "NODES"], REPLY_BYTES_MAX).await?;
        let facts = if let Frame::Bulk(table) = &answer { Facts::of_unlinked(table) } else { None };
        facts.ok_or_else(|| refusal(&answer))
    }
}
