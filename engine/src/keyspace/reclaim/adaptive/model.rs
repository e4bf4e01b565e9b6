//! Learns how soon keys are read again, by class and age, from a sample of all keys.
//!
//! The sample follows keys whether or not they are stored. So what the policy evicts does not
//! decide what it learns, and it needs no experiments to find that old keys are worth keeping.
//! For each class and span of ages it counts the reads and the time that keys spent waiting there,
//! unfinished waits included. Their quotient is the rate of reads. A wait that ends in a write, or
//! whose slot another key takes, adds time and no read.

use std::array::from_fn;

use crate::shard::{Class, Mark, part_of};
use crate::table::KeyHash;

/// Spans of ages, two to each doubling.
pub const SPANS: usize = 32;
/// An age in ticks that a 16-bit stamp still shows; a greater one is a stamp slightly ahead.
pub const AGE_MAX: u16 = 60_000;
/// A key leaves the sample at this age, well before its stamp wraps.
const WATCHED_AGE_MAX: u16 = 40_000;
/// How much of a class's standing against all keys carries over from one span to the next.
const STANDING_KEPT: f32 = 0.5;
/// A key that has come back is given at least this chance of a read while its age doubles.
const RETURN_CHANCE_MIN: f32 = 0.02;
/// The reads presumed of a key beyond the evidence, for each class, while its age doubles.
const HEDGE: f32 = 1.0 / 8.0;
/// The hedge has halved after this many capacities of requests.
const HEDGE_CAPACITIES: f32 = 16.0;
/// Ticks in as many requests as the cache has room for keys, so that ages scale with its size.
pub const TICKS_PER_CAPACITY: f64 = 64.0;

/// A figure for each class and span.
pub type Grid<T> = [[T; SPANS]; Class::COUNT];

/// The exponent of a float and its first bit of fraction count half doublings.
#[inline]
pub fn span_of(age: u32) -> usize {
    (((age as f32 + 2.0).to_bits() >> 22) as usize - 256).min(SPANS - 1)
}

#[inline]
fn span_start(span: usize) -> f32 {
    f32::from_bits((span as u32 + 256) << 22) - 2.0
}

fn span_width(span: usize) -> f32 {
    span_start(span + 1) - span_start(span)
}

#[inline]
pub fn age_of(stamp: u16, tick: u16) -> u16 {
    Some(tick.wrapping_sub(stamp)).filter(|&age| age <= AGE_MAX).unwrap_or(0)
}

/// Before anything is known, a key's worth grows with its reads and falls with its age.
pub fn presumed_densities() -> Grid<f32> {
    from_fn(|class| from_fn(|span| (class + 1) as f32 / (span_start(span) + 1.0) / 64.0))
}

/// One use of a key in the sample.
#[derive(Clone, Copy)]
pub struct Sighting {
    pub hash: KeyHash,
    /// As the use left it.
    pub mark: Mark,
    pub is_read: bool,
}

/// Waits that reached one span and went no further.
#[derive(Clone, Copy, Default)]
struct Waits {
    count: f32,
    /// Spent within the span.
    ticks: f32,
}

fn add_wait(waits: &mut Grid<Waits>, class: Class, age: u16) -> usize {
    let span = span_of(age.into());
    let cell = &mut waits[class.index()][span];
    cell.count += 1.0;
    cell.ticks += f32::from(age) - span_start(span) + 0.5;
    span
}

#[derive(Default)]
pub struct Model {
    /// `| fingerprint: 12 | mark: 20 |`, or zero.
    slots: Box<[u32]>,
    /// Hash order is cut into this many parts, and the first ones have a slot each.
    parts: usize,
    reads: Grid<f32>,
    waits: Grid<Waits>,
}

impl Model {
    pub const SLOT_BYTES: usize = size_of::<u32>();

    /// The slots and the parts.
    pub fn shape(&self) -> (usize, usize) {
        (self.slots.len(), self.parts)
    }

