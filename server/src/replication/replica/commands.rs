//! `REPLICAOF` and `FAILOVER`.

use std::time::{Duration, Instant};

use ebbcache_engine::dispatch::Handler;

use super::following::{Failover, Link, Plan};
use super::role;
use crate::cluster::Cluster;
use crate::commands::prelude::*;
use crate::replication::primary::Stage;
use crate::replication::settings::Address;

/// The longest name that DNS allows.
const HOST_BYTES_MAX: usize = 255;

fn parse_address(args: &mut Args, invalid_port: CommandError) -> Result<Address> {
    let host = args.bytes()?;
    let port = args.integer_or(0..=65535, invalid_port)? as u16;
    if !(1..=HOST_BYTES_MAX).contains(&host.len()) || !host.iter().all(u8::is_ascii_graphic) {
        return Err(CommandError::new("ERR Invalid master host"));
    }
    Ok(Address { host: String::from_utf8_lossy(host).into(), port })
}

fn replicaof(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result {
    let server = cx.host::<Client>().server;
    let term = role::hold_for_change(server)?;
    let status = server.replication.following.status();
    if status.failover.is_some() {
        return Err(CommandError::new("ERR REPLICAOF not allowed while failing over."));
    }
    if matches!(args.rest(), [no, one] if no.eq_ignore_ascii_case(b"no") && one.eq_ignore_ascii_case(b"one"))
    {
        server.cluster.iter().for_each(Cluster::note_order_to_lead);
        role::lead(server, term);
        reply.ok();
        return Ok(());
    }
    let primary = parse_address(&mut args, CommandError::new("ERR Invalid master port"))?;
    let is_same =
        |it: &Address| it.host.eq_ignore_ascii_case(&primary.host) && it.port == primary.port;
    if status.primary.as_ref().is_some_and(is_same) && !matches!(status.link, Link::Halted(_)) {
        reply.simple("OK Already connected to specified master");
        return Ok(());
    }
    // The log ends here, without this transaction's writes.
    if cx.is_in_writing_transaction() {
        server.replication.lineage.forget();
        server.replication.primary.disconnect_replicas();
    }
    role::follow(server, term, primary, None);
    server.replication.primary.settle_waits();
    reply.ok();
    Ok(())
}

fn parse_failover(mut args: Args) -> Result<Plan> {
    let (mut target, mut timeout, mut is_forced) = (None, None, false);
    while let Some(option) = args.keyword() {
        match &*option {
            b"timeout" if timeout.is_none() => {
                let ms = u64::try_from(args.integer()?).ok().filter(|&ms| ms > 0);
                let ms =
                    ms.ok_or(CommandError::new("ERR FAILOVER timeout must be greater than 0"))?;
                timeout = Some(Duration::from_millis(ms.min(u32::MAX.into())));
            }
            b"to" if target.is_none() && args.len() >= 2 => {
                let invalid = CommandError::new("ERR value is not an integer or out of range");
                target = Some(parse_address(&mut args, invalid)?);
            }
            b"force" if !is_forced => is_forced = true,
            _ => return Err(CommandError::SYNTAX),
        }
    }
    Ok(Plan { target, began: Instant::now(), timeout, is_forced })
}

fn failover(cx: &mut Context, args: Args, reply: &mut Reply) -> Result {
    let server = cx.host::<Client>().server;
    let (term, replication) = (role::hold_for_change(server)?, &server.replication);
    let status = replication.following.status();
    if matches!(args.rest(), [word] if word.eq_ignore_ascii_case(b"abort")) {
        status.failover.ok_or(CommandError::new("ERR No failover in progress."))?;
        tracing::info!("the failover is aborted by a client");
        role::lead(server, term);
        reply.ok();
        return Ok(());
    }
    let (plan, replicas) = (parse_failover(args)?, replication.primary.replicas());
    let stage_of = |target: &Address| {
        let found = replicas.iter().find(|replica| replica.is_at(target));
        found.map(|replica| replica.progress().stage)
    };
    let refusal = match &plan {
        _ if status.failover.is_some() => "ERR FAILOVER already in progress.",
        _ if status.primary.is_some() => "ERR FAILOVER is not valid when server is a replica.",
        // The successor would be chosen before those writes are in the log.
        _ if cx.is_in_writing_transaction() => {
            "ERR FAILOVER is not valid in a transaction that writes."
        }
        _ if replicas.is_empty() => "ERR FAILOVER requires connected replicas.",
        Plan { is_forced: true, target, timeout, .. } if target.is_none() || timeout.is_none() => {
            "ERR FAILOVER with force option requires both a timeout and target HOST and IP."
        }
        Plan { target: Some(target), .. } if stage_of(target).is_none() => {
            "ERR FAILOVER target HOST and PORT is not a replica."
        }
        Plan { target: Some(target), .. } if stage_of(target) != Some(Stage::Online) => {
            "ERR FAILOVER target replica is not online."
        }
        _ => {
            server.oversight.pause.begin_for_failover();
            replication.primary.keep_quiet(true);
            replication.following.change(|status| status.failover = Some(Failover::Waiting(plan)));
            term.end();
            reply.ok();
            return Ok(());
        }
    };
    Err(CommandError::new(refusal))
}

const fn changing_role(name: &'static str, handler: Handler) -> Command {
    let flags = Flags::ADMIN.union(Flags::NOSCRIPT).union(Flags::STALE);
    Command::new(name, handler).flags(flags).locking(Locking::Barrier)
}

const fn following(name: &'static str, summary: &'static str) -> Command {
    changing_role(name, replicaof)
        .arity(Exactly(3))
        .flags(Flags::NO_ASYNC_LOADING)
        .doc("host port", summary)
}

pub const FAMILY: Family = Family {
    group: Group::Server,
    commands: &[
        following("replicaof", "Makes the server a replica of another, or with NO ONE a primary."),
        following("slaveof", "The older name of REPLICAOF."),
        changing_role("failover", failover).arity(AtLeast(1)).doc(
            "[TO host port [FORCE]] [ABORT] [TIMEOUT milliseconds]",
            "Trades roles with a replica, and loses no write.",
        ),
    ],
};
