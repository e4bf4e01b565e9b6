//! The options of `cjson`. They last for one script: the table that holds them is stamped with the
//! run that set them, and any other run sees the defaults.

use std::ops::{Index, RangeInclusive};

use crate::scripting::lua::{Frame, Slot, Stack, Value};

const STAMP: i32 = -1;
/// A switch's states, by value. Only `EncodeInvalid` has the third.
const WORDS: [&[u8]; 3] = [b"off", b"on", b"null"];

#[derive(Clone, Copy)]
pub enum Name {
    SparseConvert,
    SparseRatio,
    SparseSafe,
    EncodeDepth,
    DecodeDepth,
    Precision,
    /// Only reported back: there is always one buffer.
    KeepBuffer,
    EncodeInvalid,
    DecodeInvalid,
    MarkArrays,
}

pub struct Options([i32; 10]);

impl Index<Name> for Options {
    type Output = i32;

    fn index(&self, name: Name) -> &i32 {
        &self.0[name as usize]
    }
}

impl Options {
    /// In the order of `Name`.
    const DEFAULT: Self = Self([0, 2, 10, 1000, 1000, 14, 1, 0, 1, 0]);

    pub fn read(lua: &mut Frame) -> Self {
        let (table, run) = (lua.push_captured(), lua.with_run(|_, run| run.number));
        let stamp = lua.push_element(table, STAMP);
        let mut options = Self::DEFAULT;
        if lua.get(stamp) == Value::Number(run as f64) {
            for (index, option) in (1..).zip(&mut options.0) {
                let slot = lua.push_element(table, index);
                *option = lua.number_at(slot).map_or(*option, |value| value as i32);
            }
        }
        lua.truncate(table - 1);
        options
    }

    fn save(&self, lua: &mut Frame) {
        let (table, run) = (lua.push_captured(), lua.with_run(|_, run| run.number));
        for (index, value) in (1..).zip(self.0.map(f64::from)).chain([(STAMP, run as f64)]) {
            lua.push_number(value);
            lua.store_element(table, index);
        }
    }
}

impl Name {
    /// `None` for a switch.
    fn range(self) -> Option<RangeInclusive<i32>> {
        match self {
            Self::SparseRatio | Self::SparseSafe => Some(0..=i32::MAX),
            Self::EncodeDepth | Self::DecodeDepth => Some(1..=i32::MAX),
            Self::Precision => Some(1..=14),
            _ => None,
        }
    }

    fn parse(self, lua: &Stack, position: Slot) -> i32 {
        if let Some(range) = self.range() {
            let value = lua.integer(position) as i32;
            if !range.contains(&value) {
                let (min, max) = range.into_inner();
                lua.bad_argument(1, format_args!("expected integer between {min} and {max}"));
            }
            return value;
        }
        if let Value::Boolean(value) = lua.argument(position) {
            return value.into();
        }
        let states = if let Self::EncodeInvalid = self { 3 } else { 2 };
        let word = lua.bytes(position);
        let Some(state) = WORDS[..states].iter().position(|known| *known == word) else {
            lua.bad_argument(position, format_args!("invalid option '{}'", word.escape_ascii()))
        };
        state as i32
    }
}

/// Sets the options for which an argument is given, and returns them all.
pub fn configure(lua: &mut Frame, names: &[Name]) -> Slot {
    let count = names.len() as Slot;
    if lua.argument_count() > count {
        lua.bad_argument(count + 1, "found too many arguments");
    }
    let mut options = Options::read(lua);
    for (position, &name) in (1..).zip(names) {
        if lua.argument(position) != Value::Nil {
            options.0[name as usize] = name.parse(lua, position);
        }
    }
    options.save(lua);
    for &name in names {
        match (name.range(), options[name]) {
            (Some(_), value) => lua.push_number(value),
            (None, state @ 0..2) => lua.push_boolean(state == 1),
            (None, state) => lua.push_bytes(WORDS[state as usize]),
        };
    }
    count
}
