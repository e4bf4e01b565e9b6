//! What the file asks of each command of a client that is flagged `JOURNALED`.

use std::sync::atomic::Ordering::Relaxed;

use ebbcache_engine::Waiter;
use ebbcache_engine::dispatch::{Admission, Call, Effect, Flags, Group, Origin};

use super::debt::Debt;
use crate::client::Client;

/// Refuses writes while the disk fails, and has them wait while it is far behind.
#[inline(never)]
pub fn restraint(client: &Client, call: &Call) -> Option<Admission> {
    let journal = &client.server.journal;
    if journal.is_failing.load(Relaxed) {
        // `PING` fails so that monitors notice.
        let is_ping = call.command.name == "ping" && call.origin != Origin::Exec;
        if is_ping || call.begins_writing(client) {
            return journal.refusal().map(Admission::Refuse);
        }
    }
    let waits = journal.is_behind.load(Relaxed)
        && call.origin == Origin::Client
        && call.effect(client) != Effect::None;
    waits.then(|| {
        client.debts.add(Debt::Saw);
        client.mailbox.ring();
        Admission::Defer
    })
}

/// Follows each command, those in scripts and transactions too, while its shards are held.
#[inline(never)]
pub fn note(client: &Client, call: &Call) {
    let (command, journal) = (call.command, &client.server.journal);
    match command.effect() {
        // One that has changed nothing, such as `SETNX`, may owe that to an earlier write.
        Effect::Writes => return client.debts.add(Debt::Wrote),
        Effect::SideEffects => client.debts.add(Debt::Logged),
        Effect::MayWrite | Effect::None => {}
    }
    let keyspace = &client.server.engine.keyspace;
    let mut waits = false;
    if !command.key_specs().is_empty() {
        command.for_each_key(call.request, |key, _| waits |= keyspace.unconfirmed().has(key));
    } else if command.is(Flags::READONLY) && command.group != Group::Scripting {
        waits = keyspace.unconfirmed().has_any_before(keyspace.log().end().offset);
    } else if command.name == "config|set" {
        // It may have turned the file off, and is answered once that is closed.
        waits = !journal.status().is_on;
    }
    if waits && !journal.is_failing.load(Relaxed) {
        client.debts.add(Debt::Saw);
    }
}

/// Follows a wait that was ended with `reply`, perhaps by another client's write that has added to
/// the log.
pub fn note_answer(client: &Client, waiter: &Waiter, reply: &[u8], was_served: bool) {
    let request: Vec<_> = waiter.request.iter().map(Vec::as_slice).collect();
    let command = client.server.engine.registry.original().lookup(&request);
    // `WAIT` and its like show no data, and must be able to time out on a stalled disk.
    let Some(command) = command.filter(|it| !it.key_specs().is_empty()) else { return };
    if was_served && command.effect() == Effect::Writes {
        client.debts.add(Debt::Wrote);
    } else if !matches!(reply, b"*-1\r\n" | b"_\r\n") {
        client.debts.add(Debt::Saw);
    }
}
