//! A `CONFIG SET` that changes the node list. No slot changes hands by that alone.

use super::settings::NODES;
use super::survey::Reach;
use crate::server::Server;
use crate::settings::{ChangeError, Settings};

/// Without a link, a node that stays could begin a slot that this one goes on serving.
pub fn check(server: &Server, wanted: &Settings) -> Result<(), ChangeError> {
    let Some(report) = server.cluster.as_ref().map(|it| it.report()) else { return Ok(()) };
    let (old, new) = (&report.survey.own.list, &wanted.cluster.list);
    for (node, peer) in report.survey.peers.iter().filter(|_| old != new) {
        if let Reach::Barred(cause) = &peer.reach
            && old.contains(node)
            && new.contains(node)
        {
            let reason = format!("slots cannot move without a link to {node}: {cause}");
            return Err(ChangeError::Refused { name: NODES.into(), reason });
        }
    }
    Ok(())
}
