//! The nodes of a cluster, by number, each with a port and a folder that outlast its restarts.

use std::fs::{self, DirEntry};
use std::ops::Index;

use tempfile::TempDir;

use crate::{Client, Launch, Port, Product, Server, wait_until};

const OK: &str = "+OK\r\n";

/// Lists are written with the nodes' numbers: `0+1 2` is two positions, the first with a replica.
pub struct Nodes {
    launch: Launch,
    servers: Vec<Option<Server>>,
    places: Vec<(Port, TempDir)>,
}

impl Nodes {
    /// None of them runs yet.
    pub fn reserve(count: usize, flags: &[&str]) -> Self {
        let launch = Launch::new(Product::Ebbcache).default_saving().flags(&["--threads", "2"]);
        Self::launched_by(count, launch.flags(flags))
    }

    pub fn launched_by(count: usize, launch: Launch) -> Self {
        let place = |_| (Port::reserve(), TempDir::new().expect("create a node's folder"));
        Self {
            launch,
            servers: (0..count).map(|_| None).collect(),
            places: (0..count).map(place).collect(),
        }
    }

    /// Starts those in the list, the first of each position as its primary, and waits for them.
    #[track_caller]
    pub fn form(mut self, list: &str) -> Self {
        for members in positions(list) {
            self.start(members[0], list, &[]);
            members[1..].iter().for_each(|&replica| self.start_replica(replica, list, members[0]));
        }
        self.await_settled(list);
        self
    }

    pub fn port(&self, node: usize) -> &Port {
        &self.places[node].0
    }

    pub fn address(&self, node: usize) -> String {
        self.port(node).address().to_string()
    }

    /// With addresses for the numbers.
    pub fn spell(&self, list: &str) -> String {
        let spell = |members: Vec<usize>| {
            members.iter().map(|&node| self.address(node)).collect::<Vec<_>>().join("+")
        };
        positions(list).map(spell).collect::<Vec<_>>().join(" ")
    }

    #[track_caller]
    pub fn start(&mut self, node: usize, list: &str, flags: &[&str]) {
        let ((port, folder), list, own) =
            (&self.places[node], self.spell(list), self.address(node));
        let folder = folder.path().to_str().expect("a temporary path is text");
        let place = ["--dir", folder, "--cluster-nodes", &list, "--cluster-self", &own];
        self.servers[node] =
            Some(self.launch.clone().on_port(port).flags(&place).flags(flags).start());
    }

    #[track_caller]
    pub fn start_replica(&mut self, node: usize, list: &str, primary: usize) {
        let port = self.port(primary).number().to_string();
        self.start(node, list, &["--replicaof", "127.0.0.1", &port]);
    }

    pub fn kill(&mut self, node: usize) {
        self.servers[node] = None;
    }

    /// With a snapshot.
    #[track_caller]
    pub fn stop(&mut self, node: usize) {
        self.signal(node, libc::SIGTERM);
        let exit = self.servers[node].take().expect("it runs").wait();
        assert!(exit.status.success(), "{}", exit.log);
    }

    /// Returns once every thread has stopped, since the others run on until one takes the signal.
    #[track_caller]
    pub fn suspend(&mut self, node: usize) {
        self.signal(node, libc::SIGSTOP);
        let threads = format!("/proc/{}/task", self[node].pid());
        let runs = |thread: DirEntry| {
            fs::read_to_string(thread.path().join("stat")).is_ok_and(|it| !it.contains(") T "))
        };
        wait_until("it is suspended", || {
            !fs::read_dir(&threads).expect("list its threads").flatten().any(runs)
        });
    }

    #[track_caller]
    pub fn resume(&mut self, node: usize) {
        self.signal(node, libc::SIGCONT);
    }

    #[track_caller]
    fn signal(&mut self, node: usize, signal: i32) {
        self.servers[node].as_mut().expect("it runs").signal(signal);
    }

    #[track_caller]
    pub fn client(&self, node: usize) -> Client {
        self[node].client()
    }

    #[track_caller]
    pub fn set_list(&self, nodes: &[usize], list: &str) {
        for &node in nodes {
            self.client(node).check(["CONFIG", "SET", "cluster-nodes", &self.spell(list)], OK);
        }
    }

    /// Waits until a number in the node's `INFO` is `value`.
    #[track_caller]
    pub fn await_figure(&self, node: usize, name: &str, value: u64) {
        let mut client = self.client(node);
        wait_until(&format!("{name} is {value} on node {node}"), || {
            client.info_number(name) == value
        });
    }

    /// Waits until every node of the list sees all the others, and has the slots of its position.
    #[track_caller]
    pub fn await_settled(&self, list: &str) {
        for members in positions(list) {
            for &node in &members {
                self.await_figure(node, "cluster_settled", 1);
                self.await_figure(node, "cluster_links_down", 0);
            }
            let held = |&node: &usize| self.client(node).info_number("cluster_slots_held");
            wait_until("the replicas have the slots", || {
                members.iter().all(|it| held(it) == held(&members[0]))
            });
        }
    }
}

impl Index<usize> for Nodes {
    type Output = Server;

    #[track_caller]
    fn index(&self, node: usize) -> &Server {
        self.servers[node].as_ref().expect("it runs")
    }
}

fn positions(list: &str) -> impl Iterator<Item = Vec<usize>> {
    let number = |text: &str| text.parse().expect("a node's number");
    list.split(' ').map(move |position| position.split('+').map(number).collect())
}
