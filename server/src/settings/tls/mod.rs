//! The `tls-*` settings, and what rustls makes of them.

mod algorithms;
mod client;
mod load;
mod sessions;
mod validity;

use std::path::PathBuf;
use std::sync::Arc;

use ebbcache_engine::setting::{INT, OneOf, OptionalPath, YesNo, at_start, decimal, live};
use ebbcache_engine::settings;
use rustls::ServerConfig;

use algorithms::Algorithms;
pub use validity::Validity;

settings! {
    #[derive(Clone, Debug, PartialEq)]
    pub struct Tls {
        /// The TCP port for clients that speak TLS; 0 for off.
        pub port: u16 = 0 => at_start("tls-port", decimal(0..=65535));
        /// The server's certificate and then its intermediates, in PEM.
        pub cert_file: Option<PathBuf> = None => live("tls-cert-file", OptionalPath);
        /// The server's private key, in PEM.
        pub key_file: Option<PathBuf> = None => live("tls-key-file", OptionalPath);
        /// The certificate that a replica shows its primary; empty for `tls-cert-file`.
        pub client_cert_file: Option<PathBuf> = None => live("tls-client-cert-file", OptionalPath);
        /// The private key of that certificate.
        pub client_key_file: Option<PathBuf> = None => live("tls-client-key-file", OptionalPath);
        /// The authorities that the certificates of clients and of a primary may come from, in PEM.
        pub ca_cert_file: Option<PathBuf> = None => live("tls-ca-cert-file", OptionalPath);
        /// A folder of more such files.
        pub ca_cert_dir: Option<PathBuf> = None => live("tls-ca-cert-dir", OptionalPath);
        /// Whether a client must show a certificate.
        pub auth_clients: AuthClients = AuthClients::Yes
            => live("tls-auth-clients", OneOf(&AuthClients::NAMES));
        /// The versions of TLS that are allowed; empty for both.
        pub protocols: String = String::new()
            => live("tls-protocols", Algorithms::Versions);
        /// The cipher suites of TLS 1.2; empty for all.
        pub ciphers: String = String::new() => live("tls-ciphers", Algorithms::Tls12Suites);
        /// The cipher suites of TLS 1.3; empty for all.
        pub ciphersuites: String = String::new()
            => live("tls-ciphersuites", Algorithms::Tls13Suites);
        /// Chooses a suite by the server's order instead of the client's.
        pub prefer_server_ciphers: bool = false => live("tls-prefer-server-ciphers", YesNo);
        /// Lets clients resume sessions.
        pub session_caching: bool = true => live("tls-session-caching", YesNo);
        /// Sessions that are kept.
        pub session_cache_size: usize = 20_480
            => live("tls-session-cache-size", decimal(1..=1_000_000));
        /// Seconds for which a session is kept.
        pub session_cache_timeout_seconds: u32 = 300
            => live("tls-session-cache-timeout", decimal(0..=INT));
        /// Seconds in which a client must finish its handshake.
        pub handshake_timeout_seconds: u32 = 10 => live("tls-handshake-timeout", decimal(1..=3600));
        /// Seconds between looks for renewed certificates and keys; 0 for never.
        pub reload_interval_seconds: u32 = 5 => live("tls-auto-reload-interval", decimal(0..=INT));
        /// The above with the contents of their files. There is one whenever `port` is not 0.
        pub loaded: Option<Loaded> = None;
    }
}

#[derive(Clone, Debug)]
pub struct Loaded {
    pub config: Arc<ServerConfig>,
    /// Of the files, just before they were read.
    pub fingerprint: u64,
    /// Of the certificate that expires first, among those that this server shows.
    pub validity: Option<Validity>,
}

impl PartialEq for Loaded {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.config, &other.config)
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
