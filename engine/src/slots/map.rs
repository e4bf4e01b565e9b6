//! Divides the slots among the positions of a node list.
//!
//! The first node has them all, and each further one takes from those before it just what evens
//! them out. So appending a node moves only its share, and only to it. It takes the end of one
//! range and the start of the next where it can, so that the pieces join into fewer ranges.
//!
//! Nodes of different releases must agree, so the result may never change.

use super::{SLOT_COUNT, Slot, SlotSet};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct SlotRange {
    first: Slot,
    last: Slot,
    /// A position in the list.
    owner: usize,
}

/// The slots of each position, of which there is at least one.
pub fn shares(positions: usize) -> Vec<SlotSet> {
    let mut shares = vec![SlotSet::default(); positions];
    divide(positions).iter().for_each(|range| shares[range.owner].add(range.first..=range.last));
    shares
}

fn divide(nodes: usize) -> Vec<SlotRange> {
    let whole = vec![SlotRange { first: 0, last: SLOT_COUNT as Slot - 1, owner: 0 }];
    (1..nodes).fold(whole, |ranges, newcomer| admit(&ranges, newcomer))
}

/// The earlier positions get the slots that are left over, so a share never grows with the list.
fn share(position: usize, nodes: usize) -> Slot {
    (SLOT_COUNT - position).div_ceil(nodes) as Slot
}

fn admit(ranges: &[SlotRange], newcomer: usize) -> Vec<SlotRange> {
    let excess = |position| share(position, newcomer) - share(position, newcomer + 1);
    let mut owed: Vec<Slot> = (0..newcomer).map(excess).collect();
    let mut divided = Vec::<SlotRange>::with_capacity(ranges.len() + newcomer);
    for &SlotRange { first, last, owner } in ranges {
        let len = last - first + 1;
        let given = owed[owner].min(len);
        owed[owner] -= given;
        let mut pieces = [(len - given, owner), (given, newcomer)];
        if divided.last().is_some_and(|before| before.owner == newcomer) {
            pieces.reverse();
        }
        pieces.into_iter().for_each(|(len, owner)| append(&mut divided, len, owner));
    }
    divided
}

fn append(ranges: &mut Vec<SlotRange>, len: Slot, owner: usize) {
    let first = ranges.last().map_or(0, |before| before.last + 1);
    match ranges.last_mut() {
        Some(before) if before.owner == owner => before.last += len,
        _ if len > 0 => ranges.push(SlotRange { first, last: first + len - 1, owner }),
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn owners(ranges: &[SlotRange]) -> Vec<usize> {
        ranges.iter().flat_map(|range| (range.first..=range.last).map(|_| range.owner)).collect()
    }

    #[test]
    fn shares_are_even_and_a_newcomer_takes_all_that_moves() {
        let mut ranges = divide(1);
        for newcomer in 1..200 {
            let before = owners(&ranges);
            ranges = admit(&ranges, newcomer);
            let (after, mut shares) = (owners(&ranges), vec![0; newcomer + 1]);
            assert_eq!(after.len(), SLOT_COUNT);
            for (old, new) in before.into_iter().zip(after) {
                assert!(new == old || new == newcomer);
                shares[new] += 1;
            }
            assert!(shares.iter().max().unwrap() - shares.iter().min().unwrap() <= 1);
        }
    }

    #[test]
    fn the_map_is_fixed_and_has_few_ranges() {
        let starts =
            |nodes| divide(nodes).iter().map(|it| (it.first, it.owner)).collect::<Vec<_>>();
        assert_eq!(starts(3), [(0, 0), (5462, 2), (10923, 1)]);
        assert_eq!(starts(4), [(0, 0), (4096, 3), (6827, 2), (10923, 1), (15019, 3)]);
        assert_eq!([5, 10, 32, 100].map(|nodes| divide(nodes).len()), [7, 30, 374, 3597]);
    }
}
