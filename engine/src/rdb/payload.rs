//! What `DUMP` gives and `RESTORE` takes: `| type | value | version: u16 | checksum: u64 |`.

use super::Decoder;
use super::error::{Cause, Result};
use super::format::{Checksum, Deadlines, Dialect, Layout, Version};
use super::input::Input;
use super::templates::Templates;
use super::walk::Walker;
use super::write::{version_needed, write_value};
use crate::value::{AnyView, Value};

/// In the oldest version that keeps all of the value. No field of it may have expired.
pub fn write_payload(out: &mut Vec<u8>, value: AnyView, compression: bool) {
    let start = out.len();
    let version = version_needed(value, Version::Redis);
    write_value(out, value, Version::Redis, compression);
    end_payload(out, start, version);
}

pub(super) fn end_payload(out: &mut Vec<u8>, start: usize, version: Version) {
    out.extend_from_slice(&(version as u16).to_le_bytes());
    let checksum = Checksum::of(&out[start..]);
    out.extend_from_slice(&checksum.to_le_bytes());
}

/// A payload whose version and checksum are right.
#[derive(Clone, Copy)]
pub struct Payload<'a> {
    dialect: Dialect,
    pub(super) body: &'a [u8],
}

impl<'a> Payload<'a> {
    pub fn open(bytes: &'a [u8]) -> Result<Self> {
        let (checked, checksum) = bytes.split_last_chunk().ok_or(Cause::Truncated)?;
        let (body, version) = checked.split_last_chunk().ok_or(Cause::Truncated)?;
        let dialect = Dialect::of(u16::from_le_bytes(*version))?;
        if !Checksum::admits(*checksum, Checksum::of(checked)) {
            return Err(Cause::Checksum);
        }
        Ok(Self { dialect, body })
    }

    fn layout(self) -> Result<(Layout, &'a [u8])> {
        let mut input = self.body;
        Ok((Layout::of(input.byte()?, self.dialect)?, input))
    }

    /// What its strings really expand to, found without allocating. None may expand to more than
    /// `string_bytes_max`.
    pub fn expanded_bytes(self, string_bytes_max: usize) -> Result<usize> {
        self.walk(Some(string_bytes_max))
    }

    /// What its strings say that they expand to. `decode` finds out if that is false.
    pub fn claimed_bytes(self) -> Result<usize> {
        self.walk(None)
    }

    fn walk(self, checked_bytes_max: Option<usize>) -> Result<usize> {
        let (layout, mut input) = self.layout()?;
        if let Some(what) = layout.unsupported() {
            return Err(Cause::Unsupported(what));
        }
        let mut walker = Walker {
            input: &mut input,
            templates: &Templates::default(),
            expanded: 0,
            checked_bytes_max,
        };
        walker.value(layout)?;
        Ok(walker.expanded as usize)
    }

    /// Drops hash fields that expired before `now`, and gives `None` if that leaves none.
    pub fn decode(self, decoder: &'a mut Decoder, now: u64) -> Result<Option<Value<'a>>> {
        let (layout, input) = self.layout()?;
        let value = decoder.value(layout, input, now)?;
        match layout {
            _ if !value.view().is_emptied() => Ok(Some(value)),
            Layout::Hash(_, deadlines) if deadlines != Deadlines::None => Ok(None),
            _ => Err(Cause::Corrupt("a collection is empty")),
        }
    }
}
