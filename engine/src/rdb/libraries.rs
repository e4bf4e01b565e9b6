//! Function libraries, each an opcode and its code. `FUNCTION DUMP` gives them as a payload.

use super::error::{Cause, Result};
use super::format::{Version, opcode};
use super::input::{Input, Strings};
use super::payload::{Payload, end_payload};
use super::write::write_library;

/// The opcode of the release candidates of Redis 7.0, which no release loads.
const EARLY_FUNCTIONS: u8 = 246;

pub fn write_libraries_payload(out: &mut Vec<u8>, libraries: &[impl AsRef<[u8]>]) {
    let start = out.len();
    libraries.iter().for_each(|code| write_library(out, code.as_ref()));
    end_payload(out, start, Version::Redis70);
}

/// The code of each library, which may take `bytes_max` in all.
pub fn read_libraries_payload(payload: Payload, mut bytes_max: usize) -> Result<Vec<Vec<u8>>> {
    let (mut input, mut libraries) = (payload.body, Vec::new());
    while !input.is_empty() {
        match input.byte()? {
            opcode::FUNCTIONS => {}
            EARLY_FUNCTIONS => return Err(Cause::Unsupported("a library in an early format")),
            other => return Err(Cause::UnknownType(other)),
        }
        let code = Strings::new(bytes_max).text(&mut input)?.to_vec();
        let bytes = code.len() + size_of::<Vec<u8>>();
        bytes_max = bytes_max.checked_sub(bytes).ok_or(Cause::TooLarge)?;
        libraries.push(code);
    }
    Ok(libraries)
}
