//! What a node says about itself. The text extends that of its `Holdings`.

use std::fmt;
use std::sync::Arc;

use ebbcache_engine::slots::{Holdings, SlotSet, field};

use super::list::List;
use super::node::Node;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Primary,
    Replica,
    /// No replica, but it is loading, or acts dead, or has yet to record its promotion.
    Unready,
}

const ROLES: [(&str, Role); 3] =
    [("primary", Role::Primary), ("replica", Role::Replica), ("unready", Role::Unready)];

#[derive(Clone, Debug, PartialEq)]
pub struct Facts {
    pub node: Node,
    /// When the process began, in UNIX microseconds. 0 for a release that has no links.
    pub run: u64,
    /// Counts the changes within the run.
    pub version: u64,
    pub role: Role,
    pub list: Arc<List>,
    pub holdings: Arc<Holdings>,
    /// `Holdings::settled`, parsed. Empty if there is none.
    pub settled: Arc<List>,
    pub served: SlotSet,
    /// The handover in which it is giving slots up, until its replicas know the outcome.
    pub giving: Option<u64>,
    pub leaders: Vec<Leader>,
}

/// A primary with replicas that a node has heard from. Its replicas, or its successor, may not have.
#[derive(Clone, Debug, PartialEq)]
pub struct Leader {
    pub node: Node,
    pub promoted_at: u64,
    pub serves: bool,
}

impl Facts {
    pub fn parse(text: &[u8]) -> Option<Self> {
        let text = str::from_utf8(text).ok()?;
        let number = |name| field(text, name)?.parse().ok();
        let leader = |entry: &str| {
            let mut parts = entry.split('=');
            Some(Leader {
                node: Node::parse(parts.next()?).ok()?,
                promoted_at: parts.next()?.parse().ok()?,
                serves: parts.next()?.parse().ok()?,
            })
        };
        let (holdings, role) = (Holdings::parse(text)?, field(text, "role")?);
        Some(Self {
            node: Node::parse(field(text, "node")?).ok()?,
            run: number("run")?,
            version: number("version")?,
            role: ROLES.iter().find(|it| it.0 == role)?.1,
            list: List::parse(field(text, "list")?).ok()?,
            settled: List::parse(&holdings.settled).ok()?,
            holdings: holdings.into(),
            served: SlotSet::parse(field(text, "served")?)?,
            giving: number("giving"),
            leaders: field(text, "leaders")?
                .split_whitespace()
                .map(leader)
                .collect::<Option<_>>()?,
        })
    }

    /// From the `CLUSTER NODES` of a release that has no links, and serves what its list says.
    pub fn of_unlinked(table: &[u8]) -> Option<Self> {
        let (mut names, mut own) = (Vec::new(), None);
        for line in str::from_utf8(table).ok()?.lines() {
            let (host, port) = line.split([' ', '@']).nth(1)?.rsplit_once(':')?;
            let host = if host.contains(':') { format!("[{host}]") } else { host.into() };
            names.push(format!("{host}:{port}"));
            own = own.or(line.contains(" myself,").then(|| names.len() - 1));
        }
        let (node, list) = (Node::parse(&names[own?]).ok()?, List::parse(&names.join(" ")).ok()?);
        let served = list.slots_of(&node);
        let holdings =
            Holdings { held: served.clone(), settled: list.text.clone(), ..Holdings::default() };
        Some(Self {
            role: Role::Primary,
            settled: Arc::clone(&list),
            holdings: holdings.into(),
            served,
            ..Self::at_start(node, list, 0)
        })
    }

    pub fn at_start(node: Node, list: Arc<List>, run: u64) -> Self {
        let (version, holdings, settled, served, giving, leaders) = Default::default();
        let role = Role::Unready;
        Self { node, run, version, role, list, holdings, settled, served, giving, leaders }
    }

    pub fn has_links(&self) -> bool {
        self.run != 0
    }

    /// The nodes that it has handed slots to since a list last settled, each with the slots.
    pub fn takers(&self) -> impl Iterator<Item = (Node, &SlotSet)> {
        self.holdings
            .given
            .iter()
            .filter_map(|(node, slots)| Some((Node::parse(node).ok()?, slots)))
    }

    /// Tells these facts from all others of the node.
    pub fn stamp(&self) -> String {
        format!("{}.{}", self.run, self.version)
    }

    /// The list that says who its replicas are, which for a node that is leaving is the old one.
    pub fn home(&self) -> &List {
        if self.list.contains(&self.node) { &self.list } else { &self.settled }
    }

    /// The members of its position, itself among them.
    pub fn members(&self) -> &[Node] {
        let position = self.home().position_of(&self.node);
        position.map_or(std::slice::from_ref(&self.node), |position| &position.members)
    }

    pub fn shares_position_with(&self, other: &Node) -> bool {
        let joins = |list: &List| list.joins(&self.node, other);
        joins(&self.list).or_else(|| joins(&self.settled)).unwrap_or(false)
    }

    /// Each must say so, or a mistyped list could join two positions.
    pub fn is_sibling_of(&self, other: &Self) -> bool {
        self.shares_position_with(&other.node) && other.shares_position_with(&self.node)
    }

    /// Whether the two are of one cluster. A mistyped list may name a node of another.
    pub fn is_kin_of(&self, other: &Self) -> bool {
        self.settled.contains(&other.node)
            || other.settled.contains(&self.node)
            || self.list == other.list
            || (self.list.contains(&other.node) && other.list.contains(&self.node))
    }
}

impl fmt::Display for Facts {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { node, run, version, list, holdings, served, .. } = self;
        let (role, _) = ROLES.iter().find(|it| it.1 == self.role).expect("each role has a name");
        writeln!(f, "{holdings}node {node}\nrun {run}\nversion {version}\nrole {role}")?;
        writeln!(f, "list {}\nserved {served}", list.text)?;
        self.giving.iter().try_for_each(|ticket| writeln!(f, "giving {ticket}"))?;
        f.write_str("leaders ")?;
        self.leaders
            .iter()
            .try_for_each(|it| write!(f, "{}={}={} ", it.node, it.promoted_at, it.serves))
    }
}
