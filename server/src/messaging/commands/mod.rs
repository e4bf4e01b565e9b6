//! The commands by which clients ask for messages.

pub mod pubsub;
pub mod tracking;
