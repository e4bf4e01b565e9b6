//! The thread that follows the primary: it makes the link, and makes it again when it breaks.
//!
//! It has an event loop of its own, so that neither a slow script nor busy clients keep it from
//! reading, and a change of role cancels whatever it is waiting for.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use ebbcache_engine::dispatch::Worker;
use ebbcache_engine::error::CommandError;
use tokio::time::sleep;

use super::apply::Applier;
use super::failover::Handover;
use super::following::{Failover, Link};
use super::handshake::{self, Start};
use super::wire::{Fault, Wire, until_dismissed};
use super::{copy, failover, role};
use crate::replication::settings::Address;
use crate::server::Server;

/// The function libraries of the primary are compiled on it.
const STACK_BYTES: usize = 8 << 20;
const ACK_PERIOD: Duration = Duration::from_secs(1);
/// The pause before the next attempt doubles from the first to the second.
const RETRY_PAUSES: (Duration, Duration) = (Duration::from_millis(20), Duration::from_secs(1));
/// The link waits this long for compression, or for clients, to free memory.
const MEMORY_PATIENCE: Duration = Duration::from_secs(10);
const MEMORY_PAUSE: Duration = Duration::from_millis(5);
const UNBLOCKED: CommandError = CommandError::new(
    "UNBLOCKED force unblock from blocking operation, instance state changed (master -> replica?)",
);

/// Starts the thread at the first change of role. A server that has none needs no thread.
pub async fn start_when_needed(server: &'static Server) {
    let mut orders = server.replication.following.orders.subscribe();
    _ = orders.wait_for(|&term| term > 0).await;
    let run = move || {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        runtime.expect("a runtime starts").block_on(async {
            let own_keys = &server.replication.following.own_keys;
            let mut worker = Worker::new(Arc::clone(&server.engine));
            tokio::join!(own_keys.expire(&server.engine, server), async {
                loop {
                    let term = *orders.borrow_and_update();
                    tokio::select! {
                        biased;
                        _ = orders.changed() => {}
                        () = async {
                            serve_term(server, term, &mut worker).await;
                            std::future::pending().await
                        } => {}
                    }
                }
            })
        })
    };
    let thread = std::thread::Builder::new().name("replica".into()).stack_size(STACK_BYTES);
    thread.spawn(run).expect("a thread starts");
}

async fn serve_term(server: &'static Server, term: u64, worker: &mut Worker) {
    let following = &server.replication.following;
    let Some(status) = following.hold_term_if(term).map(|_term| following.status()) else { return };
    match (status.failover, status.primary) {
        (Some(Failover::Waiting(plan)), _) => failover::await_successor(server, term, plan).await,
        (failover, Some(primary)) => {
            let handover = &Handover::new(server, failover.is_some());
            let keeping_time = async {
                if let Some(Failover::InProgress { deadline: Some(deadline) }) = failover {
                    handover.keep_deadline(term, deadline).await;
                }
            };
            tokio::join!(
                follow(Attempt { server, term, worker, handover }, &primary),
                keeping_time
            );
        }
        _ => {}
    }
}

async fn follow(mut attempt: Attempt<'_>, primary: &Address) {
    let Attempt { server, term, handover, .. } = attempt;
    let (replication, Address { host, port }) = (&server.replication, primary);
    // They would take elements that the primary still has.
    while !attempt.worker.end_waits(server, &UNBLOCKED) {
        sleep(RETRY_PAUSES.0).await;
    }
    let (mut pause, mut last_cause) = (RETRY_PAUSES.0, String::new());
    while !server.is_stopping() {
        let Err(fault) = attempt.run(primary).await;
        let Some(held) = replication.following.hold_term_if(term) else { return };
        if replication.following.status().link == Link::Up {
            pause = RETRY_PAUSES.0;
            last_cause.clear();
            replication.following.note(|status| status.down_since = Some(Instant::now()));
        }
        let is_aborted = handover.has_failed(&fault);
        let cause = match fault {
            Fault::Fatal(cause) => {
                tracing::error!(
                    "no longer following {host}:{port}: {cause}. REPLICAOF tries again"
                );
                replication.lineage.forget();
                replication.primary.disconnect_replicas();
                replication.following.set_diverged(true);
                return replication.following.change(|status| status.link = Link::Halted(cause));
            }
            Fault::Broken(cause) | Fault::Refused(cause) => cause,
        };
        if is_aborted {
            tracing::warn!("the failover to {host}:{port} is aborted: {cause}");
            return role::lead(server, held);
        }
        replication.following.change(|status| status.link = Link::Down);
        drop(held);
        if cause != last_cause && !server.is_stopping() {
            tracing::warn!("no link to the primary {host}:{port}: {cause}");
            last_cause = cause;
        }
        sleep(pause).await;
        pause = (2 * pause).min(RETRY_PAUSES.1);
    }
}

