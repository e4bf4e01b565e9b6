//! Tracking in `BCAST` mode: clients hear of every change to the keys under their prefixes.
//!
//! The keys that one command, transaction or script changes are gathered on its thread, and go
//! out as one message for each prefix before it unlocks.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ops::Bound::{Included, Unbounded};
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::RwLock;

use super::Audience;
use super::tracking::{TrackingMode, with_key_list};
use crate::client::{Client, ClientFlags};

/// A command that changes more than this tells of it in several messages.
const GATHERED_KEYS_MAX: usize = 1024;
const GATHERED_BYTES_MAX: usize = 64 << 10;

/// A map that can be searched for the prefixes of a key.
#[derive(Default)]
pub struct PrefixMap<V>(pub BTreeMap<Box<[u8]>, V>);

impl<V> PrefixMap<V> {
    /// The longest first. It costs a search for each branch on the way, not for each prefix held.
    fn prefixes_of<'a>(&'a self, key: &'a [u8]) -> impl Iterator<Item = &'a [u8]> {
        let mut bound = Some(key);
        std::iter::from_fn(move || {
            loop {
                let (below, _) =
                    self.0.range::<[u8], _>((Unbounded, Included(bound?))).next_back()?;
                let shared = below.iter().zip(key).take_while(|(a, b)| a == b).count();
                if shared == below.len() {
                    bound = shared.checked_sub(1).map(|shorter| &key[..shorter]);
                    return Some(&**below);
                }
                bound = Some(&key[..shared]);
            }
        })
    }

    /// A prefix that starts `other`, or that `other` starts.
    pub fn overlapping<'a>(&'a self, other: &'a [u8]) -> Option<&'a [u8]> {
        let above = self.0.range::<[u8], _>((Included(other), Unbounded)).next();
        let longer = above.map(|(prefix, _)| &**prefix).filter(|it| it.starts_with(other));
        self.prefixes_of(other).last().or(longer)
    }
}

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
                let may_read = |key: &&[u8]| client.with_account(|it| it.permissions.may_read(key));
                let keys = wanted.map(|same| key(&same[0])).filter(may_read);
                with_key_list(keys, |keys| client.invalidate(Some(keys)));
            } else {
                client.invalidate(Some(all_keys));
            }
        }
    });
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn word() -> impl Strategy<Value = Vec<u8>> {
        prop::collection::vec(0..3_u8, 0..5)
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn searches_agree_with_a_scan(held in prop::collection::vec(word(), 0..20), key in word()) {
            let map = PrefixMap(held.iter().map(|prefix| (prefix[..].into(), ())).collect());
            let scanned = map.0.keys().rev().map(|it| &**it).filter(|it| key.starts_with(it));
            prop_assert_eq!(map.prefixes_of(&key).collect::<Vec<_>>(), scanned.collect::<Vec<_>>());
            let first = map.0.keys().find(|it| key.starts_with(it) || it.starts_with(&key));
            prop_assert_eq!(map.overlapping(&key), first.map(|it| &**it));
        }
    }
}
