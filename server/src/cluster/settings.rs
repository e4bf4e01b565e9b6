//! The settings of cluster mode, and which entry of the list is this server.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, ToSocketAddrs, UdpSocket};
use std::sync::Arc;
use std::time::Duration;

use ebbcache_engine::setting::{INT, Kind, YesNo, at_start, decimal, live};
use ebbcache_engine::settings;

use super::list::{List, NODES_MAX};
use super::node::Node;
use crate::settings::BindAddress;

pub const NODES: &str = "cluster-nodes";
pub const SELF: &str = "cluster-self";
pub const ENABLED: &str = "cluster-enabled";

/// A network that carries less than this within the timeout counts as down.
const BYTES_PER_TIMEOUT: usize = 256 << 10;
const HEARTBEAT_MAX: Duration = Duration::from_secs(1);
const LOOPBACKS: [IpAddr; 2] = [IpAddr::V4(Ipv4Addr::LOCALHOST), IpAddr::V6(Ipv6Addr::LOCALHOST)];

/// The setting at fault, and the cause.
type Fault = (&'static str, String);

settings! {
    #[derive(Clone, Debug, PartialEq)]
    pub struct ClusterSettings {
        /// Every node of the cluster, in the same order on each; empty for no cluster.
        pub list: Arc<List> = Arc::default() => live(NODES, NodeList);
        /// This node's entry in the list; empty to find it by address and port.
        told_self: Option<Node> = None => live(SELF, OwnNode);
        /// Says whether `cluster-nodes` is set, and stops start-up if it is wrong.
        enabled: bool = false
            => at_start(ENABLED, YesNo).default_rule("whether there is a list");
        /// Milliseconds of silence after which another node counts as unreachable.
        timeout_ms: u64 = 3000 => live("cluster-node-timeout", decimal(100..=INT));
        /// Has `cluster_state` be `fail` while any slot is not served. The others are served anyway.
        pub needs_full_coverage: bool = true => live("cluster-require-full-coverage", YesNo);
        /// Found once all the others are known. `None` on a server on its own.
        pub own: Option<Node> = None;
    }
}

/// Whether this node's place in the cluster follows from the setting with this name.
pub fn shapes_layout(name: &[u8]) -> bool {
    [NODES, SELF].iter().any(|it| name.eq_ignore_ascii_case(it.as_bytes()))
}

/// Where this server listens, by which it finds itself in the list.
pub struct Listening<'a> {
    pub ports: [u16; 2],
    pub addresses: &'a [BindAddress],
}

impl ClusterSettings {
    pub fn timeout(&self) -> Duration {
        Duration::from_millis(self.timeout_ms)
    }

    /// How long a node waits for the answer to so many bytes.
    pub fn time_to_send(&self, bytes: usize) -> Duration {
        self.timeout() * (1 + bytes / BYTES_PER_TIMEOUT) as u32
    }

    /// How often a node asks each of the others.
    pub fn heartbeat(&self) -> Duration {
        HEARTBEAT_MAX.min(self.timeout() / 3)
    }

    /// At start-up, finds this node's entry. It may wait for names to resolve.
    pub fn join(&mut self, at: &Listening, switch_is_given: bool) -> Result<(), Fault> {
        let Self { list, told_self, enabled, .. } = &*self;
        let needs_list = || format!("needs {NODES}, the list of every node's host:port");
        match (list.positions.is_empty(), enabled) {
            (true, true) => Err((ENABLED, needs_list())),
            (true, _) if told_self.is_some() => Err((SELF, needs_list())),
            (true, _) => Ok(()),
            (false, false) if switch_is_given => {
                Err((ENABLED, format!("is no, yet {NODES} is set")))
            }
            (false, _) => {
                self.enabled = true;
                self.find_own(at).map_err(|cause| (NODES, cause))
            }
        }
    }

    /// At run time, finds it in a changed list.
    pub fn rejoin(&mut self, at: &Listening) -> Result<(), String> {
        match (&self.own, self.list.positions.is_empty()) {
            (None, true) if self.told_self.is_none() => Ok(()),
            (Some(_), false) => self.find_own(at),
            _ => Err("cluster mode cannot be turned on or off without a restart".into()),
        }
    }

    /// A running node knows its former entry, and resolves no names: that would stall clients. One
    /// that the list leaves out keeps its name, and hands its slots over.
    fn find_own(&mut self, listening: &Listening) -> Result<(), String> {
        let Self { list, told_self, own: former, .. } = &*self;
        let is_own = |node: &&Node| match told_self {
            Some(told) => *node == told,
            None => Some(*node) == former.as_ref() || listening.is_at(node, former.is_none()),
        };
        let entries: Vec<_> = list.nodes().filter(is_own).collect();
        let own = match (&entries[..], told_self.as_ref().or(former.as_ref())) {
            (&[own], _) | (&[], Some(own)) => own,
            ([first, second, ..], _) => {
                return Err(format!("both {first} and {second} lead to this node"));
            }
            ([], None) => {
                return Err(format!(
                    "the list lacks this node: no entry has its port and an address that it \
                     listens on; add one, or name it with {SELF}"
                ));
            }
        };
        self.own = Some(own.clone());
        Ok(())
    }
}

impl Listening<'_> {
    fn is_at(&self, node: &Node, may_resolve: bool) -> bool {
        if !self.ports.contains(&node.port) {
            return false;
        }
        let addresses = match node.host.parse::<IpAddr>() {
            Ok(ip) => vec![ip],
            Err(_) if node.identity().1 == "localhost" => LOOPBACKS.into(),
            Err(_) if may_resolve => {
                let found = (&*node.host, node.port).to_socket_addrs();
                found.into_iter().flatten().map(|address| address.ip()).collect()
            }
            Err(_) => Vec::new(),
        };
        addresses.into_iter().any(|ip| {
            let covers = |bound: IpAddr| bound.is_unspecified() && bound.is_ipv4() == ip.is_ipv4();
            // Only an address of this machine can be bound.
            self.addresses.iter().any(|bind| bind.ip == ip || covers(bind.ip))
                && UdpSocket::bind((ip, 0)).is_ok()
        })
    }
}

struct NodeList;

impl Kind<Arc<List>> for NodeList {
    fn set(&self, target: &mut Arc<List>, value: &[u8]) -> Result<(), String> {
        *target = List::parse(&String::from_utf8_lossy(value))?;
        Ok(())
    }

    fn get(&self, target: &Arc<List>) -> Vec<u8> {
        target.text.clone().into()
    }

    fn describe(&self) -> String {
        format!("up to {NODES_MAX} of `host:port`, with `+` between a primary and its replicas")
    }

    fn is_list(&self) -> bool {
        true
    }
}

struct OwnNode;

impl Kind<Option<Node>> for OwnNode {
    fn set(&self, target: &mut Option<Node>, value: &[u8]) -> Result<(), String> {
        let list = List::parse(&String::from_utf8_lossy(value))?;
        if let count @ 2.. = list.nodes().count() {
            return Err(format!("takes one node, not {count}"));
        }
        *target = list.nodes().next().cloned();
        Ok(())
    }

    fn get(&self, target: &Option<Node>) -> Vec<u8> {
        target.as_ref().map(Node::to_string).unwrap_or_default().into()
    }

    fn describe(&self) -> String {
        "`host:port`".into()
    }
}
