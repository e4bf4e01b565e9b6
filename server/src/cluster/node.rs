//! A node's address, which is also its name.

use std::cmp::Ordering;
use std::fmt::{self, Display};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::sync::Arc;

use ebbcache_protocol::quoting::quote;

const NAME_BYTES_MAX: usize = 253;
const SHOWN_BYTES_MAX: usize = 300;

/// Two spellings of one address are equal.
#[derive(Clone, Debug)]
pub struct Node {
    /// A name or an IP address, without brackets.
    pub host: Arc<str>,
    pub port: u16,
    /// What `CLUSTER` calls it. It follows from the address, so it outlives restarts.
    pub id: Arc<str>,
}

pub fn quoted(entry: &str) -> impl Display {
    quote(&entry.as_bytes()[..entry.len().min(SHOWN_BYTES_MAX)])
}

impl Node {
    /// Reads `host:port` into the one spelling that every node then uses.
    pub fn parse(entry: &str) -> Result<Self, String> {
        let fail = |cause: &str| format!("{} {cause}", quoted(entry));
        let text = entry.to_ascii_lowercase();
        let (host, port) = text.rsplit_once(':').ok_or_else(|| fail("is not host:port"))?;
        let port = Some(port).filter(|port| port.bytes().all(|byte| byte.is_ascii_digit()));
        let port = port.and_then(|port| port.parse().ok()).filter(|&port| port != 0);
        let port = port.ok_or_else(|| fail("does not end with a port from 1 to 65535"))?;
        let host = parse_host(host).map_err(fail)?;
        Ok(Self { id: digest(&format!("{host}:{port}")).into(), host: host.into(), port })
    }

    /// As in a redirection, where Redis gives an IPv6 address no brackets.
    pub fn address(&self) -> String {
        format!("{}:{}", self.host, self.port)
    }

    /// What all its spellings have in common.
    pub fn identity(&self) -> (u16, &str) {
        match self.host.trim_end_matches('.') {
            "127.0.0.1" | "::1" => (self.port, "localhost"),
            host => (self.port, host),
        }
    }
}

pub fn digest(text: &str) -> String {
    sha1_smol::Sha1::from(text).digest().to_string()
}

/// As it is written in the list.
impl Display for Node {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { host, port, .. } = self;
        if host.contains(':') { write!(f, "[{host}]:{port}") } else { write!(f, "{host}:{port}") }
    }
}

impl PartialEq for Node {
    fn eq(&self, other: &Self) -> bool {
        self.identity() == other.identity()
    }
}

impl Eq for Node {}

impl Ord for Node {
    fn cmp(&self, other: &Self) -> Ordering {
        self.identity().cmp(&other.identity())
    }
}

impl PartialOrd for Node {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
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
