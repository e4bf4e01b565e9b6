//! The side of the node that has the slots: `CLUSTER HANDOVER`.

use std::time::{Duration, Instant};

use ebbcache_engine::slots::{Holdings, SlotSet};

use crate::cluster::holding;
use crate::cluster::node::Node;
use crate::cluster::review::{ask_for_safety, is_safe, resume_clients, review};
use crate::cluster::state::{Cluster, Giving, Stage};
use crate::commands::prelude::*;
use crate::server::Server;

/// A taker that is down for longer than so many other handovers take drops what it has.
const RECEIPTS_MAX: usize = 64;
const WATCH_PERIOD: Duration = Duration::from_millis(2);
const GIVEN_UP: CommandError = CommandError::new("ERR the handover has been given up");
const BEHIND: CommandError = CommandError::new("TRYAGAIN a replica or the disk is behind");

pub fn handover(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result {
    let server = cx.host::<Client>().server;
    let cluster = server.cluster.as_ref().ok_or(CommandError::NO_CLUSTER)?;
    let ticket = args.integer_in(0..=i64::MAX)? as u64;
    let deadline = Instant::now() + server.settings().cluster.timeout();
    match args.keyword().as_deref() {
        Some(b"begin") => {
            let mut word = || str::from_utf8(args.bytes()?).or(Err(CommandError::SYNTAX));
            let taker = Node::parse(word()?).map_err(refusal)?;
            let slots = SlotSet::parse(word()?).filter(|it| !it.is_empty());
            let slots = slots.ok_or(CommandError::SYNTAX)?;
            // The first question lengthens the log, so no earlier answer can pass for the second's.
            ask_for_safety(server);
            let (stage, offset) = (Stage::Copying, ask_for_safety(server));
            begin(cx, cluster, Giving { ticket, taker, slots, stage, offset, deadline })?;
            review(server);
        }
        Some(b"next") => {
            with_giving(cluster, ticket, |_| Ok(()))?;
            let step = cx.export_step(ticket)?;
            let time = server.settings().cluster.time_to_send(step.commands.len());
            // A frozen handover gets no more time.
            with_giving(cluster, ticket, |it| {
                if it.stage == Stage::Copying {
                    it.deadline = Instant::now() + time;
                }
                Ok(())
            })?;
            reply.array(2);
            reply.integer(step.left.map_or(-1, |left| left as i64));
            reply.bulk(step.commands);
            return Ok(());
        }
        Some(b"freeze") => with_giving(cluster, ticket, |it| {
            (it.stage == Stage::Copying).then_some(()).ok_or(GIVEN_UP)?;
            // Or the slots would be frozen for as long as the commit is waited for.
            is_safe(server, it.offset).then_some(()).ok_or(BEHIND)?;
            (it.stage, it.deadline) = (Stage::Frozen, deadline);
            cx.freeze_export(ticket)
        })?,
        Some(b"commit") => commit(cx, server, cluster, ticket, deadline)?,
        Some(b"abort") => {
            with_giving(cluster, ticket, |_| Ok(()))?;
            cx.keyspace().end_export();
        }
        _ => return Err(CommandError::SYNTAX),
    }
    reply.ok();
    Ok(())
}

/// For a handover that is not decided yet.
fn with_giving<R>(
    cluster: &Cluster,
    ticket: u64,
    work: impl FnOnce(&mut Giving) -> Result<R>,
) -> Result<R> {
    let mut state = cluster.state.lock();
    let is_open = |it: &&mut Giving| {
        it.ticket == ticket && matches!(it.stage, Stage::Copying | Stage::Frozen)
    };
    work(state.giving.as_mut().filter(is_open).ok_or(GIVEN_UP)?)
}

/// Whether this node serves the slots, its list gives them to the taker, and it has not lost that.
fn is_due(cluster: &Cluster, Giving { taker, slots, .. }: &Giving) -> bool {
    let survey = &cluster.report().survey;
    let offered = &survey.own.served & &survey.own.list.slots_of(taker);
    let is_lost = survey.has_failed(taker) && survey.peers[taker].answered.is_some();
    (slots - &offered).is_empty() && !survey.own.shares_position_with(taker) && !is_lost
}

fn begin(cx: &mut Context, cluster: &Cluster, giving: Giving) -> Result {
    let mut state = cluster.state.lock();
    if state.giving.is_some() {
        return Err(CommandError::new("TRYAGAIN another handover is under way"));
    } else if !is_due(cluster, &giving) {
        return Err(CommandError::new("TRYAGAIN the slots are not this node's to give there"));
    }
    cx.begin_export(giving.ticket, giving.slots.clone());
    state.giving = Some(giving);
    Ok(())
}

fn commit(
    cx: &mut Context,
    server: &Server,
    cluster: &Cluster,
    ticket: u64,
    deadline: Instant,
) -> Result {
    let (slots, taker) = with_giving(cluster, ticket, |it| {
        let may_commit = it.stage == Stage::Frozen && cx.keyspace().is_exporting(ticket);
        (may_commit && is_due(cluster, it)).then_some(()).ok_or(GIVEN_UP)?;
        // From here on no timeout thaws the slots.
        (it.stage, it.deadline) = (Stage::Committing, deadline);
        Ok((it.slots.clone(), it.taker.clone()))
    })?;
    let mut holdings = Holdings::clone(&cluster.ownership().holdings());
    holdings.held = &holdings.held - &slots;
    holdings.receipts.insert(0, ticket);
    holdings.receipts.truncate(RECEIPTS_MAX);
    let given = holdings.given.entry(taker.to_string()).or_default();
    *given = &*given | &slots;
    let outcome = holding::change(cx, server, holdings);
    cx.keyspace().end_export();
    resume_clients(server);
    let released = (Stage::Released, ask_for_safety(server));
    cluster.state.lock().giving.iter_mut().for_each(|it| (it.stage, it.offset) = released);
    outcome.inspect(|()| tracing::info!("handed {} slots over to {taker}", slots.len()))
}

/// Ends each handover that is safely recorded, or that has failed or run out of time.
pub async fn watch(server: &Server, cluster: &Cluster) {
    let keyspace = &server.engine.keyspace;
    let is_over = |giving: &mut Giving| {
        giving.deadline <= Instant::now()
            || match giving.stage {
                Stage::Released => is_safe(server, giving.offset),
                _ => !keyspace.is_exporting(giving.ticket) || !is_due(cluster, giving),
            }
    };
    loop {
        cluster.await_report(|it| it.survey.own.giving.is_some()).await;
        tokio::time::sleep(WATCH_PERIOD).await;
        let mut state = cluster.state.lock();
        let is_committing = state.giving.as_ref().is_some_and(|it| it.stage == Stage::Committing);
        if !is_committing && state.giving.take_if(is_over).is_some() {
            keyspace.end_export();
            drop(state);
            resume_clients(server);
            review(server);
        }
    }
}
