//! Cluster clients through a node's death, its return, growth and shrinking.

use std::io::{BufRead, BufReader, Write};
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::process::{Child, Stdio};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::thread;

use ebbcache_tests::{Frame, Nodes, Server, os, wait_until};

use super::{PYTEST, bounded, run, run_suite_on};

const KEYS: usize = 12;
const CLIENTS: usize = 3;
/// So that a busy machine makes no node seem dead.
const PATIENT: &[&str] = &["--cluster-node-timeout", "60000"];
const THREE: &str = "0 1 2";
const FOUR: &str = "0 1 2 3";

/// Takes a request, and gives a value, `OK`, nothing for a miss, or some error.
type Session = Box<dyn FnMut(&str) -> String + Send>;

/// A program that ends with its input.
struct Program(Child);

impl Drop for Program {
    fn drop(&mut self) {
        _ = self.0.wait();
    }
}

/// A client library that stays connected, and so must follow the changes.
fn library(runner: &str, file: &str, seed: u16) -> Session {
    let mut command = bounded(runner);
    command.args([file, &seed.to_string()]).stdin(Stdio::piped()).stdout(Stdio::piped());
    command.current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/clients"));
    let mut program = Program(os::spawn_tethered(command, &[]).unwrap());
    let mut lines = BufReader::new(program.0.stdout.take().unwrap()).lines();
    Box::new(move |request| {
        let Program(child) = &program;
        writeln!(child.stdin.as_ref().unwrap(), "{request}").unwrap();
        lines.next().expect("the client is running").unwrap()
    })
}

fn redis_cli(seed: u16) -> Session {
    Box::new(move |request| {
        let mut command = bounded("redis-cli");
        command.args(["-c", "-p", &seed.to_string()]).args(request.split(' '));
        let output = command.output().unwrap();
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap().trim().into()
    })
}

/// Each key has one writer, which counts up, and every client reads every key.
#[derive(Default)]
struct Traffic {
    acknowledged: [AtomicU64; KEYS],
    /// By client and key, the last value read.
    read: [[AtomicU64; KEYS]; CLIENTS],
    stopped: AtomicBool,
}

impl Traffic {
    fn run(&self, client: usize, mut session: Session) {
        let steps = (0..KEYS).cycle().zip(1u64..).take_while(|_| !self.stopped.load(SeqCst));
        for (key, value) in steps {
            if key % CLIENTS == client && session(&format!("SET key:{key} {value}")) == "OK" {
                self.acknowledged[key].store(value, SeqCst);
            }
            let floor = self.acknowledged[key].load(SeqCst);
            if let Ok(value) = session(&format!("GET key:{key}")).parse() {
                assert!(
                    value >= floor,
                    "client {client} read {value} from key:{key} after {floor}"
                );
                self.read[client][key].store(value, SeqCst);
            }
        }
    }

    /// Waits until each client has read, from each key of these nodes, a value written from now on.
    #[track_caller]
    fn await_service<'a>(&self, nodes: impl IntoIterator<Item = &'a Server>) {
        for node in nodes {
            let serves = |key: &usize| {
                !matches!(node.client().call(format!("EXISTS key:{key}")), Frame::Error(_))
            };
            let floor = |key: usize| (key, self.acknowledged[key].load(SeqCst));
            let floors: Vec<_> = (0..KEYS).filter(serves).map(floor).collect();
            assert!(!floors.is_empty(), "every node has some of the keys");
            wait_until("every client is served", || {
                let is_served = |read: &[AtomicU64; KEYS]| {
                    floors.iter().all(|&(key, floor)| read[key].load(SeqCst) > floor)
                };
                self.read.iter().all(is_served)
            });
        }
    }
}

fn die_return_grow_and_shrink(traffic: &Traffic, nodes: &mut Nodes) {
    let await_service =
        |nodes: &Nodes, count| traffic.await_service((0..count).map(|it| &nodes[it]));
    await_service(nodes, 3);
    nodes.kill(2);
    await_service(nodes, 2);
    nodes.start(2, THREE, &[]);
    nodes.await_settled(THREE);
    await_service(nodes, 3);
    nodes.start(3, FOUR, &[]);
    for (list, count) in [(FOUR, 4), (THREE, 3), (FOUR, 4)] {
        nodes.set_list(&[0, 1, 2, 3], list);
        nodes.await_settled(list);
        await_service(nodes, count);
    }
}

#[test]
fn no_client_reads_an_overwritten_value_through_death_return_and_resizing() {
    let (mut nodes, traffic) = (Nodes::reserve(4, PATIENT).form(THREE), &Traffic::default());
    let seed = nodes[0].port();
    let python =
        std::env::var("EBBCACHE_TOOLS").expect("see tests/compat.sh") + "/python/bin/python";
    let sessions: [Session; CLIENTS] = [
        library(&python, "cluster_client.py", seed),
        library("node", "cluster-client.js", seed),
        redis_cli(seed),
    ];
    thread::scope(|scope| {
        for (client, session) in sessions.into_iter().enumerate() {
            scope.spawn(move || traffic.run(client, session));
        }
        let story = AssertUnwindSafe(|| die_return_grow_and_shrink(traffic, &mut nodes));
        let outcome = catch_unwind(story);
        traffic.stopped.store(true, SeqCst);
        outcome.unwrap_or_else(|panic| resume_unwind(panic));
    });
    let mut check = bounded("redis-cli");
    check.args(["--cluster", "check", &nodes.address(3)]);
    let report = run(check);
    let verdicts = ["12 keys in 4 masters", "All nodes agree", "All 16384 slots covered"];
    assert!(verdicts.iter().all(|verdict| report.contains(verdict)), "{report}");
}

#[test]
fn redis_py_uses_three_nodes_as_one() {
    let nodes = Nodes::reserve(3, PATIENT).form(THREE);
    run_suite_on(&nodes[0], "pytest", &[PYTEST, &["test_cluster.py"]].concat(), |_| {});
}
