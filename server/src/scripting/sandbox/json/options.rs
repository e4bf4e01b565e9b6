//! The options of `cjson`. Those of the shared library last for one script: the table that holds
//! them is stamped with the run that set them, and any other run sees the defaults.

use std::ops::{Index, RangeInclusive};

use crate::scripting::lua::{Frame, Outcome, Result, Return, Slot, Stack, Value};

/// However high a script sets its own limits. It bounds the recursion.
pub const DEPTH_MAX: i32 = 2000;
/// Elements of the table. The options follow.
const IS_LASTING: i32 = 1;
const STAMP: i32 = 2;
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

    /// For `encode` and `decode`.
    pub fn for_one_argument(lua: &mut Frame) -> Result<Self> {
        if lua.argument_count() != 1 {
            return Err(lua.bad_argument(1, "expected 1 argument"));
        }
        Self::read(lua)
    }

    fn read(lua: &mut Frame) -> Result<Self> {
        let (table, stamp) = push_table_and_stamp(lua)?;
        let (stored, mut options) = (lua.push_element(table, STAMP)?, Self::DEFAULT);
        if lua.get(stored) == Value::Number(stamp) {
            for (index, option) in (STAMP + 1..).zip(&mut options.0) {
                let slot = lua.push_element(table, index)?;
                *option = lua.number_at(slot).map_or(*option, |value| value as i32);
            }
        }
        lua.truncate(table - 1);
        Ok(options)
    }

    fn save(&self, lua: &mut Frame) -> Result {
        let (table, stamp) = push_table_and_stamp(lua)?;
        for (index, value) in (STAMP..).zip([stamp].into_iter().chain(self.0.map(f64::from))) {
            lua.push_number(value)?;
            lua.store_element(table, index)?;
        }
        Ok(())
    }
}

#[derive(PartialEq)]
pub enum Lifetime {
    OfRun,
    /// For one from `cjson.new`, which a library may keep.
    OfInstance,
}

pub fn push_options(lua: &mut Frame, lifetime: Lifetime) -> Result<Slot> {
    let table = lua.push_table(STAMP as usize, 0)?;
    lua.push_boolean(lifetime == Lifetime::OfInstance)?;
    lua.store_element(table, IS_LASTING).map(|()| table)
}

/// Gives the table of options, and the stamp that it has if they are in force.
fn push_table_and_stamp(lua: &mut Frame) -> Result<(Slot, f64)> {
    let (table, run) = (lua.push_captured()?, lua.with_run(|_, run| Ok(run.number))?);
    let is_lasting = lua.push_element(table, IS_LASTING)?;
    Ok((table, if lua.get(is_lasting) == Value::Boolean(true) { 0.0 } else { run as f64 }))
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

    fn parse(self, lua: &mut Stack, position: Slot) -> Result<i32> {
        if let Some(range) = self.range() {
            let value = lua.integer(position)? as i32;
            if !range.contains(&value) {
                let (min, max) = range.into_inner();
                let reason = format_args!("expected integer between {min} and {max}");
                return Err(lua.bad_argument(1, reason));
            }
            return Ok(value);
        }
        if let Value::Boolean(value) = lua.argument(position) {
            return Ok(value.into());
        }
        let states = if let Self::EncodeInvalid = self { 3 } else { 2 };
        let word = lua.bytes(position)?;
        let Some(state) = WORDS[..states].iter().position(|known| *known == word) else {
            let word = word.escape_ascii();
            return Err(lua.bad_argument(position, format_args!("invalid option '{word}'")));
        };
        Ok(state as i32)
    }
}

/// Sets the options for which an argument is given, and returns them all.
pub fn configure(lua: &mut Frame, names: &[Name]) -> Outcome {
    let count = names.len() as Slot;
    if lua.argument_count() > count {
        return Err(lua.bad_argument(count + 1, "found too many arguments"));
    }
    let mut options = Options::read(lua)?;
    for (position, &name) in (1..).zip(names) {
        if lua.argument(position) != Value::Nil {
            options.0[name as usize] = name.parse(lua, position)?;
        }
    }
    options.save(lua)?;
    for &name in names {
        match (name.range(), options[name]) {
            (Some(_), value) => lua.push_number(value),
            (None, state @ 0..2) => lua.push_boolean(state == 1),
            (None, state) => lua.push_bytes(WORDS[state as usize]),
        }?;
    }
    Ok(Return::Values(count))
}
