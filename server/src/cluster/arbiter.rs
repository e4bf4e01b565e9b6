//! Carries out the verdicts of `rules`, once every node has been asked anew and they still stand.

use std::sync::Arc;
use std::time::{Duration, Instant};

use ebbcache_engine::slots::{Holdings, SlotSet};
use tokio::time::{sleep, sleep_until};

use super::link::REDIAL_PAUSE;
use super::report::Report;
use super::review::review;
use super::rules::Verdicts;
use super::state::Cluster;
use super::steward::Steward;
use crate::server::Server;

const RETRY_PAUSE: Duration = Duration::from_millis(100);

impl Cluster {
    /// The first report from now on that is `wanted`, or the present one if it is.
    pub(super) async fn await_report(&self, wanted: impl Fn(&Report) -> bool) -> Arc<Report> {
        let mut reports = self.reports.subscribe();
        let report = reports.wait_for(|it| wanted(it)).await;
        Arc::clone(&report.expect("the cluster has the sender"))
    }

    /// A report in which every answer was given after this call.
    pub(super) async fn confirmed_report(&self) -> Arc<Report> {
        let since = self.ask_all();
        self.stirred.notify_one();
        self.await_report(|it| it.survey.at >= since && it.survey.is_confirmed_since(since)).await
    }
}

pub async fn run(server: &'static Server, cluster: &Cluster) {
    let mut steward = Steward::new(server);
    loop {
        let has_work = |it: &Report| it.verdicts != Verdicts::default() || it.is_promoted;
        let proposed = cluster.await_report(has_work).await;
        let outcome = if proposed.is_promoted {
            record_promotion(server, cluster, &mut steward).await
        } else {
            let began = cluster.state.lock().began.unwrap_or_else(Instant::now);
            if !proposed.verdicts.begin_empty.is_empty() && proposed.verdicts.serve.is_empty() {
                // A node that this one has never heard of may have the slots, and will call.
                sleep_until((began + 2 * REDIAL_PAUSE).into()).await;
            }
            let report = cluster.confirmed_report().await;
            let mut verdicts = report.verdicts.and(&proposed.verdicts);
            if began.elapsed() < 2 * REDIAL_PAUSE {
                verdicts.begin_empty = SlotSet::default();
            }
            carry_out(server, cluster, &mut steward, &report, verdicts).await
        };
        review(server);
        if let Err(cause) = outcome {
            tracing::debug!("the slots cannot change: {cause}");
            sleep(RETRY_PAUSE).await;
        }
    }
}

/// A time after every gain, promotion and settling that this node knows of, whatever clocks gave those.
pub(super) fn latest_stamp(server: &Server, report: &Report) -> u64 {
    let known = report.survey.peers.values().filter_map(|it| it.facts.as_deref());
    let stamps = known.chain([&*report.survey.own]).flat_map(|facts| {
        let Holdings { gained_at, promoted_at, settled_at, .. } = *facts.holdings;
        facts.leaders.iter().map(|it| it.promoted_at).chain([gained_at, promoted_at, settled_at])
    });
    server.engine.keyspace.clock().now_ms().max(stamps.max().unwrap_or(0).saturating_add(1))
}

async fn record_promotion(
    server: &'static Server,
    cluster: &Cluster,
    steward: &mut Steward,
) -> Result<(), String> {
    let now = latest_stamp(server, &cluster.report());
    steward.edit(move |it| it.promoted_at = now).await?;
    cluster.state.lock().has_followed = false;
    Ok(())
}

async fn carry_out(
    server: &'static Server,
    cluster: &Cluster,
    steward: &mut Steward,
    report: &Report,
    Verdicts { drop, serve, begin_empty, settle }: Verdicts,
) -> Result<(), String> {
    let (survey, list) = (&report.survey, report.survey.own.list.text.clone());
    if !serve.is_empty() {
        let mut state = cluster.state.lock();
        state.served = &state.served | &serve;
    } else if !drop.is_empty() {
        let count = drop.len();
        steward.edit(move |it| it.held = &it.held - &drop).await?;
        tracing::warn!("dropped the keys of {count} slots, which another node serves");
    } else if !begin_empty.is_empty() && report.verdicts.drop.is_empty() {
        let (count, displaces) =
            (begin_empty.len(), survey.peers.keys().any(|it| survey.has_given_up(it)));
        let now = latest_stamp(server, report);
        let gained_at = if displaces { now } else { 0 };
        let reference = survey.reference().map(|it| Arc::clone(&it.holdings));
        let begin = move |it: &mut Holdings| {
            if it.settled.is_empty() {
                (it.settled, it.promoted_at) = (list.clone(), now);
            }
            // Or the slots would pass for ones that it has held since before that list.
            if let Some(later) = reference.as_ref().filter(|later| later.settled_at > it.settled_at)
            {
                (it.settled, it.settled_at) = (later.settled.clone(), later.settled_at);
            }
            it.held = &it.held | &(&begin_empty - &it.kept());
            it.gained_at = it.gained_at.max(gained_at);
        };
        steward.edit(begin).await?;
        tracing::info!("{count} slots begin empty, since no node has their keys");
    } else if settle {
        let (at, given) = (latest_stamp(server, report), survey.own.holdings.given.clone());
        let settle = move |it: &mut Holdings| {
            (it.settled, it.settled_at) = (list.clone(), at);
            it.given.retain(|taker, slots| given.get(taker) != Some(slots));
        };
        steward.edit(settle).await?;
        tracing::info!("the list has settled: every slot is in its place");
    }
    Ok(())
}
