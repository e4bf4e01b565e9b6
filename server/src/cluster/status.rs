//! What the status page says about the cluster. The log has lines of its own, from `news`.

use serde_json::{Value, json};

use super::state::Cluster;
use crate::conditions::{Condition, Finding};
use crate::server::Server;

pub const TROUBLE: Condition = Condition::unlogged(trouble);

/// The worst that is amiss.
fn trouble(server: &Server) -> Option<Finding> {
    let report = server.cluster.as_ref()?.report();
    let down = report.links().find(|(_, is_up)| !is_up).map(|(node, _)| {
        let cause = report.survey.peers[node].reach.fault().unwrap_or("it is being tried");
        format!("there is no link to the node {node}: {cause}")
    });
    let other_list = report.with_another_list().next();
    let other_list =
        other_list.map(|it| format!("the node {} has another list in cluster-nodes", it.node));
    if report.failed > 0 {
        let why = report.waiting_for.clone().or(down).or(other_list);
        let why = why.map(|why| format!(", because {why}")).unwrap_or_default();
        return Some(Finding::problem(format!("No node serves {} slots{why}.", report.failed)));
    }
    let waiting = report
        .waiting_for
        .as_ref()
        .map(|why| format!("{} slots wait because {why}", report.waiting));
    let fault = waiting.or(down).or(other_list)?;
    Some(Finding::warning(format!("Every slot is served, but {fault}.")))
}

/// Each node, as this one sees it.
pub fn nodes(cluster: &Cluster) -> Value {
    let report = cluster.report();
    let survey = &report.survey;
    let nodes = report.shards.iter().flat_map(|shard| shard.members().map(move |it| (shard, it)));
    Value::from_iter(nodes.map(|(shard, node)| {
        let facts = survey.find(node);
        json!({
            "address": node.to_string(),
            "is_this": *node == survey.own.node,
            "is_primary": *node == shard.primary,
            "slots": facts.map(|it| it.served.len()),
            "has_another_list": facts.is_some_and(|it| it.list != survey.own.list),
        })
    }))
}
