//! Becoming a replica, or a primary.

use std::convert::Infallible;
use std::io;

use ebbcache_engine::error::{CommandError, Result};

use super::following::{Failover, Link, Term};
use super::memo::{Primary, describe, parse};
use crate::replication::lineage::new_id;
use crate::replication::settings::Address;
use crate::server::Server;
use crate::settings::Settings;
use crate::snapshots::LOADING;

/// Takes the role that the last run or the settings give. It comes before the snapshot is loaded.
pub fn restore(server: &Server) -> io::Result<()> {
    let configured = server.settings().replication.primary.clone();
    let mut memo = server.replication.following.memo.lock();
    let path = memo.path.display().to_string();
    memo.read().map_err(|error| io::Error::other(format!("cannot read {path}: {error}")))?;
    let (remembered, has_diverged) = (memo.role.clone(), memo.has_diverged);
    drop(memo);
    if let Some(role) = &remembered {
        tracing::warn!(
            "going on as replicaof {}, which was set at run time and outranks the setting \
             replicaof {}. To go by the setting, remove {path}",
            describe(role),
            describe(&configured)
        );
    }
    let primary = remembered.unwrap_or_else(|| configured.clone());
    if has_diverged && primary.is_some() {
        tracing::warn!("this replica had stopped, so it serves no keys until it has a new copy");
    }
    server.replication.following.set_diverged(has_diverged && primary.is_some());
    if primary.is_some() || configured.is_some() {
        assume(server, server.replication.following.hold_term(), primary, None);
    }
    Ok(())
}

/// For a start whose keys are from before the latest copy of `primary`. A promotion since is
/// forgotten, or the replicas would copy those old keys.
pub fn resume_following(server: &Server, primary: &str) {
    if let Some(primary) = parse(primary).flatten()
        && !server.replication.lineage.is_replica()
    {
        tracing::warn!(
            "the append-only file has the keys from before this server's latest full copy, so it \
             goes on as a replica. To lead with those keys, send REPLICAOF NO ONE"
        );
        follow(server, server.replication.following.hold_term(), primary, None);
    }
}

/// Nothing that could write may be running, or be admitted meanwhile.
pub(super) fn follow(server: &Server, term: Term, primary: Address, failover: Option<Failover>) {
    tracing::info!("now a replica of {}:{}", primary.host, primary.port);
    server.replication.following.memo.lock().set_role(Some(primary.clone()));
    assume(server, term, Some(primary), failover);
}

/// Also ends a failover, or the wait of a primary that has lost its data.
pub(super) fn lead(server: &Server, term: Term) {
    let replication = &server.replication;
    if replication.lineage.is_replica() {
        tracing::info!("now a primary");
        replication.following.memo.lock().set_role(None);
        replication.lineage.branch(new_id(), server.engine.keyspace.log().end().offset);
        replication.primary.disconnect_replicas();
    }
    assume(server, term, None, None);
}

fn assume(server: &Server, term: Term, primary: Primary, failover: Option<Failover>) {
    let (keyspace, replication) = (&server.engine.keyspace, &server.replication);
    let Ok(()) = server.change_settings(|settings| {
        let mut settings = Settings::clone(settings);
        settings.replication.primary.clone_from(&primary);
        Ok::<_, Infallible>(settings.into())
    });
    keyspace.log().set_relay(primary.is_some());
    keyspace.hold_removals(primary.is_some());
    if primary.is_none() {
        if replication.following.own_keys.has_had_writes() {
            server.journal.begin_anew();
        }
        replication.following.own_keys.clear();
        replication.following.set_diverged(false);
    }
    let is_failing_over = failover.is_some();
    replication.following.change(|status| {
        (status.primary, status.failover) = (primary, failover);
        (status.link, status.down_since, status.emptied_until) = (Link::Down, None, None);
    });
    crate::cluster::review(server);
    if !is_failing_over {
        resume_writes(server);
    }
    term.end();
}

/// Undoes what `FAILOVER` has stopped.
pub(super) fn resume_writes(server: &Server) {
    server.replication.primary.keep_quiet(false);
    server.oversight.pause.end_for_failover();
}

/// The term, unless a half-loaded copy is all that the server has.
pub(super) fn hold_for_change(server: &Server) -> Result<Term<'_>> {
    let following = &server.replication.following;
    let term = following.hold_term();
    if following.status().link == Link::Loading { Err(LOADING) } else { Ok(term) }
}

/// For `PSYNC ... FAILOVER`, with which this server's primary asks it to take over the history `id`.
pub fn take_over(server: &Server, id: &[u8]) -> Result {
    let (term, lineage) = (hold_for_change(server)?, &server.replication.lineage);
    if !lineage.is_replica() {
        return Err(CommandError::new("ERR PSYNC FAILOVER can't be sent to a master."));
    }
    if !lineage.history().id.as_bytes().eq_ignore_ascii_case(id) {
        return Err(CommandError::new("ERR PSYNC FAILOVER replid must match my replid."));
    }
    lead(server, term);
    Ok(())
}

/// The term, if the server can take on a replica. Keep it until that is listed: a change of history
/// then either comes first, or disconnects it.
pub fn hold_to_serve(server: &Server) -> Result<Term<'_>> {
    let following = &server.replication.following;
    let (term, status) = (following.hold_term(), following.status());
    if status.failover.is_some() {
        Err(CommandError::new("NOMASTERLINK Can't SYNC while failing over"))
    } else if status.primary.is_some() && status.link != Link::Up {
        Err(CommandError::new("NOMASTERLINK Can't SYNC while not connected with my master"))
    } else {
        Ok(term)
    }
}
