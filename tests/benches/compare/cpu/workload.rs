//! The shapes that the table of workloads is written in.

use crate::load::{Expect, Transport};
use crate::rig::Rig;

/// A data set and the workloads that share it. They must leave it about as they found it, so that
/// a workload measures the same whether or not the others ran.
pub struct Suite {
    pub size: Size,
    /// [`Script`](crate::load::Script)s, each run once for every index of the data set.
    pub fill: &'static [&'static str],
    pub workloads: &'static [Workload],
}

#[derive(Clone, Copy)]
pub enum Size {
    /// This many indexes, and no memory limit.
    Count(u64),
    /// A `maxmemory` under `allkeys-lru`, and more keys of 46 bytes than it can hold.
    Overflowing(u64),
}

impl Suite {
    pub fn maxmemory(&self, rig: &Rig) -> Option<u64> {
        match self.size {
            Size::Count(_) => None,
            Size::Overflowing(bytes) => Some(rig.scaled_limit(bytes)),
        }
    }

    pub fn count(&self, rig: &Rig) -> u64 {
        match self.size {
            Size::Count(count) => rig.scaled(count),
            Size::Overflowing(bytes) => rig.scaled_limit(bytes) / 46,
        }
    }
}

pub struct Workload {
    pub name: &'static str,
    /// In the syntax of [`Script`](crate::load::Script).
    pub script: &'static str,
    pub depth: usize,
    pub expect: Expect,
    pub resp3: bool,
    pub user_rules: Option<&'static str>,
    pub connections: usize,
    pub transport: Transport,
    pub policy: Option<&'static str>,
    pub clustered: bool,
    pub subscribers: usize,
    pub lua: Option<&'static str>,
    pub library: Option<&'static str>,
    pub after_flush: Option<u64>,
}

/// A workload in RESP2 at depth 48 on 50 connections, whose reads must all hit.
pub const fn run(name: &'static str, script: &'static str) -> Workload {
    let expect = Expect::Hits;
    Workload {
        name,
        script,
        depth: 48,
        expect,
        resp3: false,
        user_rules: None,
        connections: 50,
        transport: Transport::Tcp,
        policy: None,
        clustered: false,
        subscribers: 0,
        lua: None,
        library: None,
        after_flush: None,
    }
}

impl Workload {
    pub const fn depth(self, depth: usize) -> Self {
        Self { depth, ..self }
    }

    pub const fn expect(self, expect: Expect) -> Self {
        Self { expect, ..self }
    }

    pub const fn resp3(self) -> Self {
        Self { resp3: true, ..self }
    }

    /// Runs as a user that has these ACL rules.
    pub const fn restricted_to(self, rules: &'static str) -> Self {
        Self { user_rules: Some(rules), ..self }
    }

    pub const fn tls(self) -> Self {
        Self { transport: Transport::Tls, ..self }
    }

    pub const fn unix(self) -> Self {
        Self { transport: Transport::Unix, ..self }
    }

    pub const fn connections(self, connections: usize) -> Self {
        Self { connections, ..self }
    }

    /// Switches to this `maxmemory-policy` first.
    pub const fn policy(self, policy: &'static str) -> Self {
        Self { policy: Some(policy), ..self }
    }

    /// Has its whole suite run on a cluster of one node.
    pub const fn clustered(self) -> Self {
        Self { clustered: true, ..self }
    }

    /// Whether the kernel's share is so large that the floor is worth running.
    pub fn has_floor(&self) -> bool {
        self.name.starts_with("io/")
    }

    pub const fn subscribers(self, subscribers: usize) -> Self {
        Self { subscribers, ..self }
    }

    /// Loads a Lua script, whose digest replaces `{sha}`.
    pub const fn lua(self, source: &'static str) -> Self {
        Self { lua: Some(source), ..self }
    }

    /// Loads a library of functions.
    pub const fn library(self, source: &'static str) -> Self {
        Self { library: Some(source), ..self }
    }

    /// For a workload that grows its data: a round flushes the server and runs the script `count`
    /// times, since in a round of fixed length the faster server would get more to hold.
    pub const fn after_flush(self, count: u64) -> Self {
        Self { after_flush: Some(count), ..self }
    }
}
