//! `BITFIELD`: integers of any width at any bit offset of a string.

use std::ops::RangeInclusive;

use ebbcache_protocol::number::parse_i64;
use smallvec::SmallVec;

use super::{BAD_OFFSET, SETBIT, checked_offset, reserve_growth};
use crate::command::prelude::*;
use crate::value::Editor;
use crate::value::string::ByteString;

/// Enough for 64 bits that start anywhere in a byte.
const WINDOW: usize = 16;

#[derive(Clone, Copy)]
struct Field {
    signed: bool,
    width: u32,
    offset: usize,
}

#[derive(Clone, Copy)]
enum Overflow {
    Wrap,
    Saturate,
    Fail,
}

#[derive(Clone, Copy)]
enum Action {
    Get,
    Set(i64),
    Add(i64),
}

struct Operation {
    field: Field,
    action: Action,
    overflow: Overflow,
}

impl Field {
    fn parse(cx: &Context, encoding: &[u8], offset: &[u8]) -> Result<Self> {
        const BAD_TYPE: CommandError = CommandError::new(
            "ERR Invalid bitfield type. Use something like i16 u8. \
             Note that u64 is not supported but i64 is.",
        );
        let (signed, width) = match encoding.split_first().map(|(&s, bits)| (s, parse_i64(bits))) {
            Some((b'i', Some(width @ 1..=64))) => (true, width),
            Some((b'u', Some(width @ 1..=63))) => (false, width),
            _ => return Err(BAD_TYPE),
        };
        let offset = match offset {
            [b'#', index @ ..] => parse_i64(index).and_then(|index| index.checked_mul(width)),
            _ => parse_i64(offset),
        };
        let offset = checked_offset(cx, offset.ok_or(BAD_OFFSET)?)?;
        Ok(Self { signed, width: width as u32, offset })
    }

    /// The length of a string that holds it.
    fn end_byte(self) -> usize {
        (self.offset + self.width as usize).div_ceil(8)
    }

    /// The bits below it in its window.
    fn shift(self) -> u32 {
        u128::BITS - self.width - (self.offset % 8) as u32
    }

    fn window(self, bytes: &[u8]) -> u128 {
        let bytes = bytes.get(self.offset / 8..).unwrap_or_default();
        u128::from_be_bytes(bytes.first_chunk().copied().unwrap_or_else(|| {
            let mut padded = [0; WINDOW];
            padded[..bytes.len()].copy_from_slice(bytes);
            padded
        }))
    }

    /// The value that the low bits of `bits` stand for.
    fn wrap(self, bits: u64) -> i64 {
        let unused = u64::BITS - self.width;
        let at_top = bits << unused;
        if self.signed { at_top as i64 >> unused } else { (at_top >> unused) as i64 }
    }

    fn read(self, bytes: &[u8]) -> i64 {
        self.wrap((self.window(bytes) >> self.shift()) as u64)
    }

    fn write(self, string: &mut Editor<ByteString>, value: i64) {
        let mask = ((1 << self.width) - 1) << self.shift();
        let window =
            self.window(string.view().bytes()) & !mask | (value as u128) << self.shift() & mask;
        let touched = string.range_mut(self.offset / 8..self.end_byte());
        touched.iter_mut().zip(window.to_be_bytes()).for_each(|(to, from)| *to = from);
    }

    fn bounds(self) -> RangeInclusive<i128> {
        let count = 1 << self.width;
        if self.signed { -count / 2..=count / 2 - 1 } else { 0..=count - 1 }
    }
}

impl Operation {
    /// What the field becomes, unless that overflows and fails.
    fn result(&self, old: i64) -> Option<i64> {
        let exact = match self.action {
            Action::Get => old.into(),
            Action::Set(value) if self.field.signed => value.into(),
            // To an unsigned field, a negative number is a very large one.
            Action::Set(value) => i128::from(value as u64),
            Action::Add(increment) => i128::from(old) + i128::from(increment),
        };
        let bounds = self.field.bounds();
        match self.overflow {
            Overflow::Wrap => Some(self.field.wrap(exact as u64)),
            Overflow::Saturate => Some(exact.clamp(*bounds.start(), *bounds.end()) as i64),
            Overflow::Fail => bounds.contains(&exact).then_some(exact as i64),
        }
    }
}

fn parse_overflow(args: &mut Args) -> Result<Overflow> {
    match &*args.keyword().ok_or(CommandError::SYNTAX)? {
        b"wrap" => Ok(Overflow::Wrap),
        b"sat" => Ok(Overflow::Saturate),
        b"fail" => Ok(Overflow::Fail),
        _ => Err(CommandError::new("ERR Invalid OVERFLOW type specified")),
    }
}

type Operations = SmallVec<[Operation; 8]>;

fn parse(cx: &Context, mut args: Args, operations: &mut Operations) -> Result {
    let mut overflow = Overflow::Wrap;
    while let Some(word) = args.keyword() {
        let write: Option<fn(i64) -> Action> = match (&*word, args.len()) {
            (b"get", 2..) => None,
            (b"set", 3..) => Some(Action::Set),
            (b"incrby", 3..) => Some(Action::Add),
            (b"overflow", _) => {
                overflow = parse_overflow(&mut args)?;
                continue;
            }
            _ => return Err(CommandError::SYNTAX),
        };
        let field = Field::parse(cx, args.bytes()?, args.bytes()?)?;
        let action = write.map_or(Ok(Action::Get), |write| args.integer().map(write))?;
        operations.push(Operation { field, action, overflow });
    }
    Ok(())
}

pub fn bitfield(cx: &mut Context, mut args: Args, reply: &mut Reply, may_write: bool) -> Result {
    let (key, mut operations) = (args.bytes()?, Operations::new());
    parse(cx, args, &mut operations)?;
    reply.array(operations.len());
    let writes = operations.iter().filter(|operation| !matches!(operation.action, Action::Get));
    match writes.map(|operation| operation.field.end_byte()).max() {
        Some(len) if may_write => write_fields(cx, key, len, &operations, reply),
        Some(_) => Err(CommandError::new("ERR BITFIELD_RO only supports the GET subcommand")),
        None => {
            let bytes = cx.get_string(key)?.unwrap_or_default();
            operations.iter().for_each(|operation| reply.integer(operation.field.read(bytes)));
            Ok(())
        }
    }
}

fn write_fields(
    cx: &mut Context,
    key: &[u8],
    len: usize,
    operations: &[Operation],
    reply: &mut Reply,
) -> Result {
    reserve_growth(cx, key, len)?;
    cx.upsert::<ByteString, _>(key, SETBIT, |string, _| {
        let (grew, mut wrote) = (len > string.view().bytes().len(), false);
        string.grow_to(len);
        for operation in operations {
            let old = operation.field.read(string.view().bytes());
            match (operation.action, operation.result(old)) {
                (Action::Get, _) => reply.integer(old),
                (_, None) => reply.null(),
                (action, Some(new)) => {
                    if grew || new != old {
                        operation.field.write(string, new);
                        wrote = true;
                    }
                    reply.integer(if let Action::Set(_) = action { old } else { new });
                }
            }
        }
        // Growing for writes that all failed is not announced.
        string.events = (!wrote).then_some(&[]);
        Ok(())
    })
}
