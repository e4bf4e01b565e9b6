//! The `tls-*` settings, and what rustls makes of them.

mod algorithms;
mod load;
mod sessions;

use std::path::PathBuf;
use std::sync::Arc;

pub use algorithms::{Algorithms, Family};
use rustls::ServerConfig;

#[derive(Clone, Debug, PartialEq)]
pub struct Tls {
    pub port: u16,
    pub cert_file: Option<PathBuf>,
    pub key_file: Option<PathBuf>,
    pub ca_cert_file: Option<PathBuf>,
    pub ca_cert_dir: Option<PathBuf>,
    pub auth_clients: AuthClients,
    /// These three are kept as they were given; empty for all that there are.
    pub protocols: String,
    pub ciphers: String,
    pub ciphersuites: String,
    pub prefer_server_ciphers: bool,
    pub session_caching: bool,
    pub session_cache_size: usize,
    pub session_cache_timeout_seconds: u32,
    pub handshake_timeout_seconds: u32,
    /// The above with the contents of their files. There is one whenever `port` is not 0.
    pub loaded: Option<Loaded>,
}

#[derive(Clone, Debug)]
pub struct Loaded(pub Arc<ServerConfig>);

impl PartialEq for Loaded {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AuthClients {
    No,
    Yes,
    Optional,
}

impl AuthClients {
    pub const NAMES: [(&str, Self); 3] =
        [("no", Self::No), ("yes", Self::Yes), ("optional", Self::Optional)];
}

impl Default for Tls {
    fn default() -> Self {
        Self {
            port: 0,
            cert_file: None,
            key_file: None,
            ca_cert_file: None,
            ca_cert_dir: None,
            auth_clients: AuthClients::Yes,
            protocols: String::new(),
            ciphers: String::new(),
            ciphersuites: String::new(),
            prefer_server_ciphers: false,
            session_caching: true,
            session_cache_size: 20_480,
            session_cache_timeout_seconds: 300,
            handshake_timeout_seconds: 10,
            loaded: None,
        }
    }
}
