//! A map that can be searched for the prefixes of a key.

use std::collections::BTreeMap;
use std::ops::Bound::{Included, Unbounded};

#[derive(Default)]
pub struct PrefixMap<V>(pub BTreeMap<Box<[u8]>, V>);

impl<V> PrefixMap<V> {
    /// The longest first. It costs a search for each branch on the way, not for each prefix held.
    pub fn prefixes_of<'a>(&'a self, key: &'a [u8]) -> impl Iterator<Item = &'a [u8]> {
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
