//! The checks behind `PFSELFTEST`, which try this build's code on this machine's processor.

use rand::RngExt;
use rand::rngs::SmallRng;

use super::{NO_REGISTERS, REGISTERS, Registers, SketchEditor, cardinality, dense, estimate};
use crate::config::Config;
use crate::error::{CommandError, Result};
use crate::value::{Editing, Editor};

const PACKING_ROUNDS: usize = 10;
/// The estimate is checked at each power of ten up to this one.
const MAGNITUDE_MAX: u32 = 5;
/// Standard errors that an estimate may be off by.
const TOLERANCE: f64 = 6.0;

pub fn self_test(rng: &mut SmallRng) -> Result {
    (0..PACKING_ROUNDS).try_for_each(|_| check_packing(rng))?;
    check_estimates(rng.random())
}

fn require(holds: bool, failure: &str) -> Result {
    if holds { Ok(()) } else { Err(CommandError::text(format!("TESTFAILED {failure}"))) }
}

/// Registers come back as they were stored, one at a time and all at once.
fn check_packing(rng: &mut SmallRng) -> Result {
    let registers: Registers = std::array::from_fn(|_| rng.random_range(0..64));
    let (mut singly, mut together) = ([0xFF; dense::BYTES], [0; dense::BYTES]);
    (0..REGISTERS).for_each(|index| dense::set(&mut singly, index, registers[index]));
    dense::pack(&registers, &mut together);
    let (mut unpacked, mut histogram) = (NO_REGISTERS, [0; 64]);
    dense::merge_into(&singly, &mut unpacked);
    (0..REGISTERS).for_each(|index| histogram[usize::from(dense::get(&singly, index))] += 1);
    require(singly == together && unpacked == registers, "registers changed in packing")?;
    require(histogram == dense::histogram(&registers), "registers were miscounted")
}

/// A sketch that starts sparse agrees with plain registers, and both are near the truth.
fn check_estimates(salt: u64) -> Result {
    let (config, mut scratch) = (Config::default(), Vec::new());
    let mut string = Editor::new(Editing::Packed(&mut []), &mut scratch, &config.packing);
    let mut editor = SketchEditor::open(&mut string, false, config.hll_sparse_max_bytes)?;
    let (mut plain, mut added) = (NO_REGISTERS, 0);
    for count in (0..=MAGNITUDE_MAX).map(|magnitude| 10_u64.pow(magnitude)) {
        for element in (added..count).map(|serial| (serial ^ salt).to_le_bytes()) {
            let (index, rank) = estimate::place(&element);
            plain[index] = plain[index].max(rank);
            editor.add(&element)?;
        }
        added = count;
        let estimate = editor.sketch().cardinality()?;
        require(estimate == cardinality(&plain), "dense and sparse sketches disagree")?;
        // The constant allows for a few collisions among a handful of elements.
        let allowed = TOLERANCE * 1.04 / (REGISTERS as f64).sqrt() * count as f64 + 3.0;
        let error = (estimate as f64 - count as f64).abs();
        require(error <= allowed, &format!("{count} elements were estimated at {estimate}"))?;
    }
    Ok(())
}
