//! `MIGRATE`: moves keys to another server without holding them while the network is slow.
//!
//! The handler copies the keys out, watches them, and is run again once the target has answered.
//! It deletes only those that the target has taken and that nobody has changed since. A changed
//! one is sent again, and after a few rounds is left here with an error. One that is evicted or expires
//! meanwhile has simply moved early.

mod request;
mod transfer;

use ahash::AHashSet;
use ebbcache_engine::dispatch::{KeyWatch, Origin};
use ebbcache_engine::rdb::write_payload;
use ebbcache_protocol::encode_request;
use tokio::sync::oneshot::Receiver;

use self::request::{OPTIONS_AT, Request, listed_keys, only_key};
use self::transfer::{Parcel, Receipt};
use crate::client::ClientFlags;
use crate::commands::prelude::*;

const ROUNDS_MAX: usize = 4;
const KEEPS_CHANGING: &str = "ERR a key kept changing while it was being moved, so it is still \
    here, and the target has an older copy";

struct Moving {
    /// Among the request's keys.
    at: usize,
    /// Since it was last sent.
    watch: KeyWatch,
    /// Whether the target has taken what was last sent.
    has_arrived: bool,
}

#[derive(Default)]
struct Migration {
    keys: Vec<Moving>,
    /// The places in `keys` of those that are on their way, and the answer to come.
    round: Option<(Vec<usize>, Receiver<Receipt>)>,
    rounds: usize,
    error: Option<String>,
}

impl Migration {
    /// Says whether the target has had all that it will get.
    fn advance(&mut self, cx: &mut Context, request: &Request) -> Result<bool> {
        let due = match &mut self.round {
            None => self.find_keys(cx, request),
            Some((sent, answer)) => {
                let Ok(Receipt { accepted, error }) = answer.try_recv() else { return Ok(false) };
                sent.iter()
                    .zip(accepted)
                    .for_each(|(&it, taken)| self.keys[it].has_arrived = taken);
                self.error = self.error.take().or(error);
                if request.copies { Vec::new() } else { self.outdated() }
            }
        };
        if due.is_empty() {
            return Ok(true);
        }
        if self.rounds == ROUNDS_MAX {
            self.error.get_or_insert(KEEPS_CHANGING.into());
            return Ok(true);
        }
        let (parcel, client) = (self.pack(cx, request, &due)?, cx.host::<Client>());
        let client = client.server.clients.share(client);
        self.round = Some((due, transfer::start(request.target.clone(), parcel, client)));
        self.rounds += 1;
        Ok(false)
    }

    fn find_keys(&mut self, cx: &mut Context, request: &Request) -> Vec<usize> {
        let mut seen = AHashSet::new();
        for (at, &key) in request.keys.iter().enumerate() {
            if seen.insert(key) && cx.entry(key, Lookup::READ).is_some() {
                self.keys.push(Moving { at, watch: cx.start_watch(key), has_arrived: false });
            }
        }
        (0..self.keys.len()).collect()
    }

    fn outdated(&self) -> Vec<usize> {
        let is_outdated =
            |&it: &usize| self.keys[it].has_arrived && self.keys[it].watch.is_written();
        (0..self.keys.len()).filter(is_outdated).collect()
    }

    /// The requests that make the target's copies of these keys what they are here.
    fn pack(&mut self, cx: &mut Context, request: &Request, due: &[usize]) -> Result<Parcel> {
        let size = |&it: &usize| {
            let entry = cx.entry(request.keys[self.keys[it].at], Lookup::empty());
            entry.map_or(0, |entry| entry.bytes())
        };
        let bytes: usize = due.iter().map(size).sum();
        cx.afford(2 * bytes)?;
        let (now, compression, is_repeat) =
            (cx.now(), cx.config().rdb_compression, self.rounds > 0);
        let (mut bytes, mut payload) = (Vec::new(), Vec::new());
        for &it in due {
            let (at, key) = (self.keys[it].at, request.keys[self.keys[it].at]);
            if is_repeat {
                self.keys[it] = Moving { at, watch: cx.start_watch(key), has_arrived: false };
            }
            let Some(entry) = cx.entry(key, Lookup::empty()) else {
                encode_request(&mut bytes, &[b"DEL", key]);
                continue;
            };
            let ttl = entry.deadline().map_or(0, |at| at.saturating_sub(now).max(1)).to_string();
            payload.clear();
            write_payload(&mut payload, entry.value(), compression);
            let words = [b"RESTORE", key, ttl.as_bytes(), &payload, b"REPLACE"];
            encode_request(&mut bytes, &words[..4 + usize::from(request.replaces || is_repeat)]);
        }
        let held = cx.keyspace().new_held();
        held.set(bytes.capacity());
        Ok(Parcel { bytes, count: due.len(), _held: held })
    }
}

fn migrate(cx: &mut Context, args: Args, reply: &mut Reply) -> Result {
    let request = Request::parse(args)?;
    // Those would have to hold their keys while they wait.
    if cx.origin() != Origin::Client || cx.session.replays {
        return Err(CommandError::new("ERR MIGRATE is not allowed in a transaction or a script"));
    }
    let migration = cx.in_slices(|cx, migration: &mut Migration| {
        let is_over = migration.advance(cx, &request)?;
        cx.host::<Client>().set(ClientFlags::AWAITS_RING, !is_over);
        Ok(is_over)
    })?;
    for Moving { at, watch, has_arrived } in &migration.keys {
        if *has_arrived && !request.copies && !watch.is_written() {
            cx.remove(request.keys[*at]);
        }
    }
    match migration.error {
        Some(error) => reply.error(error),
        None if migration.keys.is_empty() => reply.simple("NOKEY"),
        None => reply.ok(),
    }
    Ok(())
}

pub const FAMILY: Family = Family {
    group: Group::Generic,
    commands: &[Command::write("migrate", migrate)
        .by_results()
        .arity(AtLeast(OPTIONS_AT))
        .flags(Flags::DANGEROUS)
        .keys(Keys::Found(only_key), Access::POP)
        .keys(Keys::Rest { option: "KEYS", from: OPTIONS_AT as u8, find: listed_keys }, Access::POP)
        .doc(
            "host port key destination-db timeout [COPY] [REPLACE] \
             [AUTH password | AUTH2 username password] [KEYS key [key ...]]",
            "Moves or copies keys, with their TTLs, to another server.",
        )],
};
