//! What a cluster costs a node, and what a failover or a change of size costs its clients. The peers'
//! clusters are formed and grown by other means, so they have no figures here.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::{Duration, Instant};

use ebbcache_tests::{Frame, Nodes, Product, is_in_step, wait_until};

use super::Scenario;
use crate::cluster::start_alone;
use crate::failure::{Failure, Result, attempt, command, ensure};
use crate::load::{Load, Plan, Script, Until};
use crate::report::{Figure, Unit};
use crate::rig::Rig;
use crate::turns::nanoseconds_per_command;

const IDLE_NODES: usize = 32;
const IDLE_TIME: Duration = Duration::from_secs(3);
/// Enough that every handover has some of them.
const COUNTERS: usize = 64;

pub fn scenarios() -> Vec<Scenario> {
    let rows = [
        ("/keys-kept", Unit::PERCENT_KEPT),
        ("/longest-wait", Unit::MILLISECONDS),
        ("/time", Unit::SECONDS),
    ];
    let depths = ["/unpipelined", "/depth-64"].map(|name| (name, Unit::PERCENT_LOST));
    vec![
        Scenario::with_rows("cluster/get-cpu-added", depths, get_cpu_added),
        Scenario::new("cluster/served-after-promotion", Unit::MILLISECONDS, failover),
        Scenario::new("cluster/idle-cpu/32-nodes", Unit::PERCENT_LOST, idle_cpu),
        Scenario::with_rows("cluster/grow-and-shrink/1M-keys-each", rows, grow_and_shrink),
    ]
}

fn only_ours(product: Product) -> Result<()> {
    (product == Product::Ebbcache).then_some(()).ok_or(Failure::Absent)
}

fn reserve(rig: &Rig, product: Product, count: usize) -> Result<Nodes> {
    only_ours(product).map(|()| Nodes::launched_by(count, rig.launch_unpinned(product, 1)))
}

/// A server on its own and a node with the same keys take turns.
fn get_cpu_added(rig: &Rig, product: Product) -> Result<[Figure; 2]> {
    only_ours(product)?;
    let servers = [rig.start(product, &[]), start_alone(rig.launch(product), product)?];
    let keys = rig.scaled(2_000_000);
    servers.iter().try_for_each(|server| rig.fill(server, "SET key:{seq} {32B}", keys))?;
    let added = |depth| {
        let script = Script::parse("GET key:{any}", keys);
        let plan = Plan { connections: 50, depth, spin: rig.is_pinned(), ..Plan::new(script) };
        let mut loads = [Load::connect(&servers[0], &plan)?, Load::connect(&servers[1], &plan)?];
        let mut bests = [f64::MAX; 2];
        for turn in (0..2 * rig.options.rounds).map(|round| round % 2) {
            let until = Until::Elapsed(rig.options.round);
            let nanos = nanoseconds_per_command(&servers[turn], &mut loads[turn], until)?;
            bests[turn] = bests[turn].min(nanos);
        }
        Result::Ok(Figure::from(100.0 * (bests[1] / bests[0] - 1.0)))
    };
    Ok([added(1)?, added(64)?])
}

/// From Sentinel's promotion until another node names the new primary, and that has taken a write.
fn failover(rig: &Rig, product: Product) -> Result<f64> {
    let mut nodes = reserve(rig, product, 6)?.form("0+1 2+3 4+5");
    command(&mut nodes.client(0), "SET b 1")?;
    wait_until("it is replicated", || is_in_step(&mut nodes.client(0), &mut nodes.client(1)));
    nodes.kill(0);
    let (mut other, started) = (nodes.client(2), Instant::now());
    let kills = ["CLIENT KILL TYPE normal", "CLIENT KILL TYPE pubsub"];
    nodes.client(1).pipeline(["MULTI", "SLAVEOF NO ONE", kills[0], kills[1], "EXEC"]);
    let moved = Frame::Error(format!("MOVED 3300 {}", nodes.address(1)));
    wait_until("it is announced", || other.call("GET b") == moved);
    ensure(nodes.client(1).call("INCR b") == Frame::Integer(2), "the key was lost")?;
    Ok(started.elapsed().as_secs_f64() * 1e3)
}

/// Of a core, for the busiest node.
fn idle_cpu(rig: &Rig, product: Product) -> Result<f64> {
    let list = (0..IDLE_NODES).map(|node| node.to_string()).collect::<Vec<_>>().join(" ");
    let nodes = reserve(rig, product, IDLE_NODES)?.form(&list);
    let times = || (0..IDLE_NODES).map(|node| nodes[node].cpu_time());
    thread::sleep(IDLE_TIME / 3);
    let before: Vec<_> = times().collect();
    thread::sleep(IDLE_TIME);
    let most = times().zip(before).map(|(after, before)| after - before).max();
    Ok(100.0 * most.unwrap_or_default().div_duration_f64(IDLE_TIME))
}

/// From three nodes to four, and back.
fn grow_and_shrink(rig: &Rig, product: Product) -> Result<[Figure; 3]> {
    let (mut nodes, keys) = (reserve(rig, product, 4)?.form("0"), rig.scaled(3_000_000));
    rig.fill(&nodes[0], "SET key:{seq} {100B}", keys)?;
    (1..4).for_each(|node| nodes.start(node, "0 1 2", &[]));
    let change = |list| {
        nodes.set_list(&[0, 1, 2, 3], list);
        nodes.await_settled(list);
    };
    change("0 1 2");
    let (is_over, started) = (AtomicBool::new(false), Instant::now());
    let (longest, took) = thread::scope(|scope| {
        let counting = scope.spawn(|| count_everywhere(&nodes, &is_over));
        let took = attempt(|| Ok(["0 1 2 3", "0 1 2"].map(change))).map(|_| started.elapsed());
        is_over.store(true, Relaxed);
        (counting.join().expect("the counting ends"), took)
    });
    let kept: i64 = (0..3).map(|node| nodes.client(node).integer("DBSIZE")).sum();
    let kept = 100.0 * (kept - COUNTERS as i64) as f64 / keys as f64;
    Ok([kept, longest?.as_secs_f64() * 1e3, took?.as_secs_f64()].map(Figure::from))
}

/// Gives the longest that an increment took, with its redirections.
fn count_everywhere(nodes: &Nodes, is_over: &AtomicBool) -> Result<Duration> {
    let mut clients = [0, 1, 2, 3].map(|node| nodes.client(node));
    let (mut owners, mut longest) = ([0; COUNTERS], Duration::ZERO);
    for round in (1..).take_while(|&round| round == 1 || !is_over.load(Relaxed)) {
        for (counter, owner) in owners.iter_mut().enumerate() {
            let started = Instant::now();
            let count = loop {
                match clients[*owner].call(format!("INCR counter:{counter}")) {
                    Frame::Error(error) => {
                        let target = (0..4).find(|&node| error.ends_with(&nodes.address(node)));
                        *owner = target.ok_or(Failure::Refused(error))?;
                    }
                    count => break count,
                }
            };
            longest = longest.max(started.elapsed());
            ensure(count == Frame::Integer(round), "an increment was lost")?;
        }
        thread::sleep(Duration::from_millis(1));
    }
    Ok(longest)
}
