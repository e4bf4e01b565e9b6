//! Moves slots with their keys. The node that is to have them, the taker, leads the way.
//!
//! ```text
//! taker                                          giver
//! BEGIN                                   ->     notes what changes in the slots from now on
//! records that the slots are arriving
//! NEXT, until little is left              ->     sends keys, and goes on serving them
//! FREEZE, and NEXT until nothing is left  ->     holds their requests
//! records that they have arrived whole, and waits for its replicas and its file
//! COMMIT                                  ->     records that it has let them go, with a receipt
//!                                                waits for its replicas and its file
//! sees the receipt in the giver's facts   <-
//! records that it holds them, and serves
//! ```
//!
//! The giver's record decides. Until it has made it, it may give up at any time and serve on, as it
//! does when the taker is silent. The taker serves what has arrived only on seeing the receipt, and
//! drops it on seeing that there will be none. Both records are in the `Holdings`, so whichever node
//! has the data after a restart or a failover also knows what to do with it.

pub mod giver;
pub mod taker;
