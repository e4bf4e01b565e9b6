//! `struct`: binary records described by a format string.

use super::define::{Natives, all_from, one};
use crate::scripting::lua::{Frame, Outcome, Result, Slot, Stack};

pub const NATIVES: &Natives = &[("pack", pack), ("unpack", unpack), ("size", size)];

const INTEGER_BYTES_MAX: usize = 32;
const NATIVE_ALIGNMENT: usize = 8;

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Signed,
    Unsigned,
    Float,
    Double,
    Padding,
    /// Of a fixed size; with size 0, the whole string, or as long as the previous number says.
    Chars,
    /// Ends with a NUL.
    Terminated,
}

struct Format<'f> {
    rest: &'f [u8],
    big_endian: bool,
    alignment: usize,
}

impl<'f> Format<'f> {
    fn new(lua: &mut Stack<'f>) -> Result<Self> {
        Ok(Self { rest: lua.bytes(1)?, big_endian: cfg!(target_endian = "big"), alignment: 1 })
    }

    /// The next field's kind and size.
    fn field(&mut self, lua: &Stack) -> Result<Option<(Kind, usize)>> {
        while let Some(&option @ 1..) = self.rest.split_off_first() {
            let integer = if option.is_ascii_lowercase() { Kind::Signed } else { Kind::Unsigned };
            return Ok(Some(match option {
                b'b' | b'B' => (integer, 1),
                b'h' | b'H' => (integer, 2),
                b'l' | b'L' | b'T' => (integer, 8),
                b'i' | b'I' => (integer, self.integer_size(lua)?),
                b'f' => (Kind::Float, 4),
                b'd' => (Kind::Double, 8),
                b'x' => (Kind::Padding, 1),
                b'c' => (Kind::Chars, self.number_or(lua, 1)?),
                b's' => (Kind::Terminated, 0),
                _ => {
                    self.set(lua, option as char)?;
                    continue;
                }
            }));
        }
        Ok(None)
    }

    fn set(&mut self, lua: &Stack, option: char) -> Result {
        match option {
            '<' | '>' => self.big_endian = option == '>',
            '!' => self.alignment = self.number_or(lua, NATIVE_ALIGNMENT)?,
            ' ' => {}
            _ => return Err(lua.bad_argument(1, format_args!("invalid format option '{option}'"))),
        }
        if !self.alignment.is_power_of_two() {
            return Err(lua.fail(format_args!("alignment {} is not a power of 2", self.alignment)));
        }
        Ok(())
    }

    fn number_or(&mut self, lua: &Stack, default: usize) -> Result<usize> {
        let count = self.rest.iter().take_while(|byte| byte.is_ascii_digit()).count();
        let Some(digits @ [_, ..]) = self.rest.split_off(..count) else { return Ok(default) };
        let append = |sum: i32, digit: &u8| sum.checked_mul(10)?.checked_add((digit - b'0').into());
        let number = digits.iter().try_fold(0, append);
        Ok(number.ok_or_else(|| lua.fail(format_args!("integral size overflow")))? as usize)
    }

    fn integer_size(&mut self, lua: &Stack) -> Result<usize> {
        let size = self.number_or(lua, 4)?;
        if size > INTEGER_BYTES_MAX {
            return Err(lua.fail(format_args!(
                "integral size {size} is larger than limit of {INTEGER_BYTES_MAX}"
            )));
        }
        Ok(size)
    }

    fn padding(&self, offset: usize, kind: Kind, size: usize) -> usize {
        if size == 0 || kind == Kind::Chars {
            return 0;
        }
        let boundary = size.min(self.alignment);
        (boundary - (offset & (boundary - 1))) & (boundary - 1)
    }

    fn write_bits(&self, lua: &Stack, bits: u64, size: usize) {
        let mut bytes = [0; INTEGER_BYTES_MAX];
        bytes[..8].copy_from_slice(&bits.to_le_bytes());
        if self.big_endian {
            bytes[..size].reverse();
        }
        lua.write(&bytes[..size]);
    }

