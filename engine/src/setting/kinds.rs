//! The kinds of value that settings take: how each is read, printed and described.

use std::ffi::OsStr;
use std::fmt::Display;
use std::ops::RangeInclusive;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use ebbcache_protocol::number::{parse_f64, parse_i64};

use super::Kind;

pub const INT: i64 = i32::MAX as i64;
pub const LONG: i64 = i64::MAX;
pub const MIB: i64 = 1 << 20;

#[derive(Clone, Copy, PartialEq)]
enum Notation {
    Decimal,
    Octal,
    Bytes,
}

pub struct Number(Notation, RangeInclusive<i64>);

pub fn decimal(range: RangeInclusive<i64>) -> Number {
    Number(Notation::Decimal, range)
}

pub fn octal(range: RangeInclusive<i64>) -> Number {
    Number(Notation::Octal, range)
}

/// A number of bytes, with an optional unit.
pub fn size(range: RangeInclusive<i64>) -> Number {
    Number(Notation::Bytes, range)
}

impl<T: Copy + Display + std::fmt::Octal + TryFrom<i128>> Kind<T> for Number {
    fn set(&self, target: &mut T, value: &[u8]) -> Result<(), String> {
        let Self(notation, range) = self;
        let number: i128 = match notation {
            Notation::Decimal => parse_i64(value).ok_or(NOT_AN_INTEGER)?.into(),
            Notation::Octal => parse_octal(value).ok_or(NOT_OCTAL)?.into(),
            Notation::Bytes => parse_bytes(value).ok_or(NOT_A_SIZE)? as i128,
        };
        let in_range = i64::try_from(number).is_ok_and(|number| range.contains(&number));
        *target = T::try_from(number).ok().filter(|_| in_range).ok_or_else(|| {
            let (min, max) = (notation.print(*range.start()), notation.print(*range.end()));
            format!("argument must be between {min} and {max} inclusive")
        })?;
        Ok(())
    }

    fn get(&self, target: &T) -> Vec<u8> {
        self.0.print(*target).into()
    }

    fn describe(&self) -> String {
        let (min, max) = (*self.1.start(), *self.1.end());
        match self.0 {
            Notation::Bytes if min == 0 => "a size".into(),
            Notation::Bytes => format!("a size, at least {min}"),
            Notation::Octal => format!("octal, up to {max:o}"),
            Notation::Decimal if min == i64::from(i32::MIN) => "an integer".into(),
            Notation::Decimal if max >= i32::MAX.into() => format!("{min} or more"),
            Notation::Decimal => format!("{min} to {max}"),
        }
    }
}

impl Notation {
    fn print(self, number: impl Display + std::fmt::Octal) -> String {
        if self == Self::Octal { format!("{number:o}") } else { number.to_string() }
    }
}

pub const NOT_AN_INTEGER: &str = "argument couldn't be parsed into an integer";
const NOT_OCTAL: &str = "argument couldn't be parsed as an octal number";
pub const NOT_A_SIZE: &str = "argument must be a memory value";

fn parse_octal(value: &[u8]) -> Option<i64> {
    i64::from_str_radix(str::from_utf8(value).ok()?, 8).ok()
}

/// Digits and an optional unit. Redis reads a unit alone as 0, which would lift a limit by mistake.
pub fn parse_bytes(value: &[u8]) -> Option<usize> {
    let (digits, unit) = value.split_at(value.iter().take_while(|b| b.is_ascii_digit()).count());
    let factor = match &unit.to_ascii_lowercase()[..] {
        b"" | b"b" => 1,
        b"k" => 1000,
        b"kb" => 1 << 10,
        b"m" => 1_000_000,
        b"mb" => 1 << 20,
        b"g" => 1_000_000_000,
        b"gb" => 1 << 30,
        _ => return None,
    };
    str::from_utf8(digits).ok()?.parse::<usize>().ok()?.checked_mul(factor)
}

/// The words of a list.
pub fn words(value: &[u8]) -> impl Iterator<Item = &[u8]> {
    value.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty())
}

pub struct YesNo;

impl Kind<bool> for YesNo {
    fn set(&self, target: &mut bool, value: &[u8]) -> Result<(), String> {
        *target = match &value.to_ascii_lowercase()[..] {
            b"yes" => true,
            b"no" => false,
            _ => return Err("argument must be 'yes' or 'no'".into()),
        };
        Ok(())
    }

