//! A key's deadline and usage, as they travel with its value.

use super::usage::Usage;

/// What a record holds besides its key and value.
#[derive(Clone, Copy)]
pub struct Metadata {
    pub deadline: u64,
    pub usage: Usage,
}