    fn read_number(&self, kind: Kind, bytes: &[u8]) -> f64 {
        let append = |bits: u64, byte: &u8| bits << 8 | u64::from(*byte);
        let bits = match self.big_endian {
            true => bytes.iter().fold(0, append),
            false => bytes.iter().rfold(0, append),
        };
        let unused = 64 - 8 * bytes.len().clamp(1, 8);
        match kind {
            Kind::Signed => ((bits << unused) as i64 >> unused) as f64,
            Kind::Float => f32::from_bits(bits as u32).into(),
            Kind::Double => f64::from_bits(bits),
            _ => bits as f64,
        }
    }
}

fn pack(lua: &mut Frame) -> Outcome {
    let (mut format, mut position) = (Format::new(lua)?, 1);
    lua.begin_text();
    while let Some((kind, size)) = format.field(lua)? {
        format.write_bits(lua, 0, format.padding(lua.text_len(), kind, size));
        position += Slot::from(kind != Kind::Padding);
        match kind {
            Kind::Padding => lua.write(&[0]),
            Kind::Float => {
                format.write_bits(lua, (lua.number(position)? as f32).to_bits().into(), size);
            }
            Kind::Double => format.write_bits(lua, lua.number(position)?.to_bits(), size),
            Kind::Signed | Kind::Unsigned => {
                let number = lua.number(position)?;
                let bits = if number < 0.0 { number as i64 as u64 } else { number as u64 };
                format.write_bits(lua, bits, size);
            }
            Kind::Chars | Kind::Terminated => {
                let whole = lua.bytes(position)?;
                let part = if size == 0 { Some(whole) } else { whole.get(..size) };
                lua.write(part.ok_or_else(|| lua.bad_argument(position + 1, "string too short"))?);
                lua.write(if kind == Kind::Terminated { &[0] } else { &[] });
            }
        }
    }
    one(lua.push_text())
}

fn unpack(lua: &mut Frame) -> Outcome {
    let (mut format, data) = (Format::new(lua)?, lua.bytes(2)?);
    let offset = usize::try_from(lua.integer_or(3, 1)?.saturating_sub(1));
    let mut offset = offset.map_err(|_| lua.bad_argument(3, "offset must be 1 or greater"))?;
    let too_short = |lua: &Stack| lua.bad_argument(2, "data string too short");
    while let Some((kind, mut size)) = format.field(lua)? {
        offset += format.padding(offset, kind, size);
        let rest = data.get(offset..).ok_or_else(|| too_short(lua))?;
        if kind == Kind::Terminated {
            let unfinished = || lua.fail(format_args!("unfinished string in data"));
            size = memchr::memchr(0, rest).ok_or_else(unfinished)? + 1;
        } else if kind == Kind::Chars && size == 0 {
            size = pop_size(lua)?;
        }
        let bytes = rest.get(..size).ok_or_else(|| too_short(lua))?;
        match kind {
            Kind::Padding => {}
            Kind::Chars => _ = lua.push_bytes(bytes)?,
            Kind::Terminated => _ = lua.push_bytes(&bytes[..size - 1])?,
            _ => _ = lua.push_number(format.read_number(kind, bytes))?,
        }
        offset += size;
    }
    lua.push_number((offset + 1) as f64)?;
    all_from(lua, lua.argument_count() + 1)
}

fn pop_size(lua: &mut Stack) -> Result<usize> {
    let previous = lua.number_at(lua.top()).filter(|_| lua.top() > lua.argument_count());
    let size =
        previous.ok_or_else(|| lua.fail(format_args!("format 'c0' needs a previous size")))?;
    lua.pop();
    Ok(if size <= -1.0 { usize::MAX } else { size as usize })
}

fn size(lua: &mut Frame) -> Outcome {
    let (mut format, mut total) = (Format::new(lua)?, 0);
    while let Some((kind, size)) = format.field(lua)? {
        match (kind, size) {
            (Kind::Terminated, _) => {
                return Err(lua.bad_argument(1, "option 's' has no fixed size"));
            }
            (Kind::Chars, 0) => return Err(lua.bad_argument(1, "option 'c0' has no fixed size")),
            _ => total += format.padding(total, kind, size) + size,
        }
    }
    one(lua.push_number(total as f64))
}
