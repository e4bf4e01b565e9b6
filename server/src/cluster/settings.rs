//! The node list of cluster mode, and which of its entries is this server.

use std::collections::HashMap;
use std::fmt::Display;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, ToSocketAddrs, UdpSocket};
use std::sync::Arc;

use ebbcache_engine::setting::{Kind, YesNo, at_start, live};
use ebbcache_engine::settings;
use ebbcache_engine::slots::{Layout, Node};
use ebbcache_protocol::quoting::quote;

use crate::settings::BindAddress;

pub const NODES: &str = "cluster-nodes";
pub const SELF: &str = "cluster-self";
pub const ENABLED: &str = "cluster-enabled";

const NODES_MAX: usize = 1000;
const NAME_BYTES_MAX: usize = 253;
const SHOWN_BYTES_MAX: usize = 300;
const LOOPBACKS: [IpAddr; 2] = [IpAddr::V4(Ipv4Addr::LOCALHOST), IpAddr::V6(Ipv6Addr::LOCALHOST)];

/// The setting at fault, and the cause.
type Fault = (&'static str, String);

settings! {
    #[derive(Clone, Debug, PartialEq)]
    pub struct Cluster {
        /// Every node of the cluster, in the same order on each; empty for no cluster.
        nodes: Vec<Node> = Vec::new() => live(NODES, NodeList);
        /// This node's entry in the list; empty to find it by address and port.
        told_self: Option<Node> = None => live(SELF, OwnNode);
        /// Says whether `cluster-nodes` is set, and stops start-up if it is wrong.
        enabled: bool = false
            => at_start(ENABLED, YesNo).default_rule("whether there is a list");
        /// Made from the others once all are known. `None` on a server on its own.
        pub layout: Option<Arc<Layout>> = None;
    }
}

/// Whether the layout follows from the setting with this name.
pub fn shapes_layout(name: &[u8]) -> bool {
    [NODES, SELF].iter().any(|it| name.eq_ignore_ascii_case(it.as_bytes()))
}

/// No entry can hold a separator or a quote, so a list may be typed with any of them.
fn entries(text: &str) -> impl Iterator<Item = &str> {
    let is_between = |it: char| it.is_whitespace() || ",;\"'\u{feff}".contains(it);
    text.split(is_between).filter(|entry| !entry.is_empty())
}

fn quoted(entry: &str) -> impl Display {
    quote(&entry.as_bytes()[..entry.len().min(SHOWN_BYTES_MAX)])
}

/// Reads `host:port` into the one spelling that every node then uses.
fn parse_node(entry: &str) -> Result<Node, String> {
    let fail = |cause: &str| format!("{} {cause}", quoted(entry));
    let text = entry.to_ascii_lowercase();
    let (host, port) = text.rsplit_once(':').ok_or_else(|| fail("is not host:port"))?;
    let port = Some(port).filter(|port| port.bytes().all(|byte| byte.is_ascii_digit()));
    let port = port.and_then(|port| port.parse().ok()).filter(|&port| port != 0);
    let port = port.ok_or_else(|| fail("does not end with a port from 1 to 65535"))?;
    Ok(node_at(parse_host(host).map_err(fail)?, port))
}

/// Its ids follow from its address, so they outlive restarts and other changes to the list.
fn node_at(host: String, port: u16) -> Node {
    let digest = |kind| sha1_smol::Sha1::from(format!("{kind}{host}:{port}")).digest().to_string();
    Node { id: digest(""), shard_id: digest("shard "), host, port }
}

fn parse_host(host: &str) -> Result<String, &'static str> {
    let ip: IpAddr = match host.strip_prefix('[').and_then(|host| host.strip_suffix(']')) {
        Some(v6) => v6.parse::<Ipv6Addr>().map_err(|_| "has no valid IPv6 address")?.to_canonical(),
        None if host.parse::<Ipv6Addr>().is_ok() => return Err("needs brackets, as in [::1]:6379"),
        None if ends_with_number(host) => {
            host.parse::<Ipv4Addr>().map_err(|_| "has no valid IPv4 address")?.into()
        }
        None if is_name(host) => return Ok(host.into()),
        None => return Err("has no valid host name"),
    };
    if ip.is_unspecified() {
        Err("is no address that a client can reach")
    } else {
        Ok(ip.to_string())
    }
}

/// A resolver reads `127.1` and `0x7f000001` as addresses, so they could hide a duplicate.
fn ends_with_number(host: &str) -> bool {
    let last = host.trim_end_matches('.').rsplit('.').next().unwrap_or(host);
    let (digits, radix) = last.strip_prefix("0x").map_or((last, 10), |digits| (digits, 16));
    !last.is_empty() && digits.chars().all(|digit| digit.is_digit(radix))
}

fn is_name(host: &str) -> bool {
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"-_".contains(&byte);
    let is_label = |label: &str| !label.is_empty() && label.bytes().all(is_allowed);
    host.len() <= NAME_BYTES_MAX && host.strip_suffix('.').unwrap_or(host).split('.').all(is_label)
}

