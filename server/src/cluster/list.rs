//! The node list: positions, each with its members and its share of the slots.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

use ebbcache_engine::slots::{SlotSet, shares};
use parking_lot::Mutex;

use super::node::{Node, quoted};

pub const NODES_MAX: usize = 1000;

#[derive(Debug)]
pub struct Position {
    /// A primary and its replicas. The list does not say which is which.
    pub members: Vec<Node>,
    pub slots: SlotSet,
}

#[derive(Debug, Default)]
pub struct List {
    pub positions: Vec<Position>,
    /// In the one spelling that every node uses.
    pub text: String,
    places: BTreeMap<Node, usize>,
}

/// No entry can hold a separator or a quote, so a list may be typed with any of them.
fn entries(text: &str) -> impl Iterator<Item = &str> {
    let is_between = |it: char| it.is_whitespace() || ",;\"'\u{feff}".contains(it);
    text.split(is_between).filter(|entry| !entry.is_empty())
}

impl List {
    /// Every node tells of its list, and a long one is dear to divide, so equal texts share one.
    pub fn parse(text: &str) -> Result<Arc<Self>, String> {
        static IN_USE: Mutex<Vec<Weak<List>>> = Mutex::new(Vec::new());
        let known = IN_USE.lock().iter().filter_map(Weak::upgrade).find(|it| it.text == text);
        if let Some(list) = known {
            return Ok(list);
        }
        let (list, mut in_use) = (Arc::new(Self::read(text)?), IN_USE.lock());
        in_use.retain(|list| list.strong_count() > 0);
        in_use.push(Arc::downgrade(&list));
        Ok(list)
    }

    fn read(text: &str) -> Result<Self, String> {
        if entries(text).flat_map(|entry| entry.split('+')).nth(NODES_MAX).is_some() {
            return Err(format!("the list has more than {NODES_MAX} nodes"));
        }
        let (mut groups, mut seen) = (Vec::new(), BTreeMap::new());
        for (place, entry) in entries(text).enumerate() {
            let mut members = Vec::new();
            for name in entry.split('+') {
                if name.is_empty() {
                    return Err(format!("{} needs a node on each side of the +", quoted(entry)));
                }
                let node = Node::parse(name)?;
                if let Some((_, earlier)) = seen.insert(node.clone(), (place, name)) {
                    return Err(format!(
                        "{} and {} are the same node",
                        quoted(earlier),
                        quoted(name)
                    ));
                }
                members.push(node);
            }
            groups.push(members);
        }
        let spell =
            |members: &Vec<Node>| members.iter().map(Node::to_string).collect::<Vec<_>>().join("+");
        let text = groups.iter().map(spell).collect::<Vec<_>>().join(" ");
        let shares = shares(groups.len().max(1));
        let positions = groups.into_iter().zip(shares);
        Ok(Self {
            positions: positions.map(|(members, slots)| Position { members, slots }).collect(),
            text,
            places: seen.into_iter().map(|(node, (place, _))| (node, place)).collect(),
        })
    }

    pub fn nodes(&self) -> impl Iterator<Item = &Node> {
        self.positions.iter().flat_map(|position| &position.members)
    }

    pub fn contains(&self, node: &Node) -> bool {
        self.places.contains_key(node)
    }

    pub fn place_of(&self, node: &Node) -> Option<usize> {
        self.places.get(node).copied()
    }

    pub fn position_of(&self, node: &Node) -> Option<&Position> {
        self.place_of(node).map(|place| &self.positions[place])
    }

    pub fn slots_of(&self, node: &Node) -> SlotSet {
        self.position_of(node).map(|position| position.slots.clone()).unwrap_or_default()
    }

    /// Whether they share a position. `None` unless both are listed.
    pub fn joins(&self, one: &Node, other: &Node) -> Option<bool> {
        Some(self.place_of(one)? == self.place_of(other)?)
    }
}

/// The order within a position means nothing.
impl PartialEq for List {
    fn eq(&self, other: &Self) -> bool {
        self.text == other.text || self.places == other.places
    }
}
