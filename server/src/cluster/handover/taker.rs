//! The side of the node that is to have the slots. It takes part in one handover at a time.

use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use ebbcache_engine::slots::{Arrival, Holdings, SlotSet};
use ebbcache_protocol::Frame;
use rand::seq::IndexedRandom;
use tokio::time::{sleep, timeout};

use crate::cluster::arbiter::latest_stamp;
use crate::cluster::dial::{dial, refusal};
use crate::cluster::facts::{Facts, Role};
use crate::cluster::node::Node;
use crate::cluster::report::Report;
use crate::cluster::review::{ask_for_safety, is_safe, review};
use crate::cluster::rules;
use crate::cluster::state::Cluster;
use crate::cluster::steward::Steward;
use crate::cluster::survey::Reach;
use crate::outgoing::Outgoing;
use crate::server::Server;

/// Each handover costs the giver a scan of all its keys, and freezes all its slots at once.
const SLOTS_MAX: usize = 2048;
/// So many changed keys are sent in a few milliseconds.
const FEW_KEYS: i64 = 1024;
/// If writes outpace the copy, the slots are frozen after so many steps that gain nothing.
const FUTILE_STEPS_MAX: usize = 8;
const SAFETY_PERIOD: Duration = Duration::from_millis(1);
/// The pause after a failure doubles from the first to the second.
const RETRY_PAUSES: (Duration, Duration) = (Duration::from_millis(50), Duration::from_secs(10));
const NOT_YET: &str = "TRYAGAIN";
const SILENT: &str = "it does not answer";
const BEHIND: &str = "a replica or the disk here is behind";
/// A shorter wait for replicas and files is not worth a line in the log.
const BEHIND_UNTOLD: Duration = Duration::from_secs(1);

struct Taker<'a> {
    server: &'static Server,
    cluster: &'a Cluster,
    steward: Steward,
    /// The handover that it has just asked to be committed, and until when that counts as just.
    committed: Option<(u64, Instant)>,
}

struct Giver {
    connection: Outgoing,
    ticket: u64,
    patience: Duration,
}

fn cause(fault: impl Into<Reach>) -> String {
    fault.into().fault().unwrap_or_default().into()
}

impl Giver {
    async fn ask(&mut self, step: &[&str], bytes_max: usize) -> Result<Frame, String> {
        let ticket = self.ticket.to_string();
        let words = [&["CLUSTER", "HANDOVER", &ticket], step].concat();
        let Self { connection, patience, .. } = self;
        timeout(*patience, connection.send(&words)).await.or(Err(SILENT))?.map_err(cause)?;
        // A huge value may take any time, as long as it keeps coming.
        let answer = loop {
            let received = connection.unread_bytes();
            match timeout(*patience, connection.read_reply(bytes_max)).await {
                Ok(answer) => break answer,
                Err(_) if connection.unread_bytes() > received => {}
                Err(_) => return Err(SILENT.into()),
            }
        };
        match answer.map_err(cause)? {
            answer @ Frame::Error(_) => Err(cause(refusal(&answer))),
            answer => Ok(answer),
        }
    }

    async fn tell(&mut self, step: &[&str]) -> Result<(), String> {
        self.ask(step, 1 << 10).await.map(drop)
    }
}