/// As it is written in the list.
fn spell(node: &Node) -> String {
    if node.host.contains(':') {
        format!("[{}]:{}", node.host, node.port)
    } else {
        node.to_string()
    }
}

/// What two spellings of one node have in common.
fn identity(node: &Node) -> (&str, u16) {
    match node.host.trim_end_matches('.') {
        "127.0.0.1" | "::1" => ("localhost", node.port),
        host => (host, node.port),
    }
}

fn parse_list(value: &[u8]) -> Result<Vec<Node>, String> {
    let text = String::from_utf8_lossy(value);
    if entries(&text).nth(NODES_MAX).is_some() {
        return Err(format!("the list has more than {NODES_MAX} nodes"));
    }
    let nodes: Vec<_> = entries(&text).map(parse_node).collect::<Result<_, _>>()?;
    let mut seen = HashMap::new();
    for (node, entry) in nodes.iter().zip(entries(&text)) {
        if let Some(earlier) = seen.insert(identity(node), entry) {
            return Err(format!("{} and {} are the same node", quoted(earlier), quoted(entry)));
        }
    }
    Ok(nodes)
}

/// Where this server listens, by which it finds itself in the list.
pub struct Listening<'a> {
    pub ports: [u16; 2],
    pub addresses: &'a [BindAddress],
}

impl Cluster {
    /// At start-up, makes the layout. It may wait for names to resolve.
    pub fn join(&mut self, at: &Listening, switch_is_given: bool) -> Result<(), Fault> {
        let Self { nodes, told_self, enabled, .. } = &*self;
        let needs_list = || format!("needs {NODES}, the list of every node's host:port");
        match (nodes.is_empty(), enabled) {
            (true, true) => Err((ENABLED, needs_list())),
            (true, _) if told_self.is_some() => Err((SELF, needs_list())),
            (true, _) => Ok(()),
            (false, false) if switch_is_given => {
                Err((ENABLED, format!("is no, yet {NODES} is set")))
            }
            (false, _) => {
                self.enabled = true;
                self.lay_out(at, None).map_err(|cause| (NODES, cause))
            }
        }
    }

    /// At run time, brings the layout in line with a changed list.
    pub fn rejoin(&mut self, at: &Listening) -> Result<(), String> {
        let Self { nodes, told_self, layout, .. } = self.clone();
        match layout {
            None if nodes.is_empty() && told_self.is_none() => Ok(()),
            Some(layout) if !nodes.is_empty() => self.lay_out(at, Some(layout.own_node())),
            _ => Err("cluster mode cannot be turned on or off without a restart".into()),
        }
    }

    /// A running node knows its `former` entry, and resolves no names: that would stall clients.
    fn lay_out(&mut self, listening: &Listening, former: Option<&Node>) -> Result<(), String> {
        let Self { nodes, told_self, .. } = &*self;
        let is_own = |node: &Node| match told_self {
            Some(told) => identity(node) == identity(told),
            None => {
                former.is_some_and(|former| identity(node) == identity(former))
                    || listening.is_at(node, former.is_none())
            }
        };
        let own: Vec<_> = (0..nodes.len()).filter(|&at| is_own(&nodes[at])).collect();
        let own = match (&own[..], told_self.as_ref().or(former)) {
            (&[own], _) => own,
            (&[first, second, ..], _) => {
                let (first, second) = (spell(&nodes[first]), spell(&nodes[second]));
                return Err(format!("both {first} and {second} lead to this node"));
            }
            ([], Some(node)) => return Err(format!("the list lacks this node, {}", spell(node))),
            ([], None) => {
                return Err(format!(
                    "the list lacks this node: no entry has its port and an address that it \
                     listens on; add one, or name it with {SELF}"
                ));
            }
        };
        self.layout = Some(Arc::new(Layout::new(nodes.clone(), own)));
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
            Err(_) if identity(node).0 == "localhost" => LOOPBACKS.into(),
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

impl Kind<Vec<Node>> for NodeList {
    fn set(&self, target: &mut Vec<Node>, value: &[u8]) -> Result<(), String> {
        *target = parse_list(value)?;
        Ok(())
    }

    fn get(&self, target: &Vec<Node>) -> Vec<u8> {
        target.iter().map(spell).collect::<Vec<_>>().join(" ").into()
    }

    fn describe(&self) -> String {
        format!("up to {NODES_MAX} of `host:port`")
    }

    fn is_list(&self) -> bool {
        true
    }
}

struct OwnNode;

impl Kind<Option<Node>> for OwnNode {
    fn set(&self, target: &mut Option<Node>, value: &[u8]) -> Result<(), String> {
        let mut nodes = parse_list(value)?;
        if nodes.len() > 1 {
            return Err(format!("takes one node, not {}", nodes.len()));
        }
        *target = nodes.pop();
        Ok(())
    }

    fn get(&self, target: &Option<Node>) -> Vec<u8> {
        target.as_ref().map(spell).unwrap_or_default().into()
    }

    fn describe(&self) -> String {
        "`host:port`".into()
    }
}
