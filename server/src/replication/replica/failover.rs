//! `FAILOVER`: with writes paused, waits until a replica has them all, and becomes its replica. The
//! link then asks it to take over, with `PSYNC ... FAILOVER`.
//!
//! Once that has been sent the successor may be a primary, whatever becomes of the answer. So this
//! server leads again only if it has not asked, or if its one request was turned down. Otherwise it
//! stays a replica and asks until it knows, and the timeout ends only the pause.

use std::cell::Cell;
use std::time::{Duration, Instant};

use super::following::{Failover, Plan};
use super::role;
use super::wire::Fault;
use crate::replication::primary::Stage;
use crate::replication::settings::Address;
use crate::server::Server;

/// The deadline is looked at this often.
const PERIOD: Duration = Duration::from_millis(10);
/// A forced handover begins when the time is up. It gets as long again, and at least this.
const FORCED_TIME_MIN: Duration = Duration::from_secs(1);
/// From the errors with which ebbcache, Redis and Valkey answer the request.
const IS_PRIMARY: &str = "can't be sent to a";
const HAS_OTHER_HISTORY: &str = "replid must match";

pub async fn await_successor(server: &Server, term: u64, plan: Plan) {
    let (primary, following) = (&server.replication.primary, &server.replication.following);
    // Nothing is written, expires or is evicted after this.
    let last_change = server.engine.keyspace.log().end().offset;
    let (mut has_asked, mut deadline) = (false, plan.timeout.map(|it| plan.began + it));
    let successor = loop {
        let acked = primary.acked.notified();
        let mut replicas = primary.replicas().into_iter();
        let ready = replicas.find(|replica| {
            let is_online = replica.progress().stage == Stage::Online;
            let is_wanted = plan.target.as_ref().is_none_or(|target| replica.is_at(target));
            is_online && is_wanted && replica.has_applied(last_change)
        });
        if let Some(replica) = ready {
            break Some(Address { host: replica.host.clone(), port: replica.port });
        }
        if deadline.is_some_and(|deadline| deadline <= Instant::now()) {
            deadline = plan.timeout.map(|timeout| Instant::now() + timeout.max(FORCED_TIME_MIN));
            break plan.target.filter(|_| plan.is_forced);
        }
        // Only if need be: the request joins the log, and a successor that lacked it could not
        // serve this server without a full copy.
        if !std::mem::replace(&mut has_asked, true) {
            primary.request_acks();
        }
        _ = tokio::time::timeout(PERIOD, acked).await;
    };
    let Some(term) = following.hold_term_if(term) else { return };
    match successor {
        Some(to) => role::follow(server, term, to, Some(Failover::InProgress { deadline })),
        None => {
            tracing::warn!("the failover is aborted: no replica caught up in time");
            role::lead(server, term);
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Request {
    Unsent,
    SentOnce,
    /// One has had no clear answer.
    InDoubt,
    /// There is nothing to ask, or nothing more.
    Settled,
}

/// How far one term's link has got with asking its primary to take over. All methods but
/// `keep_deadline` are called with the term held.
pub struct Handover<'s> {
    server: &'s Server,
    request: Cell<Request>,
}

impl<'s> Handover<'s> {
    pub fn new(server: &'s Server, is_wanted: bool) -> Self {
        Self {
            server,
            request: Cell::new(if is_wanted { Request::Unsent } else { Request::Settled }),
        }
    }

    /// Whether the `PSYNC` that is about to be sent is to ask.
    pub fn begin_request(&self) -> bool {
        if self.request.get() == Request::Unsent {
            self.request.set(Request::SentOnce);
        }
        self.request.get() != Request::Settled
    }

    pub fn settle(&self) {
        self.request.set(Request::Settled);
        self.end_pause();
    }

    fn end_pause(&self) {
        self.server.replication.following.change(|status| status.failover = None);
        role::resume_writes(self.server);
    }

    /// Takes in why an attempt has ended. True if the successor has certainly not taken over.
    pub fn has_failed(&self, fault: &Fault) -> bool {
        let refusal = if let Fault::Refused(cause) = fault { Some(&**cause) } else { None };
        match (self.request.get(), refusal) {
            (Request::Settled, _) => {}
            (Request::Unsent, _) => return true,
            (_, Some(cause)) if cause.contains(IS_PRIMARY) => self.settle(),
            (Request::SentOnce, Some(cause)) if precedes_takeover(cause) => return true,
            // It may have led meanwhile, and handed on to a third server.
            (_, Some(cause)) if cause.contains(HAS_OTHER_HISTORY) => self.settle(),
            _ => self.request.set(Request::InDoubt),
        }
        false
    }

    pub async fn keep_deadline(&self, term: u64, deadline: Instant) {
        tokio::time::sleep_until(deadline.into()).await;
        let Some(term) = self.server.replication.following.hold_term_if(term) else { return };
        match self.request.get() {
            Request::Settled => {}
            Request::Unsent => {
                tracing::warn!("the failover is aborted: the replica was not reached in time");
                role::lead(self.server, term);
            }
            Request::SentOnce | Request::InDoubt => {
                tracing::warn!(
                    "the failover's time is up, and the replica may have taken over. This server \
                     stays its replica. If it is dead, send REPLICAOF NO ONE"
                );
                self.end_pause();
            }
        }
    }
}

/// Redis can also fail after it has taken over, as when it cannot begin a full copy.
fn precedes_takeover(refusal: &str) -> bool {
    !refusal.starts_with("ERR")
        || refusal.contains(HAS_OTHER_HISTORY)
        || refusal.contains("unknown command")
}
