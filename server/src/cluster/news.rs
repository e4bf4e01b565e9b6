//! The log's lines about the cluster: what differs between one report and the next.

use super::facts::Role;
use super::node::Node;
use super::report::Report;
use super::survey::Reach;

pub fn log_changes(before: &Report, now: &Report) {
    let (old, new) = (&before.survey, &now.survey);
    if old.own.list != new.own.list {
        tracing::info!("the list is now {}", new.own.list.text);
    }
    let is_left_out = |report: &Report| !report.survey.own.list.contains(&report.survey.own.node);
    if is_left_out(now) && !is_left_out(before) {
        tracing::warn!("the list lacks this node, {}, so it gives its slots up", new.own.node);
    }
    for (node, peer) in &new.peers {
        let was = old.peers.get(node).map_or(&Reach::Untried, |it| &it.reach);
        match peer.reach.fault() {
            // A node that is down fails in several ways by turns.
            Some(_) if *was == peer.reach || (old.has_failed(node) && new.has_failed(node)) => {}
            Some(cause) => tracing::warn!("no link to the node {node}: {cause}"),
            None if peer.reach == Reach::Up && *was != Reach::Up => {
                tracing::info!("linked to the node {node}");
            }
            None => {}
        }
    }
    for other in now.with_another_list() {
        if !before.with_another_list().any(|it| it.node == other.node && it.list == other.list) {
            tracing::warn!("the node {} has another list: {}", other.node, other.list.text);
        }
    }
    if before.served != now.served {
        tracing::info!("serving {} slots", now.served);
    }
    if let Some(why) = &now.waiting_for
        && now.waiting_for != before.waiting_for
        && new.own.role == Role::Primary
    {
        tracing::warn!("{} slots wait, because {why}", now.waiting);
    }
}

pub fn log_overflow(node: &Node, messages: usize) {
    if messages > 0 {
        tracing::warn!(
            "{messages} published messages were dropped, since {node} was too far behind"
        );
    }
}