struct Attempt<'w> {
    server: &'static Server,
    term: u64,
    worker: &'w mut Worker,
    handover: &'w Handover<'w>,
}

impl Attempt<'_> {
    /// Lasts as long as the link does.
    async fn run(&mut self, primary: &Address) -> Result<Infallible, Fault> {
        let (server, replication) = (self.server, &self.server.replication);
        if let Some(_term) = replication.following.hold_term_if(self.term) {
            replication.following.note(|status| status.link = Link::Connecting);
        }
        let mut wire = Wire::connect(server, primary).await?;
        handshake::introduce(server, &mut wire).await?;
        // After an abort it must not ask, though it may be yet to hear that its term is over.
        let held = replication.following.hold_term_if(self.term);
        let hands_over = held.map(|_term| self.handover.begin_request());
        let hands_over = hands_over.ok_or_else(|| Fault::Broken("the role has changed".into()))?;
        let start = handshake::ask_for_changes(server, &mut wire, hands_over).await?;
        let mut applier =
            Applier::new(server, self.worker, (wire.endpoints, wire.fd), Some(self.term));
        if hands_over {
            applier.in_term(|| self.handover.settle())?;
        }
        let (host, port) = (&primary.host, primary.port);
        match start {
            Start::Copy { id, offset } => {
                tracing::info!("taking a full copy from the primary {host}:{port}");
                copy::take(server, &mut wire, &mut applier, self.term, (id, offset)).await?;
            }
            Start::Resume { id } => applier.in_term(|| {
                if let Some(id) = id.filter(|id| *id != replication.lineage.history().id) {
                    replication.lineage.branch(id, server.engine.keyspace.log().end().offset);
                    replication.primary.disconnect_replicas();
                }
            })?,
        }
        replication.primary.keep_backlog();
        applier.begin(std::mem::take(&mut wire.unread))?;
        applier.in_term(|| {
            replication
                .following
                .change(|status| (status.link, status.down_since) = (Link::Up, None));
        })?;
        let offset = server.engine.keyspace.log().end().offset;
        tracing::info!("following the primary {host}:{port} from offset {offset}");
        let client = Arc::clone(applier.client());
        until_dismissed(&client, stream(server, &mut wire, &mut applier)).await
    }
}

async fn stream(
    server: &Server,
    wire: &mut Wire,
    applier: &mut Applier<'_>,
) -> Result<Infallible, Fault> {
    let keyspace = &server.engine.keyspace;
    let (mut ack_due, mut short_since) = (tokio::time::Instant::now(), None);
    loop {
        let is_asked = applier.apply()?;
        let now = tokio::time::Instant::now();
        if is_asked || ack_due <= now {
            let (applied, synced) = (keyspace.log().end().offset, keyspace.log().synced());
            let (applied, synced) = (applied.to_string(), synced.map(|it| it.to_string()));
            let synced = synced.iter().flat_map(|offset| ["FACK", offset]);
            let words = ["REPLCONF", "ACK", &applied].into_iter().chain(synced);
            wire.send(&words.collect::<Vec<_>>()).await?;
            applier.client().activity.last_ms.store(keyspace.clock().now_ms(), Relaxed);
            ack_due = now + ACK_PERIOD;
        }
        if server.journal.review_lag() {
            sleep(MEMORY_PAUSE).await;
            wire.listen_again();
            continue;
        }
        let Some(input) = applier.input() else {
            if now - *short_since.get_or_insert(now) > MEMORY_PATIENCE {
                // Below its limit it is clients that hold the memory, and they will let go.
                let is_full = keyspace.used_memory() > keyspace.config().maxmemory;
                let cause = "there is no memory for the primary's changes".into();
                return Err(if is_full { Fault::Fatal(cause) } else { Fault::Broken(cause) });
            }
            sleep(MEMORY_PAUSE).await;
            wire.listen_again();
            continue;
        };
        short_since = None;
        if let Ok(outcome) = tokio::time::timeout_at(ack_due, wire.read_into(input)).await {
            outcome?;
        }
    }
}