    fn get(&self, target: &bool) -> Vec<u8> {
        if *target { "yes" } else { "no" }.into()
    }

    fn describe(&self) -> String {
        "yes, no".into()
    }
}

/// A switch whose `yes` turns the field off.
pub struct Negated;

impl Kind<bool> for Negated {
    fn set(&self, target: &mut bool, value: &[u8]) -> Result<(), String> {
        YesNo.set(target, value).map(|()| *target = !*target)
    }

    fn get(&self, target: &bool) -> Vec<u8> {
        YesNo.get(&!*target)
    }

    fn describe(&self) -> String {
        YesNo.describe()
    }
}

pub struct OneOf<T: 'static>(pub &'static [(&'static str, T)]);

impl<T: Copy + PartialEq + Sync> Kind<T> for OneOf<T> {
    fn set(&self, target: &mut T, value: &[u8]) -> Result<(), String> {
        let Some((_, choice)) =
            self.0.iter().find(|(name, _)| value.eq_ignore_ascii_case(name.as_bytes()))
        else {
            return Err(format!("argument(s) must be one of the following: {}", self.describe()));
        };
        *target = *choice;
        Ok(())
    }

    fn get(&self, target: &T) -> Vec<u8> {
        self.0.iter().find(|(_, choice)| choice == target).map_or("", |(name, _)| name).into()
    }

    fn describe(&self) -> String {
        self.0.iter().map(|(name, _)| *name).collect::<Vec<_>>().join(", ")
    }
}

pub struct Text;

impl Kind<Vec<u8>> for Text {
    fn set(&self, target: &mut Vec<u8>, value: &[u8]) -> Result<(), String> {
        *target = value.to_vec();
        Ok(())
    }

    fn get(&self, target: &Vec<u8>) -> Vec<u8> {
        target.clone()
    }

    fn describe(&self) -> String {
        "any text".into()
    }
}

/// A path, or empty for none.
pub struct OptionalPath;

impl Kind<Option<PathBuf>> for OptionalPath {
    fn set(&self, target: &mut Option<PathBuf>, value: &[u8]) -> Result<(), String> {
        *target = (!value.is_empty()).then(|| OsStr::from_bytes(value).into());
        Ok(())
    }

    fn get(&self, target: &Option<PathBuf>) -> Vec<u8> {
        target.as_ref().map_or(Vec::new(), |path| path.as_os_str().as_bytes().into())
    }

    fn describe(&self) -> String {
        "a path".into()
    }
}

pub struct Percentiles;

impl Kind<Vec<f64>> for Percentiles {
    fn set(&self, target: &mut Vec<f64>, value: &[u8]) -> Result<(), String> {
        let percentiles: Option<Vec<f64>> = words(value).map(parse_f64).collect();
        let percentiles =
            percentiles.ok_or("Invalid latency-tracking-info-percentiles parameters")?;
        if !percentiles.iter().all(|percentile| (0.0..=100.0).contains(percentile)) {
            let reason =
                "latency-tracking-info-percentiles parameters should sit between [0.0,100.0]";
            return Err(reason.into());
        }
        *target = percentiles;
        Ok(())
    }

    fn get(&self, target: &Vec<f64>) -> Vec<u8> {
        let print = |p| format!("{p:.6}").trim_end_matches('0').trim_end_matches('.').to_owned();
        target.iter().map(print).collect::<Vec<_>>().join(" ").into()
    }

    fn describe(&self) -> String {
        "numbers from 0 to 100".into()
    }

    fn is_list(&self) -> bool {
        true
    }
}

/// The switch of a feature that the server lacks, which can only be off.
pub struct Pinned {
    pub value: &'static str,
    pub reason: &'static str,
    /// What to do for someone who wanted the feature.
    pub remedy: &'static str,
}

impl<T> Kind<T> for Pinned {
    fn set(&self, _: &mut T, value: &[u8]) -> Result<(), String> {
        if value.eq_ignore_ascii_case(self.value.as_bytes()) {
            return Ok(());
        }
        let Self { value, reason, remedy } = self;
        Err(format!("{reason}, so the only value is \"{value}\"; {remedy}"))
    }

    fn get(&self, _: &T) -> Vec<u8> {
        self.value.into()
    }

    fn describe(&self) -> String {
        format!("only \"{}\"", self.value)
    }

    fn is_list(&self) -> bool {
        true
    }

    fn is_pinned(&self) -> bool {
        true
    }
}
