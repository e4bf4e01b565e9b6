//! `math.random`, which gives Redis's sequence after `math.randomseed`. A seed lasts one script.

use super::{Functions, return_number};
use crate::scripting::lua::{Frame, Slot};

pub const FUNCTIONS: &Functions = &[("random", random), ("randomseed", randomseed)];

/// POSIX's `lrand48`.
pub struct Generator(u64);

impl Generator {
    fn seeded(seed: u32) -> Self {
        Self(u64::from(seed) << 16 | 0x330E)
    }

    /// From 0 up to but not including 1.
    fn fraction(&mut self) -> f64 {
        const MAX: u32 = i32::MAX as u32;
        self.0 = self.0.wrapping_mul(0x5_DEEC_E66D).wrapping_add(0xB) & ((1 << 48) - 1);
        f64::from((self.0 >> 17) as u32 % MAX) / f64::from(MAX)
    }
}

fn random(lua: &mut Frame) -> Slot {
    let fraction = lua.with_run(|_, run| {
        run.generator.get_or_insert_with(|| Generator(rand::random())).fraction()
    });
    let (low, high) = match lua.argument_count() {
        0 => return return_number(lua, fraction),
        1 => (1, lua.integer(1) as i32),
        2 => (lua.integer(1) as i32, lua.integer(2) as i32),
        _ => lua.fail(format_args!("wrong number of arguments")),
    };
    if low > high {
        lua.bad_argument(lua.argument_count(), "interval is empty");
    }
    let (low, high) = (f64::from(low), f64::from(high));
    return_number(lua, (fraction * (high - low + 1.0)).floor() + low)
}

fn randomseed(lua: &mut Frame) -> Slot {
    let seed = lua.integer(1) as u32;
    lua.with_run(|_, run| run.generator = Some(Generator::seeded(seed)));
    0
}
