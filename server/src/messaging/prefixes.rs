//! Tracking in `BCAST` mode: clients hear of every change to the keys under their prefixes.
//!
//! The keys that one command, transaction or script changes are gathered on its thread, and go
//! out as one message for each prefix before it unlocks.

use std::cell::RefCell;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::RwLock;

use super::Audience;
use super::invalidation::{invalidate, with_key_list};
use super::prefix_map::PrefixMap;
use super::tracker::TrackingMode;
use crate::client::{Client, ClientFlags};

/// A command that changes more than this tells of it in several messages.
const GATHERED_KEYS_MAX: usize = 1024;
const GATHERED_BYTES_MAX: usize = 64 << 10;

/// A changed key under one prefix.
struct Change {
    key: Range<usize>,
    prefix_len: usize,
    writer: Option<u64>,
}

#[derive(Default)]
struct Gathered {
    /// The keys, end to end.
    text: Vec<u8>,
    changes: Vec<Change>,
}

thread_local! {
    static GATHERED: RefCell<Gathered> = RefCell::default();
}

#[derive(Default)]
pub struct Prefixes {
    audiences: RwLock<PrefixMap<Audience>>,
    pub count: AtomicUsize,
}

impl Prefixes {
    pub(super) fn add(&self, prefix: &[u8], client: Arc<Client>) {
        let audiences = &mut self.audiences.write().0;
        audiences.entry(prefix.into()).or_default().join(client);
        self.count.store(audiences.len(), Relaxed);
    }

    pub(super) fn remove(&self, prefix: &[u8], client: &Client) {
        let audiences = &mut self.audiences.write().0;
        if audiences.get_mut(prefix).is_some_and(|audience| audience.leave(client)) {
            audiences.remove(prefix);
        }
        self.count.store(audiences.len(), Relaxed);
    }

    pub(super) fn gather(&self, key: &[u8], writer: Option<u64>) {
        if self.count.load(Relaxed) == 0 {
            return;
        }
        let is_full = GATHERED.with_borrow_mut(|Gathered { text, changes }| {
            let (place, before) = (text.len()..text.len() + key.len(), changes.len());
            let change =
                |prefix: &[u8]| Change { key: place.clone(), prefix_len: prefix.len(), writer };
            changes.extend(self.audiences.read().prefixes_of(key).map(change));
            if changes.len() > before {
                text.extend_from_slice(key);
            }
            changes.len() >= GATHERED_KEYS_MAX || text.len() >= GATHERED_BYTES_MAX
        });
        if is_full {
            self.send_gathered();
        }
    }

    pub fn send_gathered(&self) {
        GATHERED.with_borrow_mut(|Gathered { text, changes }| {
            let key = |change: &Change| &text[change.key.clone()];
            let prefix = |change: &Change| &key(change)[..change.prefix_len];
            changes.sort_unstable_by_key(|change| (prefix(change), key(change)));
            for group in changes.chunk_by(|a, b| prefix(a) == prefix(b)) {
                if let Some(audience) = self.audiences.read().0.get(prefix(&group[0])) {
                    tell(audience, group, text);
                }
            }
            changes.clear();
            text.clear();
            text.shrink_to(2 * GATHERED_BYTES_MAX);
        });
    }
}

/// `changes` are in order of key.
fn tell(audience: &Audience, changes: &[Change], text: &[u8]) {
    let key = |change: &Change| &text[change.key.clone()];
    let by_key = changes.chunk_by(|a, b| key(a) == key(b));
    with_key_list(by_key.clone().map(|same| key(&same[0])), |all_keys| {
        for client in &audience.0 {
            let is_own = |change: &Change| change.writer == Some(client.id);
            let skips_own = client.tracker.mode().contains(TrackingMode::NOLOOP);
            if client.is(ClientFlags::RESTRICTED) || (skips_own && changes.iter().any(is_own)) {
                let wanted = by_key.clone().filter(|same| !(skips_own && same.iter().all(is_own)));
                let may_read =
                    |key: &&[u8]| client.identity.with_account(|it| it.permissions.may_read(key));
                let keys = wanted.map(|same| key(&same[0])).filter(may_read);
                with_key_list(keys, |keys| invalidate(client, Some(keys)));
            } else {
                invalidate(client, Some(all_keys));
            }
        }
    });
}
