//! Users and their rules, in Redis's ACL language. It knows nothing of connections or files.
//!
//! A [`User`] is a plain value that rules edit and that prints as rules again. [`Permissions`] is
//! what it comes to for one table of commands, in the form that is quick to check.

mod databases;
mod error;
mod names;
mod pattern;
mod permissions;
mod selector;
#[cfg(test)]
mod tests;
mod user;

use std::collections::BTreeMap;

pub use error::{Cause, RuleError};
pub use names::{CATEGORIES, category, is_command, known_command};
pub use permissions::{Denial, Permissions};
pub use selector::{NewChannels, Selector};
pub use user::{User, check_name};

/// The user of a connection that has not named another.
pub const DEFAULT_USER: &[u8] = b"default";

/// By name.
pub type Users = BTreeMap<Vec<u8>, User>;

/// The words of a line or a selector. Nothing is quoted there.
pub fn words(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty())
}

/// Whether `text` would come back whole from a saved file.
fn fits_in_word(text: &[u8]) -> bool {
    !text.iter().any(|&byte| byte.is_ascii_whitespace() || matches!(byte, 0 | 0x0b))
}
