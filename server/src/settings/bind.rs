//! The addresses of `bind` and `metrics-bind`.

use std::borrow::Cow;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use ebbcache_engine::setting::{Kind, words};
use ebbcache_protocol::quoting::quote;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BindAddress {
    pub ip: IpAddr,
    /// Whether to start anyway on a machine that lacks the address.
    pub optional: bool,
    spelling: Cow<'static, str>,
}

impl BindAddress {
    pub(super) const LOOPBACK: Self = Self {
        ip: IpAddr::V4(Ipv4Addr::LOCALHOST),
        optional: false,
        spelling: Cow::Borrowed("127.0.0.1"),
    };

    pub(super) fn loopbacks() -> Vec<Self> {
        let v6 = Self { ip: Ipv6Addr::LOCALHOST.into(), optional: true, spelling: "-::1".into() };
        vec![Self::LOOPBACK, v6]
    }

    fn parse(word: &[u8]) -> Result<Self, String> {
        let spelling = String::from_utf8_lossy(word).into_owned();
        let ip = match &*spelling.strip_prefix('-').unwrap_or(&spelling).to_ascii_lowercase() {
            "*" => Ipv4Addr::UNSPECIFIED.into(),
            "::*" => Ipv6Addr::UNSPECIFIED.into(),
            "localhost" => Ipv4Addr::LOCALHOST.into(),
            literal => literal.parse().map_err(|_| {
                format!("{} is not an IP address, localhost, * or ::*", quote(word))
            })?,
        };
        Ok(Self { ip, optional: spelling.starts_with('-'), spelling: spelling.into() })
    }
}

pub struct Address;

impl Kind<BindAddress> for Address {
    fn set(&self, target: &mut BindAddress, value: &[u8]) -> Result<(), String> {
        let address = BindAddress::parse(value)?;
        if address.optional {
            return Err("this address cannot be optional".into());
        }
        *target = address;
        Ok(())
    }

    fn get(&self, target: &BindAddress) -> Vec<u8> {
        target.spelling.as_bytes().into()
    }

    fn describe(&self) -> String {
        "an IP address, localhost, `*` or `::*`".into()
    }
}

pub struct Addresses;

impl Kind<Vec<BindAddress>> for Addresses {
    fn set(&self, target: &mut Vec<BindAddress>, value: &[u8]) -> Result<(), String> {
        *target = words(value).map(BindAddress::parse).collect::<Result<_, _>>()?;
        Ok(())
    }

    fn get(&self, target: &Vec<BindAddress>) -> Vec<u8> {
        let addresses = target.iter();
        addresses.map(|address| &*address.spelling).collect::<Vec<_>>().join(" ").into()
    }

    fn describe(&self) -> String {
        "IP addresses, localhost, `*` (all IPv4) or `::*` (all IPv6)".into()
    }

    fn is_list(&self) -> bool {
        true
    }
}
