//! What a command may do to keys.

mod changes;
pub(super) mod databases;
pub(super) mod db;
mod edit;
mod expansion;
pub(super) mod expired;
pub(super) mod interests;
pub(super) mod read;
pub(super) mod stamp;
pub(super) mod traceless;
mod transfer;
pub(super) mod write;
