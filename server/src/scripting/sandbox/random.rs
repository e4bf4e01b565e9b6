//! `math.random`, which gives Redis's sequence after `math.randomseed`. A seed lasts one script.

use super::define::{NOTHING, Natives, one};
use crate::scripting::lua::{Frame, Outcome};

pub const NATIVES: &Natives = &[("random", random), ("randomseed", randomseed)];

/// Advances the state of POSIX's `lrand48`, and gives a number from 0 up to but not including 1.
fn next_fraction(state: &mut u64) -> f64 {
    const MAX: u32 = i32::MAX as u32;
    *state = state.wrapping_mul(0x5_DEEC_E66D).wrapping_add(0xB) & ((1 << 48) - 1);
    f64::from((*state >> 17) as u32 % MAX) / f64::from(MAX)
}

fn random(lua: &mut Frame) -> Outcome {
    let fraction =
        lua.with_run(|_, run| Ok(next_fraction(run.generator.get_or_insert_with(rand::random))))?;
    let (low, high) = match lua.argument_count() {
        0 => return one(lua.push_number(fraction)),
        1 => (1, lua.integer(1)? as i32),
        2 => (lua.integer(1)? as i32, lua.integer(2)? as i32),
        _ => return Err(lua.fail(format_args!("wrong number of arguments"))),
    };
    if low > high {
        return Err(lua.bad_argument(lua.argument_count(), "interval is empty"));
    }
    let (low, high) = (f64::from(low), f64::from(high));
    one(lua.push_number((fraction * (high - low + 1.0)).floor() + low))
}

fn randomseed(lua: &mut Frame) -> Outcome {
    let seed = lua.integer(1)? as u32;
    lua.with_run(|_, run| {
        run.generator = Some(u64::from(seed) << 16 | 0x330E);
        NOTHING
    })
}
