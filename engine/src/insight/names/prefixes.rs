//! Joins a survey of the stored keys with the counts of traffic, into a row for each family of
//! names or fixed prefix.

use ahash::AHashMap;
use smallvec::SmallVec;

use super::DRAWS_MIN;
use super::grouping::families;
use super::shape::label_of;
use super::traffic::{Counts, Lookups, ROWS_KEPT, Traffic};
use crate::config::PrefixRule;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct PrefixUsage {
    /// A family's pattern. Or a fixed prefix with its last separator, empty for keys that have none.
    pub prefix: Vec<u8>,
    pub keys: u64,
    pub bytes: u64,
    /// These two count from when it became one of the busiest.
    pub lookups: Lookups<u64>,
    pub evictions: u64,
    /// Of late.
    pub per_second: Lookups<f32>,
}

/// Shards are held during a survey, and every key may have a label of its own, so a usual one is not
/// allocated.
type Label = SmallVec<[u8; 24]>;

#[derive(Clone, Copy, Default)]
struct Size {
    keys: f64,
    bytes: f64,
    draws: u32,
}

impl Size {
    fn add(&mut self, other: Self) {
        self.keys += other.keys;
        self.bytes += other.bytes;
        self.draws += other.draws;
    }

    /// One key that stands for many says nothing of its own prefix.
    fn is_sure(&self) -> bool {
        self.draws >= DRAWS_MIN || (self.draws > 0 && self.keys == f64::from(self.draws))
    }
}

/// Sums a sample of the stored keys.
pub struct PrefixSizes {
    rule: PrefixRule,
    sizes: AHashMap<Label, Size>,
}

impl PrefixSizes {
    pub fn new(rule: PrefixRule) -> Self {
        Self { rule, sizes: AHashMap::new() }
    }

    /// The key stands for `weight` of them.
    pub fn add(&mut self, name: &[u8], bytes: usize, weight: f64) {
        let size = self.sizes.entry(Label::from_slice(&label_of(name, self.rule))).or_default();
        size.add(Size { keys: weight, bytes: weight * bytes as f64, draws: 1 });
    }

    /// The busiest and the largest of the others, by size, which is multiplied by `scale`.
    pub fn join(self, (traffic, seconds): (Traffic, f64), scale: f64) -> Vec<PrefixUsage> {
        let (mut sizes, mut busy) = self.by_family(&traffic);
        busy.retain(|(_, counts)| !traffic.has_dropped_rows || counts.draws >= DRAWS_MIN);
        busy.sort_by(|a, b| b.1.activity.total_cmp(&a.1.activity));
        busy.truncate(ROWS_KEPT);
        let usage = |label: Label, size: Size, counts: Counts| PrefixUsage {
            prefix: label.to_vec(),
            keys: (size.keys * scale).round() as u64,
            bytes: (size.bytes * scale).round() as u64,
            lookups: counts.lookups,
            evictions: counts.evictions,
            per_second: counts.recent.times(1.0 / seconds as f32),
        };
        let mut all = Vec::new();
        for (label, counts) in busy {
            let size = sizes.remove(&label).unwrap_or_default();
            all.push(usage(label, size, counts));
        }
        let mut others: Vec<_> = sizes.into_iter().filter(|(_, size)| size.is_sure()).collect();
        others.sort_by(|a, b| b.1.bytes.total_cmp(&a.1.bytes).then(a.0.cmp(&b.0)));
        others.truncate(ROWS_KEPT);
        all.extend(others.into_iter().map(|(label, size)| usage(label, size, Counts::default())));
        all.sort_by(|a, b| (b.bytes, &a.prefix).cmp(&(a.bytes, &b.prefix)));
        all
    }

    /// The shapes of both are grouped together, so that a family has one name in both.
    fn by_family(mut self, traffic: &Traffic) -> (AHashMap<Label, Size>, Vec<(Label, Counts)>) {
        let drawn = traffic.rows.iter().map(|(label, counts)| (Label::from_slice(label), counts));
        if self.rule.fixed().is_some() {
            return (self.sizes, drawn.map(|(label, counts)| (label, *counts)).collect());
        }
        let with_size = |(shape, counts)| {
            let size = self.sizes.remove(&shape).unwrap_or_default();
            (shape, size, Some(counts))
        };
        let mut shapes: Vec<(Label, Size, Option<&Counts>)> = drawn.map(with_size).collect();
        shapes.extend(self.sizes.into_iter().map(|(shape, size)| (shape, size, None)));
        // The same keys may be in both samples.
        let keys =
            |size: &Size, counts: &Option<&Counts>| size.draws.max(counts.map_or(0, Counts::keys));
        let names =
            families(shapes.iter().map(|(shape, size, counts)| (&shape[..], keys(size, counts))));
        let (mut sizes, mut busy) =
            (AHashMap::<Label, Size>::new(), AHashMap::<Label, Counts>::new());
        for (name, (_, size, counts)) in names.into_iter().zip(&shapes) {
            let name = Label::from_slice(&name.finish());
            counts.iter().for_each(|counts| busy.entry(name.clone()).or_default().add(counts));
            sizes.entry(name).or_default().add(*size);
        }
        (sizes, busy.into_iter().collect())
    }
}
