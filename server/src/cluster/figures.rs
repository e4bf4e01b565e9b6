//! The `Cluster` section of `INFO`, and its metrics. A server on its own has none of them.

use std::sync::atomic::Ordering::Relaxed;

use super::report::Report;
use super::state::Cluster;
use crate::figures::{Sample, Section, gauge};
use crate::metrics::metric::{Metric, Rows, Source};

pub const WAITING_FOR: &str = "cluster_waiting_for";

pub const SECTION: Section = Section {
    rows,
    ..Section::new("Cluster", &[gauge("cluster_enabled", |s| s.keyspace.is_clustered().into())])
};

type Read = fn(&Cluster, &Report) -> usize;

fn series(sample: &Sample, read: Read) -> impl Iterator<Item = (Vec<String>, usize)> {
    sample.server.cluster.iter().map(move |it| (Vec::new(), read(it, &it.report())))
}

/// Declares each number once, for `INFO`, `CLUSTER INFO` and the metrics.
macro_rules! numbers {
    ($($kind:ident $name:literal $($suffix:literal)?, $read:expr, $help:literal;)*) => {
        const NUMBERS: &[(&str, Read)] = &[$(($name, $read)),*];

        pub const METRICS: &[Metric] = &[
            $(Metric {
                name: concat!($name $(, $suffix)?),
                labels: &[],
                help: $help,
                source: Source::$kind(|s| series(s, $read).map(|it| (it.0, it.1 as _)).collect()),
            },)*
            Metric {
                name: "cluster_link_up",
                labels: &["node"],
                help: "1 while that node of the list answers this one, and otherwise 0.",
                source: Source::Gauges(links),
            },
        ];
    };
}

numbers! {
    Gauges "cluster_slots_fail", |_, it| it.failed,
        "Slots that no node is known to serve.";
    Gauges "cluster_settled", |_, it| it.is_settled.into(),
        "1 while every slot is served where this node's list places it, and otherwise 0.";
    Gauges "cluster_slots_held", |_, it| it.held,
        "Slots whose keys this node has.";
    Gauges "cluster_slots_served", |_, it| it.served,
        "Slots that this node serves as a primary.";
    Gauges "cluster_slots_waiting", |_, it| it.waiting,
        "Slots that this primary holds or is listed for, and does not serve.";
    Gauges "cluster_links_up", |_, it| it.links().filter(|link| link.1).count(),
        "Other nodes of the list that answer this one.";
    Gauges "cluster_links_down", |_, it| it.links().filter(|link| !link.1).count(),
        "Other nodes of the list that do not.";
    Gauges "cluster_lists_differing", |_, it| it.with_another_list().count(),
        "Nodes that answer, and have another list than this one.";
    Counters "cluster_messages_dropped" "_total", |it, _| it.messages_dropped.load(Relaxed) as usize,
        "Copies of published messages that were not sent to a node that is down or far behind.";
    Counters "cluster_keys_received" "_total", |it, _| it.keys_received.load(Relaxed) as usize,
        "Keys, and changes to them, that other nodes have sent with their slots.";
}

pub fn numbers(cluster: &Cluster, report: &Report) -> impl Iterator<Item = (&'static str, usize)> {
    NUMBERS.iter().map(|(name, read)| (*name, read(cluster, report)))
}

fn links(sample: &Sample) -> Rows<f64> {
    let Some(report) = sample.server.cluster.as_ref().map(Cluster::report) else {
        return Rows::new();
    };
    report.links().map(|(node, is_up)| (vec![node.to_string()], is_up.into())).collect()
}

fn rows(sample: &Sample) -> Vec<(String, String)> {
    let Some(cluster) = &sample.server.cluster else { return Vec::new() };
    let report = cluster.report();
    let numbers = numbers(cluster, &report).map(|(name, value)| (name.into(), value.to_string()));
    numbers.chain(report.waiting_for.clone().map(|why| (WAITING_FOR.into(), why))).collect()
}
