//! Protocol versions and cipher suites, by the names that OpenSSL gives them.

use ebbcache_engine::setting::Kind;
use rustls::crypto::ring::cipher_suite::*;
use rustls::version::{TLS12, TLS13};
use rustls::{SupportedCipherSuite, SupportedProtocolVersion};

type Named<T> = [(&'static str, T)];

static VERSIONS: &Named<&SupportedProtocolVersion> = &[("TLSv1.2", &TLS12), ("TLSv1.3", &TLS13)];

/// They may be named beside the others, but are never served.
const RETIRED_VERSIONS: [&str; 2] = ["TLSv1", "TLSv1.1"];

static TLS12_SUITES: &Named<SupportedCipherSuite> = &[
    ("ECDHE-ECDSA-AES256-GCM-SHA384", TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384),
    ("ECDHE-RSA-AES256-GCM-SHA384", TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384),
    ("ECDHE-ECDSA-CHACHA20-POLY1305", TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256),
    ("ECDHE-RSA-CHACHA20-POLY1305", TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305_SHA256),
    ("ECDHE-ECDSA-AES128-GCM-SHA256", TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256),
    ("ECDHE-RSA-AES128-GCM-SHA256", TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256),
];

static TLS13_SUITES: &Named<SupportedCipherSuite> = &[
    ("TLS_AES_256_GCM_SHA384", TLS13_AES_256_GCM_SHA384),
    ("TLS_CHACHA20_POLY1305_SHA256", TLS13_CHACHA20_POLY1305_SHA256),
    ("TLS_AES_128_GCM_SHA256", TLS13_AES_128_GCM_SHA256),
];

/// OpenSSL's classes that hold every one of `TLS12_SUITES`, and those that hold none.
const FULL_CLASSES: [&str; 5] = ["DEFAULT", "ALL", "HIGH", "ECDHE", "EECDH"];
const EMPTY_CLASSES: &str =
    "MEDIUM LOW EXP EXPORT NULL aNULL eNULL ADH DSS PSK SRP kRSA DES 3DES RC4 MD5 SHA1 CAMELLIA";

pub fn versions(list: &str) -> Result<Vec<&'static SupportedProtocolVersion>, String> {
    let is_retired = |item: &&str| RETIRED_VERSIONS.iter().any(|it| it.eq_ignore_ascii_case(item));
    let current: Vec<_> = items(list).filter(|item| !is_retired(item)).collect();
    // A list of only those is refused, since an empty one allows every version.
    choose(VERSIONS, &if current.is_empty() { list.into() } else { current.join(" ") })
}

pub fn tls13_suites(list: &str) -> Result<Vec<SupportedCipherSuite>, String> {
    choose(TLS13_SUITES, list)
}

pub fn tls12_suites(list: &str) -> Result<Vec<SupportedCipherSuite>, String> {
    let (mut chosen, mut banned) = (Vec::new(), Vec::new());
    for item in items(list) {
        match item.strip_prefix('!') {
            Some(name) if EMPTY_CLASSES.split(' ').any(|class| class == name) => {}
            Some(name) => banned.push(find(TLS12_SUITES, name)?),
            None if FULL_CLASSES.contains(&item) => chosen.extend(all(TLS12_SUITES)),
            None => chosen.push(find(TLS12_SUITES, item)?),
        }
    }
    if items(list).next().is_none() {
        chosen = all(TLS12_SUITES);
    }
    chosen.retain(|suite| !banned.contains(suite));
    if chosen.is_empty() { Err("the list leaves no cipher".into()) } else { Ok(chosen) }
}

fn items(list: &str) -> impl Iterator<Item = &str> {
    list.split([':', ',', ' ']).filter(|item| !item.is_empty())
}

fn choose<T: Copy>(known: &Named<T>, list: &str) -> Result<Vec<T>, String> {
    let chosen = items(list).map(|item| find(known, item)).collect::<Result<Vec<_>, _>>()?;
    Ok(if chosen.is_empty() { all(known) } else { chosen })
}

fn all<T: Copy>(known: &Named<T>) -> Vec<T> {
    known.iter().map(|&(_, value)| value).collect()
}

fn find<T: Copy>(known: &Named<T>, wanted: &str) -> Result<T, String> {
    let found = known.iter().find(|(name, _)| name.eq_ignore_ascii_case(wanted));
    let refusal = || format!("{wanted:?} is not supported; choose from {}", names(known));
    found.map(|&(_, value)| value).ok_or_else(refusal)
}

fn names<T>(known: &Named<T>) -> String {
    known.iter().map(|(name, _)| *name).collect::<Vec<_>>().join(", ")
}

/// A list that is checked when it is given, even while TLS is off.
pub enum Algorithms {
    Versions,
    Tls12Suites,
    Tls13Suites,
}

impl Kind<String> for Algorithms {
    fn set(&self, target: &mut String, value: &[u8]) -> Result<(), String> {
        let list = String::from_utf8_lossy(value).into_owned();
        match self {
            Self::Versions => drop(versions(&list)?),
            Self::Tls12Suites => drop(tls12_suites(&list)?),
            Self::Tls13Suites => drop(tls13_suites(&list)?),
        }
        *target = list;
        Ok(())
    }

    fn get(&self, target: &String) -> Vec<u8> {
        target.clone().into()
    }

    fn describe(&self) -> String {
        match self {
            Self::Versions => format!("any of {}", names(VERSIONS)),
            Self::Tls12Suites | Self::Tls13Suites => "OpenSSL's names, joined by `:`".into(),
        }
    }

    fn is_list(&self) -> bool {
        true
    }
}
