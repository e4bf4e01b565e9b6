//! The HyperLogLog commands.

#[cfg(test)]
mod tests;

use super::prelude::*;
use crate::value::hyperloglog::{self, DENSE_BYTES, NO_REGISTERS, Registers, Sketch, SketchEditor};
use crate::value::string::ByteString;

const PFADD: Event = Event::string("pfadd");

/// Edits the key's sketch, which is created if missing. `edit` is told whether it existed.
#[inline]
fn upsert<R>(
    cx: &mut Context,
    key: &[u8],
    edit: impl FnOnce(&mut SketchEditor, bool) -> Result<R>,
) -> Result<R> {
    let sparse_max_bytes = cx.config().hll_sparse_max_bytes;
    cx.upsert::<ByteString, _>(key, PFADD, |string, existed| {
        edit(&mut SketchEditor::open(string, existed, sparse_max_bytes)?, existed)
    })
}

/// Changes how the key's sketch is stored but not what it holds, which is not announced.
fn rework<R>(
    cx: &mut Context,
    key: &[u8],
    edit: impl FnOnce(&mut SketchEditor) -> Result<R>,
) -> Result<Option<R>> {
    let sparse_max_bytes = cx.config().hll_sparse_max_bytes;
    cx.update::<ByteString, _>(key, PFADD, |string| {
        string.events = Some(&[]);
        edit(&mut SketchEditor::open(string, true, sparse_max_bytes)?)
    })
}

/// Makes room for the key's sketch to become dense.
#[inline]
fn reserve_dense(cx: &mut Context, key: &[u8]) -> Result {
    if cx.has_room(DENSE_BYTES) {
        return Ok(());
    }
    let len = cx.string_len(key, Lookup::empty())?;
    cx.reserve(DENSE_BYTES.saturating_sub(len))
}

/// Merges the sketches into `registers`, and says whether any was dense.
fn merge(cx: &mut Context, keys: &[&[u8]], registers: &mut Registers) -> Result<bool> {
    let mut any_dense = false;
    for key in keys {
        if let Some(sketch) = cx.get_string(key)?.map(Sketch::parse).transpose()? {
            sketch.merge_into(registers)?;
            any_dense |= sketch.is_dense();
        }
    }
    Ok(any_dense)
}

fn pfadd(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result {
    let key = args.bytes()?;
    reserve_dense(cx, key)?;
    let changed = upsert(cx, key, |sketch, existed| {
        args.rest().iter().try_fold(!existed, |changed, element| Ok(sketch.add(element)? | changed))
    })?;
    reply.integer(changed.into());
    Ok(())
}

fn pfcount(cx: &mut Context, args: Args, reply: &mut Reply) -> Result {
    reply.integer(match args.rest() {
        [key] => count_one(cx, key)?,
        keys => count_union(cx, keys)?,
    });
    Ok(())
}

fn count_one(cx: &mut Context, key: &[u8]) -> Result<i64> {
    let Some(sketch) = cx.get_string(key)?.map(Sketch::parse).transpose()? else { return Ok(0) };
    if let Some(cached) = sketch.cached_cardinality() {
        return Ok(cached);
    }
    let cardinality = sketch.cardinality()?;
    rework(cx, key, |sketch| {
        sketch.cache(cardinality);
        Ok(())
    })?;
    Ok(cardinality)
}

/// Not inlined, so that a cached count does not pay for the registers' stack pages.
#[inline(never)]
fn count_union(cx: &mut Context, keys: &[&[u8]]) -> Result<i64> {
    let mut registers = NO_REGISTERS;
    merge(cx, keys, &mut registers)?;
    Ok(hyperloglog::cardinality(&registers))
}

fn pfmerge(cx: &mut Context, args: Args, reply: &mut Reply) -> Result {
    let (destination, mut registers) = (args.rest()[0], NO_REGISTERS);
    reserve_dense(cx, destination)?;
    let dense = merge(cx, args.rest(), &mut registers)?;
    upsert(cx, destination, |sketch, _| sketch.raise_all(&registers, dense))?;
    reply.ok();
    Ok(())
}

fn pfdebug(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result {
    let subcommand = args.keyword().ok_or(CommandError::SYNTAX)?;
    if *subcommand == *b"simd" {
        return choose_vectors(args, reply);
    }
    let key = args.bytes()?;
    if matches!(&*subcommand, b"getreg" | b"todense") {
        reserve_dense(cx, key)?;
    }
    let found = rework(cx, key, |editor| {
        match (&*subcommand, editor.sketch().is_dense()) {
            (b"encoding", dense) => reply.simple(if dense { "dense" } else { "sparse" }),
            (b"decode", true) => return Err(CommandError::new("ERR HLL encoding is not sparse")),
            (b"decode", false) => reply.bulk(editor.sketch().describe()),
            (b"todense", _) => reply.integer(editor.make_dense()?.into()),
            (b"getreg", _) => {
                editor.make_dense()?;
                let registers = editor.sketch().registers()?;
                reply.array(registers.len());
                registers.iter().for_each(|&rank| reply.integer(rank.into()));
            }
            _ => {
                let unknown = "ERR Unknown PFDEBUG subcommand '";
                return Err(CommandError::quoting(unknown, subcommand.original, "'"));
            }
        }
        Ok(())
    })?;
    found.ok_or(CommandError::new("ERR The specified key does not exist"))
}

fn choose_vectors(mut args: Args, reply: &mut Reply) -> Result {
    let on = args.eat("on");
    if !(on || args.eat("off")) {
        return Err(CommandError::new("ERR Argument must be ON or OFF"));
    }
    hyperloglog::use_vectors(on);
    reply.simple(if on { "enabled" } else { "disabled" });
    Ok(())
}

fn pfselftest(cx: &mut Context, _: Args, reply: &mut Reply) -> Result {
    hyperloglog::self_test(&mut cx.rng())?;
    reply.ok();
    Ok(())
}

/// Even a read may store the cardinality, or change the encoding.
const READ_AND_REWORK: Access = Access::RW.union(Access::ACCESS);

pub const FAMILY: Family = Family {
    group: Group::HyperLogLog,
    commands: &[
        Command::grow("pfadd", pfadd)
            .arity(AtLeast(2))
            .fast()
            .key(Access::ADD)
            .doc("key [element [element ...]]", "Adds elements to a HyperLogLog."),
        Command::read("pfcount", pfcount)
            .arity(AtLeast(2))
            .flags(Flags::SIDE_EFFECTS)
            .keys(Keys::ALL, READ_AND_REWORK)
            .doc("key [key ...]", "Estimates the distinct elements of HyperLogLogs together."),
        Command::grow("pfmerge", pfmerge)
            .arity(AtLeast(2))
            .key(Access::ADD.union(Access::ACCESS))
            .keys(Keys::from(2), Access::READ)
            .doc("destkey [sourcekey [sourcekey ...]]", "Adds HyperLogLogs to another."),
        Command::grow("pfdebug", pfdebug)
            .arity(Exactly(3))
            .flags(Flags::ADMIN)
            .keys(Keys::SECOND, READ_AND_REWORK)
            .doc("subcommand key", "Shows or changes how a HyperLogLog is encoded."),
        Command::new("pfselftest", pfselftest)
            .flags(Flags::ADMIN)
            .doc("", "Checks the HyperLogLog encodings and the estimator."),
    ],
};
