//! The decimal digits of a double, by Grisu2 (Loitsch, "Printing Floating-Point Numbers Quickly and
//! Accurately with Integers", 2010).
//!
//! The digits always read back as the same double, but are not always the fewest that would:
//! 1e23 gets sixteen nines. Redis prints scores this way, so a library that finds the shortest
//! digits would give clients different text.

const FIRST_POWER: i32 = -348;
const POWER_STEP: i32 = 8;
const POWER_COUNT: usize = 87;
/// A scaled number has at most this many fraction bits, which leaves room to multiply by ten.
const FRACTION_BITS_MAX: i32 = 60;

/// Every eighth power of ten as a 64-bit mantissa and a power of two.
static POWERS: [(u64, i32); POWER_COUNT] = {
    let mut powers = [(0, 0); POWER_COUNT];
    let mut index = 0;
    while index < POWER_COUNT {
        powers[index] = power_of_ten(FIRST_POWER + POWER_STEP * index as i32);
        index += 1;
    }
    powers
};

/// Works in 124 bits, so that the errors of all steps stay far below the 64 that are kept.
const fn power_of_ten(mut power: i32) -> (u64, i32) {
    let (mut mantissa, mut exponent) = (1u128 << 123, -123);
    while power != 0 {
        mantissa = if power > 0 { mantissa * 10 } else { (mantissa << 4) / 10 };
        let excess = 4 - mantissa.leading_zeros() as i32;
        mantissa >>= excess;
        exponent += if power > 0 { excess } else { excess - 4 };
        power -= power.signum();
    }
    (((mantissa + (1 << 59)) >> 60) as u64, exponent + 60)
}

/// `digits` and `power` such that digits × 10^power reads back as `value`, which is finite and
/// above zero.
pub(super) fn decimal(value: f64) -> (u64, i32) {
    let (fraction, biased) = (value.to_bits() & ((1 << 52) - 1), (value.to_bits() >> 52) as i32);
    let mantissa = if biased == 0 { fraction } else { fraction | 1 << 52 };
    let shift = mantissa.leading_zeros();
    let (middle, exponent) = (mantissa << shift, biased.max(1) - 1075 - shift as i32);
    // The gap to the next double down is half as wide at a power of two.
    let gap_above = 1 << (shift - 1);
    let gap_below = if fraction == 0 { gap_above / 2 } else { gap_above };

    let index = first_power_reaching(-FRACTION_BITS_MAX - 64 - exponent);
    let (factor, factor_exponent) = POWERS[index];
    let scale = |x: u64| ((u128::from(x) * u128::from(factor) + (1 << 63)) >> 64) as u64;
    // Each end moves inwards by the error that scaling may have made.
    let (low, high) = (scale(middle - gap_below) + 1, scale(middle + gap_above) - 1);
    let fraction_bits = -(exponent + factor_exponent + 64) as u32;
    let (digits, power) = shorten(high, high - low, high - scale(middle), fraction_bits);
    (digits, power - FIRST_POWER - POWER_STEP * index as i32)
}

/// The index of the first power whose binary exponent is at least `exponent`.
fn first_power_reaching(exponent: i32) -> usize {
    // A step is 26.58 bits, so this guess is never too high.
    let mut index = ((exponent - POWERS[0].1) * 100 / 2658) as usize;
    while POWERS[index].1 < exponent {
        index += 1;
    }
    index
}

/// Cuts the fixed-point number `high` to the fewest digits that lose no more than `slack`, and
/// then lowers the last digit towards the number that lies `target` below `high`.
fn shorten(high: u64, mut slack: u64, mut target: u64, fraction_bits: u32) -> (u64, i32) {
    let mut unit = 1u64 << fraction_bits;
    let (mut digits, mut lost, mut power) = (high >> fraction_bits, high & (unit - 1), 0);
    if lost <= slack {
        while digits >= 10 && lost + digits % 10 * unit <= slack {
            lost += digits % 10 * unit;
            (digits, unit, power) = (digits / 10, unit * 10, power + 1);
        }
    } else {
        while lost >= slack {
            (lost, slack, target) = (lost * 10, slack * 10, target * 10);
            digits = digits * 10 + (lost >> fraction_bits);
            (lost, power) = (lost & (unit - 1), power - 1);
        }
    }
    while lost < target && slack - lost >= unit && (lost + unit).abs_diff(target) < target - lost {
        (digits, lost) = (digits - 1, lost + unit);
    }
    (digits, power)
}
