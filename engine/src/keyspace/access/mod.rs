//! What a command may do to keys.

pub(super) mod databases;
pub(super) mod db;
mod expansion;
pub(super) mod expired;
pub(super) mod interests;
pub(super) mod read;
pub(super) mod stamp;
pub(super) mod traceless;
pub(super) mod write;