pub async fn run(server: &'static Server, cluster: &Cluster) {
    let mut taker = Taker { server, cluster, steward: Steward::new(server), committed: None };
    let has_work = |report: &Report| {
        !report.is_standing_down
            && match &report.survey.own.holdings.arrival {
                Some(it) => !it.is_whole || rules::is_given(&report.survey, it).is_some(),
                None => report.waiting > 0 && !rules::offers(&report.survey).is_empty(),
            }
    };
    let mut pause = RETRY_PAUSES.0;
    loop {
        let report = cluster.await_report(has_work).await;
        if let Some(arrival) = &report.survey.own.holdings.arrival {
            if taker.conclude(&report, arrival).await.is_err() {
                sleep(RETRY_PAUSES.0).await;
            }
            continue;
        }
        let offers = rules::offers(&report.survey);
        // At random, so that a giver that keeps failing holds up no other.
        let (giver, slots) = offers.choose(&mut rand::rng()).expect("there is an offer");
        match taker.take(giver, slots.iter().take(SLOTS_MAX).collect()).await {
            Ok(()) => (cluster.state.lock().setback, pause) = (None, RETRY_PAUSES.0),
            Err(cause) if cause.contains(NOT_YET) => sleep(RETRY_PAUSES.0).await,
            Err(cause) => {
                cluster.state.lock().setback =
                    Some(format!("the handover from {giver} failed: {cause}"));
                review(server);
                // A part is of no use, and takes memory. If this fails, the next round tries again.
                _ = taker.steward.edit(|it| _ = it.arrival.take_if(|it| !it.is_whole)).await;
                let has_arrival = |it: &Report| it.survey.own.holdings.arrival.is_some();
                let is_over = |it: &Report| has_arrival(it) || rules::offers(&it.survey) != offers;
                _ = timeout(pause, cluster.await_report(is_over)).await;
                pause = (2 * pause).min(RETRY_PAUSES.1);
            }
        }
    }
}