    /// Starts a new sample, and keeps what the old one taught.
    pub fn reshape(&mut self, (slots, parts): (usize, usize), tick: u16) {
        for mark in self.slots.iter().filter(|&&slot| slot != 0).map(|&slot| Mark::unpack(slot)) {
            add_wait(&mut self.waits, mark.class, age_of(mark.tick, tick));
        }
        (self.slots, self.parts) = (vec![0; slots].into(), parts);
    }

    pub fn observe(&mut self, Sighting { hash, mark, is_read }: Sighting) {
        let Some(slot) = self.slots.get_mut(part_of(hash, self.parts)) else { return };
        let fingerprint = (hash.spread() as u32 % (1 << (u32::BITS - Mark::BITS))).max(1);
        let old = std::mem::replace(slot, fingerprint << Mark::BITS | mark.pack());
        if old != 0 {
            let Mark { class, tick } = Mark::unpack(old);
            let span = add_wait(&mut self.waits, class, age_of(tick, mark.tick));
            if is_read && old >> Mark::BITS == fingerprint {
                self.reads[class.index()][span] += 1.0;
            }
        }
    }

    /// The hits per tick to expect from keeping a key. Then weighs all evidence so far by `kept`.
    pub fn densities(&mut self, tick: u16, capacities_seen: f32, kept: f32) -> Grid<f32> {
        let unfinished = self.unfinished_waits(tick);
        let mut waited = Grid::<f32>::default();
        for (class, waited) in waited.iter_mut().enumerate() {
            let mut longer = 0.0;
            for span in (0..SPANS).rev() {
                let (cell, open) = (&mut self.waits[class][span], unfinished[class][span]);
                let (count, ticks) = (cell.count + open.count, cell.ticks + open.ticks);
                waited[span] = (ticks + longer * span_width(span)).max(0.0);
                longer += count;
                // The unfinished waits will be counted again, from their start.
                *cell =
                    Waits { count: count * kept - open.count, ticks: ticks * kept - open.ticks };
            }
        }
        let rates = read_rates(&self.reads, &waited);
        self.reads.as_flattened_mut().iter_mut().for_each(|reads| *reads *= kept);
        let yields = rates.map(best_yields);
        from_fn(|class| from_fn(|span| yields[class][span] + hedge(class, span, capacities_seen)))
    }

    fn unfinished_waits(&mut self, tick: u16) -> Grid<Waits> {
        let mut unfinished = Grid::default();
        for slot in self.slots.iter_mut().filter(|slot| **slot != 0) {
            let mark = Mark::unpack(*slot);
            let age = age_of(mark.tick, tick);
            if age < WATCHED_AGE_MAX {
                add_wait(&mut unfinished, mark.class, age);
            } else {
                add_wait(&mut self.waits, mark.class, age);
                *slot = 0;
            }
        }
        unfinished
    }
}

/// A young model has seen few long waits end, and would take a key that rests for one that is dead.
/// So at first, where the evidence promises little, reads and recency decide.
fn hedge(class: usize, span: usize, capacities_seen: f32) -> f32 {
    let weight = HEDGE / (1.0 + capacities_seen / HEDGE_CAPACITIES);
    weight * class as f32 / (span_start(span) + TICKS_PER_CAPACITY as f32)
}

/// The rate that the evidence shows, where `guess` weighs as much as one read.
fn blend(reads: f32, waited: f32, guess: f32) -> f32 {
    (reads + 1.0) / (waited + 1.0 / guess)
}

