//! The metrics of the role, the link and the lag. Names are redis_exporter's where it has one.

use std::collections::BTreeMap;

use super::lineage::Role;
use super::primary::Follower;
use crate::figures::Sample;
use crate::metrics::metric::{Metric, Rows, Source};

const REPLICA: &[&str] = &["slave_ip", "slave_port"];

/// A replica that has connected again may be listed twice for a while. The later link counts.
fn by_replica(sample: &Sample, value: impl Fn(&Follower) -> Option<u64>) -> Rows<f64> {
    let replicas = sample.server.replication.primary.replicas();
    let row = |it: &Follower| Some((vec![it.host.clone(), it.port.to_string()], value(it)? as f64));
    replicas.iter().filter_map(|it| row(it)).collect::<BTreeMap<_, _>>().into_iter().collect()
}

/// The bytes of changes that a replica has yet to confirm, once it has loaded its copy.
pub fn lag_bytes(sample: &Sample, replica: &Follower) -> Option<u64> {
    let acked = replica.progress().acked?;
    Some(sample.keyspace.log().end().offset.saturating_sub(acked))
}

pub const METRICS: &[Metric] = &[
    Metric {
        name: "is_replica",
        labels: &[],
        help: "1 on a replica, and 0 on a primary.",
        source: Source::Gauges(|s| {
            vec![(Vec::new(), s.server.replication.lineage.is_replica().into())]
        }),
    },
    Metric {
        name: "master_link_up",
        labels: &[],
        help: "1 while a replica follows its primary, and otherwise 0. A primary has no series.",
        source: Source::Gauges(|s| match s.server.replication.lineage.role() {
            Role::Primary => Rows::new(),
            Role::Replica { is_linked } => vec![(Vec::new(), is_linked.into())],
        }),
    },
    Metric {
        name: "connected_slave_offset_bytes",
        labels: REPLICA,
        help: "How far into the stream of changes a replica has confirmed.",
        source: Source::Gauges(|s| by_replica(s, |it| it.progress().acked)),
    },
    Metric {
        name: "connected_slave_lag_bytes",
        labels: REPLICA,
        help: "Changes that a replica has yet to confirm, which it does once a second.",
        source: Source::Gauges(|s| by_replica(s, |it| lag_bytes(s, it))),
    },
    Metric {
        name: "connected_slave_lag_seconds",
        labels: REPLICA,
        help: "Time since a replica was last heard from.",
        source: Source::Gauges(|s| {
            by_replica(s, |it| Some(it.progress().heard.elapsed().as_secs()))
        }),
    },
];
