//! `LOLWUT` and `MODULE LIST`, by which tools find out what they are talking to.

use ebbcache_engine::dispatch::Categories;

use super::prelude::*;
use crate::{REDIS_VERSION, VERSION};

const COLUMNS: usize = 60;
const ROWS: usize = 6;
const TIDE_SECONDS: f64 = 44_714.0;

/// Draws the half day of a tide that begins now.
fn lolwut(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result {
    if args.len() >= 2 && args.eat("version") {
        args.integer()?;
    }
    let start = cx.now() as f64 / 1000.0 / TIDE_SECONDS;
    let height = |column: usize| {
        let phase = (start + column as f64 / COLUMNS as f64) * std::f64::consts::TAU;
        (1.0 + phase.cos()) / 2.0 * (ROWS - 1) as f64
    };
    let heights: [_; COLUMNS] = std::array::from_fn(|column| height(column).round() as usize);
    let mut text = Vec::new();
    for row in (0..ROWS).rev() {
        text.extend(heights.map(|height| if height >= row { b'~' } else { b' ' }));
        text.push(b'\n');
    }
    text.extend(
        format!("\nebbcache {VERSION}, which answers as Redis ver. {REDIS_VERSION}\n").bytes(),
    );
    reply.verbatim("txt", &text);
    Ok(())
}

fn module_list(_: &mut Context, _: Args, reply: &mut Reply) -> Result {
    reply.array(0);
    Ok(())
}

pub const FAMILY: Family = Family {
    group: Group::Server,
    commands: &[
        Command::read("lolwut", lolwut)
            .arity(AtLeast(1))
            .fast()
            .in_categories(Categories::empty())
            .doc("[VERSION version]", "Draws a tide, and gives the server's version."),
        Command::parent("module").doc("", "Tells about modules."),
        Command::new("module|list", module_list)
            .arity(Exactly(2))
            .flags(Flags::ADMIN.union(Flags::NOSCRIPT))
            .doc("", "Gives an empty list, since ebbcache loads no modules."),
    ],
};
