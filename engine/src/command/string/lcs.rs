//! `LCS`: the longest common subsequence of two strings.
//!
//! Redis keeps four bytes for each pair of positions, and refuses strings whose table would be
//! larger than `proto-max-bulk-len`. The same strings are refused here, which bounds the time, but
//! a pair costs one bit, and `LEN` needs only a row as long as the shorter string.

use crate::command::prelude::*;
use crate::value::View;
use crate::value::string::ByteString;

/// Gives the length of the subsequence. For each byte of `long`, and within it each byte of
/// `short`, tells `cell` the lengths without the one and without the other.
#[inline]
fn measure(long: &[u8], short: &[u8], mut cell: impl FnMut(u32, u32)) -> usize {
    let mut row = vec![0_u32; short.len()];
    for long_byte in long {
        let (mut diagonal, mut left) = (0, 0);
        for (short_byte, length) in short.iter().zip(&mut row) {
            let above = *length;
            cell(above, left);
            left = left.max(above).max(diagonal + u32::from(long_byte == short_byte));
            (diagonal, *length) = (above, left);
        }
    }
    row.last().map_or(0, |&length| length as usize)
}

/// Bytes that are next to each other in both strings.
struct Run {
    starts: [usize; 2],
    len: usize,
}

/// The runs of the subsequence, last first. Of equally long ones it finds the same as Redis.
fn runs(first: &[u8], second: &[u8]) -> Vec<Run> {
    let swapped = first.len() < second.len();
    let (long, short) = if swapped { (second, first) } else { (first, second) };
    let (mut skips_first, mut cell) = (vec![0_u64; (long.len() * short.len()).div_ceil(64)], 0);
    measure(long, short, |above, left| {
        let skips = if swapped { left > above } else { above > left };
        skips_first[cell / 64] |= u64::from(skips) << (cell % 64);
        cell += 1;
    });
    let (mut runs, mut ends) = (Vec::<Run>::new(), [first.len(), second.len()]);
    while let [Some(i), Some(j)] = ends.map(|end| end.checked_sub(1)) {
        if first[i] != second[j] {
            let cell = if swapped { j * short.len() + i } else { i * short.len() + j };
            ends[usize::from(skips_first[cell / 64] >> (cell % 64) & 1 == 0)] -= 1;
            continue;
        }
        match runs.last_mut() {
            Some(run) if run.starts == ends => *run = Run { starts: [i, j], len: run.len + 1 },
            _ => runs.push(Run { starts: [i, j], len: 1 }),
        }
        ends = [i, j];
    }
    runs
}

#[derive(Default)]
struct Options {
    len: bool,
    idx: bool,
    min_match_len: usize,
    with_match_len: bool,
}

impl Options {
    fn parse(mut args: Args) -> Result<Self> {
        let mut options = Self::default();
        while let Some(word) = args.keyword() {
            match &*word {
                b"len" => options.len = true,
                b"idx" => options.idx = true,
                b"minmatchlen" => options.min_match_len = args.integer()?.max(0) as usize,
                b"withmatchlen" => options.with_match_len = true,
                _ => return Err(CommandError::SYNTAX),
            }
        }
        if options.len && options.idx {
            return Err(CommandError::new(
                "ERR If you want both the length and indexes, please just use IDX.",
            ));
        }
        Ok(options)
    }
}

fn write_runs(runs: &[Run], options: &Options, reply: &mut Reply) {
    let long_enough = runs.iter().filter(|run| run.len >= options.min_match_len);
    reply.map(2);
    reply.bulk("matches");
    reply.array(long_enough.clone().count());
    for run in long_enough {
        reply.array(2 + usize::from(options.with_match_len));
        for start in run.starts {
            reply.array(2);
            reply.count(start);
            reply.count(start + run.len - 1);
        }
        if options.with_match_len {
            reply.count(run.len);
        }
    }
    reply.bulk("len");
    reply.count(runs.iter().map(|run| run.len).sum());
}

pub fn lcs(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result {
    let keys = [args.bytes()?, args.bytes()?];
    keys.iter().for_each(|key| _ = cx.entry(key, Lookup::READ));
    let string = |key| {
        let value = cx.again(key).map_or(Ok(View::Packed(&[])), |entry| entry.value().typed());
        let not_a_string = CommandError::new("ERR The specified keys must contain string values");
        value.map(View::<ByteString>::bytes).or(Err(not_a_string))
    };
    let (first, second, options) = (string(keys[0])?, string(keys[1])?, Options::parse(args)?);
    let cells = (first.len() + 1).saturating_mul(second.len() + 1);
    if cells > cx.config().max_string_bytes / size_of::<u32>() {
        return Err(CommandError::new(
            "ERR Insufficient memory, transient memory for LCS exceeds proto-max-bulk-len",
        ));
    }
    if options.len {
        let (long, short) =
            if first.len() < second.len() { (second, first) } else { (first, second) };
        reply.count(measure(long, short, |_, _| {}));
    } else if options.idx {
        write_runs(&runs(first, second), &options, reply);
    } else {
        let runs = runs(first, second).into_iter().rev();
        reply.bulk(runs.map(|run| &first[run.starts[0]..][..run.len]).collect::<Vec<_>>().concat());
    }
    Ok(())
}
