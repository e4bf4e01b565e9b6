//! Counts the requests for commands that this server lacks, so that a trial shows who cannot move.
//!
//! A name is only ever shown if it is on a fixed list. Any other word may be a password that was
//! typed in the wrong place, and there is no end to how many a client can make up.

pub mod figures;
mod names;

use std::collections::BTreeMap;
use std::time::Instant;

use parking_lot::Mutex;

use crate::client::{Client, Labels};
use names::OTHER;

#[derive(Default)]
pub struct MissingCommands(Mutex<BTreeMap<&'static str, Requests>>);

#[derive(Clone, Copy)]
pub struct Requests {
    pub total: u64,
    pub since_reset: u64,
    pub last: Instant,
}

impl MissingCommands {
    /// For a request that has no command under its present name.
    #[cold]
    pub fn note(&self, client: &Client, request: &[&[u8]]) {
        let registry = client.server.engine.registry;
        let mut words = [registry.original_name(request[0]), request.get(1).map_or(b"", |it| it)];
        let is_renamed = registry.original().lookup(&words).is_some();
        if is_renamed || client.must_authenticate() {
            return;
        }
        if registry.original().lookup(&words[..1]).is_none() {
            words[1] = b"";
        }
        let Some(name) = names::to_count(words) else { return };
        let mut counts = self.0.lock();
        let (total, since_reset) = counts.get(name).map_or((0, 0), |it| (it.total, it.since_reset));
        counts.insert(
            name,
            Requests { total: total + 1, since_reset: since_reset + 1, last: Instant::now() },
        );
        drop(counts);
        if total == 0 {
            log_first(client, name);
        }
    }

    /// By name, in lower case and with a bar before a subcommand.
    pub fn counts(&self) -> BTreeMap<&'static str, Requests> {
        self.0.lock().clone()
    }

    pub fn reset(&self) {
        self.0.lock().values_mut().for_each(|requests| requests.since_reset = 0);
    }
}

fn log_first(client: &Client, name: &str) {
    let what = match name {
        OTHER => "a command that is not well known".into(),
        _ => name.replace('|', " ").to_uppercase(),
    };
    let labels = client.labels.lock();
    let Labels { name, library, .. } = &*labels;
    let [name, library] = [name, library].map(|it| it[..it.len().min(64)].escape_ascii());
    tracing::warn!(
        "the client at {} (name={name} lib-name={library}) sent {what}, which ebbcache lacks; \
         INFO missing counts such requests",
        client.address()
    );
}