impl Taker<'_> {
    /// Ends with the request to commit. Its answer may be lost, so `conclude` goes by the facts.
    async fn take(&mut self, node: &Node, slots: SlotSet) -> Result<(), String> {
        let (settings, own) =
            (self.server.settings(), self.cluster.report().survey.own.node.to_string());
        let patience = settings.cluster.timeout();
        let connection = timeout(patience, dial(&settings, node)).await.or(Err(SILENT))?;
        let ticket = rand::random::<u64>() >> 1;
        let mut giver = Giver { connection: connection.map_err(cause)?, ticket, patience };
        giver.tell(&["BEGIN", &own, &slots.to_string()]).await?;
        let arrival = Arrival { slots, from: node.to_string(), ticket, is_whole: false };
        let outcome = self.copy(&mut giver, arrival).await;
        if outcome.is_err() {
            // It gives up by itself in any case, but only after the timeout.
            _ = giver.connection.send(&["CLUSTER", "HANDOVER", &ticket.to_string(), "ABORT"]).await;
        }
        outcome
    }

    async fn copy(&mut self, giver: &mut Giver, arrival: Arrival) -> Result<(), String> {
        let (server, keyspace) = (self.server, &self.server.engine.keyspace);
        let (flushes, ticket) = (keyspace.flushes(), arrival.ticket);
        self.steward.edit(move |it| it.arrival = Some(arrival.clone())).await?;
        self.catch_up(giver).await?;
        self.freeze(giver).await?;
        let deadline = Instant::now() + giver.patience;
        while self.step(giver).await? != 0 {}
        if keyspace.flushes() != flushes {
            return Err(format!("{NOT_YET}, since this node has been flushed"));
        }
        let complete = move |it: &mut Holdings| {
            it.arrival.iter_mut().for_each(|it| it.is_whole |= it.ticket == ticket);
        };
        self.steward.edit(complete).await?;
        let offset = ask_for_safety(server);
        while !self.is_backed(offset) {
            (Instant::now() < deadline).then_some(()).ok_or(BEHIND)?;
            sleep(SAFETY_PERIOD).await;
        }
        self.committed = Some((ticket, Instant::now() + giver.patience));
        giver.tell(&["COMMIT"]).await
    }

    /// Whether the file and the replicas have the arrival, which is in the log by `offset`. A replica
    /// counts if it is connected, or if it is listed and answers.
    fn is_backed(&self, offset: u64) -> bool {
        let report = self.cluster.report();
        let own = &*report.survey.own;
        let is_replica = |it: &&Facts| it.role == Role::Replica && it.is_sibling_of(own);
        let has_it = |it: &Facts| it.holdings.arrival == own.holdings.arrival;
        is_safe(self.server, offset) && report.survey.up().filter(is_replica).all(has_it)
    }

    /// The freeze is short only if the replicas and files of both nodes are in step before it.
    async fn freeze(&mut self, giver: &mut Giver) -> Result<(), String> {
        let (offset, since) = (ask_for_safety(self.server), Instant::now());
        loop {
            let outcome = match self.is_backed(offset) {
                true => giver.tell(&["FREEZE"]).await,
                false => Err(BEHIND.into()),
            };
            match outcome {
                Err(cause) if cause == BEHIND || cause.contains(NOT_YET) => {
                    let is_long = since.elapsed() > BEHIND_UNTOLD;
                    self.cluster.state.lock().setback = is_long.then_some(cause);
                }
                outcome => return outcome,
            }
            sleep(10 * SAFETY_PERIOD).await;
            self.catch_up(giver).await?;
        }
    }

    /// Takes keys until few are left, or until it is plain that no fewer will be.
    async fn catch_up(&mut self, giver: &mut Giver) -> Result<(), String> {
        let (mut least, mut futile_steps) = (i64::MAX, 0);
        while least > FEW_KEYS && futile_steps < FUTILE_STEPS_MAX {
            match self.step(giver).await? {
                ..0 => {}
                left if left < least => least = left,
                _ => futile_steps += 1,
            }
        }
        Ok(())
    }

    /// Gives the number of keys that are left, or -1 while that is not known.
    async fn step(&mut self, giver: &mut Giver) -> Result<i64, String> {
        let keyspace = &self.server.engine.keyspace;
        // The keys are in memory as a reply, as commands and as data.
        let answer = giver.ask(&["NEXT"], keyspace.headroom() / 3).await?;
        let parts = if let Frame::Array(parts) = &answer { &parts[..] } else { &[] };
        let [Frame::Integer(left), Frame::Bulk(commands)] = parts else {
            return Err(cause(refusal(&answer)));
        };
        let held = keyspace.new_held();
        held.set(commands.len());
        let count = self.steward.store(commands).await?;
        self.cluster.keys_received.fetch_add(count as u64, Relaxed);
        Ok(*left)
    }

    /// Holds what has arrived, or drops it.
    async fn conclude(&mut self, report: &Report, arrival: &Arrival) -> Result<(), String> {
        let Arrival { slots, from, ticket, is_whole } = arrival.clone();
        let is_given = |report: &Report| rules::is_given(&report.survey, arrival);
        if !is_whole || is_given(report) == Some(false) {
            if is_whole && is_given(&*self.cluster.confirmed_report().await) != Some(false) {
                return Ok(());
            }
            return self
                .steward
                .edit(move |it| _ = it.arrival.take_if(|it| it.ticket == ticket))
                .await;
        }
        // After any longer wait, the slots are served only once no other node has a claim.
        if self.committed.is_some_and(|it| it.0 == ticket && Instant::now() < it.1) {
            let mut state = self.cluster.state.lock();
            state.served = &state.served | &slots;
        }
        let gained_at = latest_stamp(self.server, report);
        let reference = report.survey.reference().map(|it| std::sync::Arc::clone(&it.holdings));
        let adopt = move |it: &mut Holdings| {
            let Some(arrival) = it.arrival.take_if(|it| it.ticket == ticket) else { return };
            (it.held, it.gained_at) = (&it.held | &arrival.slots, gained_at);
            if let Some(reference) = reference.as_ref().filter(|_| it.settled.is_empty()) {
                (it.settled, it.settled_at) = (reference.settled.clone(), reference.settled_at);
                it.promoted_at = it.promoted_at.max(gained_at);
            }
        };
        self.steward.edit(adopt).await?;
        tracing::info!("took {} slots over from {from}", slots.len());
        Ok(())
    }
}