/// Reads per tick. Where a class has little evidence it follows the curve of all keys together,
/// and where they have little, that curve falls with age.
fn read_rates(reads: &Grid<f32>, waited: &Grid<f32>) -> Grid<f32> {
    let total = |grid: &Grid<f32>, span: usize| grid.iter().map(|row| row[span]).sum();
    let mut guess = presumed_densities()[0][0];
    let overall: [f32; SPANS] = from_fn(|span| {
        let rate = blend(total(reads, span), total(waited, span), guess);
        guess = rate * (span_start(span) + 1.0) / (span_start(span + 1) + 1.0);
        rate
    });
    let mut floor = [0.0; SPANS];
    from_fn(|class| {
        let (mut seen, mut expected) = (1.0, 1.0);
        let rates = from_fn(|span| {
            let (reads, waited) = (reads[class][span], waited[class][span]);
            let rate = blend(reads, waited, overall[span] * seen / expected);
            seen = seen * STANDING_KEPT + reads + 0.1;
            expected = expected * STANDING_KEPT + waited * overall[span] + 0.1;
            let came_back = f32::from(Class::new(class) >= Class::CAME_BACK);
            rate.max(floor[span]).max(came_back * RETURN_CHANCE_MIN / span_start(span + 1))
        });
        // More reads never make a key worth less, so a class that a loop's keys have only just
        // reached inherits the loop's period. Two classes say nothing of those above them.
        if ![Class::UNREAD, Class::READ_IN_BURST].contains(&Class::new(class)) {
            floor = rates;
        }
        rates
    })
}

/// For each age, hits over time held if the key is kept for as long as makes that highest. A key
/// in a loop is thus worth more as its turn nears, though nothing reads it meanwhile.
fn best_yields(rates: [f32; SPANS]) -> [f32; SPANS] {
    // Near 1 - e^-x, and cheaper.
    let chance = |x: f32| x / (1.0 + x / 2.0).max(x);
    let chances: [f32; SPANS] = from_fn(|span| chance(rates[span] * span_width(span)));
    from_fn(|from| {
        let (mut unread, mut hits, mut held, mut best) = (1.0, 0.0, 0.0, rates[from]);
        for span in from..SPANS {
            let read = unread * chances[span] * if span == from { 0.5 } else { 1.0 };
            (hits, held, unread) = (hits + read, held + read / rates[span], unread - read);
            best = best.max(hits / held);
        }
        best
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_young_model_presumes_that_resting_keys_which_were_read_will_be_back() {
        let worth = |class: Class, capacities_seen| {
            let mut model = Model::default();
            for class in (0..Class::COUNT).map(Class::new) {
                (0..10_000).for_each(|_| _ = add_wait(&mut model.waits, class, 30_000));
            }
            model.densities(0, capacities_seen, 1.0)[class.index()][span_of(200)]
        };
        assert!(worth(Class::CAME_BACK, 4.0) > 2.0 * worth(Class::READ_ONCE, 4.0));
        assert!(worth(Class::READ_ONCE, 4.0) > 10.0 * worth(Class::READ_ONCE, 4000.0));
        assert_eq!(worth(Class::UNREAD, 4.0), worth(Class::UNREAD, 4000.0));
    }

    #[test]
    fn spans_cover_every_age_in_order() {
        for age in 0..=u32::from(u16::MAX) {
            let span = span_of(age);
            assert!((span_start(span)..span_start(span + 1)).contains(&(age as f32)), "{age}");
        }
        assert_eq!((span_of(0), span_of(u32::MAX)), (0, SPANS - 1));
    }

    #[test]
    fn a_key_in_a_loop_gains_worth_as_its_turn_nears() {
        let mut model = Model::default();
        model.reshape((4096, 4096), 0);
        for tick in 0..1000_u16 {
            let (hash, class) = (KeyHash::of(&(tick % 200).to_le_bytes()), Class::READ_ONCE);
            model.observe(Sighting { hash, mark: Mark { class, tick }, is_read: true });
        }
        let densities = model.densities(1000, f32::MAX, 1.0)[Class::READ_ONCE.index()];
        let worth = |age| densities[span_of(age)];
        assert!(worth(150) > 2.0 * worth(20), "{densities:?}");
        assert!((0.8..1.2).contains(&(worth(0) * 200.0)), "{densities:?}");
    }
}
