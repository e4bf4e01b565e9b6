//! Reads the certificates and the key, and builds the configuration that handshakes use.

use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use rustls::crypto::{CryptoProvider, ring};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::danger::ClientCertVerifier;
use rustls::server::{NoServerSessionStorage, WebPkiClientVerifier};
use rustls::{RootCertStore, ServerConfig};

use super::sessions::Sessions;
use super::{AuthClients, Loaded, Validity, algorithms};
use crate::settings::{Settings, text};

type Certificates = Vec<CertificateDer<'static>>;

impl Settings {
    /// Reads the files anew. Sessions are forgotten, since who is trusted may have changed.
    pub(crate) fn load_tls(&mut self) -> Result<(), String> {
        let tls = &self.tls;
        if tls.port == 0 {
            return Ok(());
        }
        let fingerprint = self.tls_fingerprint();
        let chain = self.read_from("tls-cert-file", &tls.cert_file, some_certificates)?;
        // A link to another server reads this file itself, and reports what is wrong with it.
        let as_client = self.read_from("", &tls.client_cert_file, certificates).unwrap_or_default();
        let validities = chain.iter().chain(&as_client).filter_map(Validity::of);
        let validity = validities.min_by_key(|it| it.until);
        let config = Arc::new(self.tls_config(chain)?);
        self.tls.loaded = Some(Loaded { config, fingerprint, validity });
        Ok(())
    }

    /// Changes whenever the contents of a file that `load_tls` reads do.
    pub(crate) fn tls_fingerprint(&self) -> u64 {
        let (tls, mut hasher) = (&self.tls, DefaultHasher::new());
        for path in [&tls.cert_file, &tls.key_file, &tls.client_cert_file, &tls.ca_cert_file] {
            self.read_from("", path, read).hash(&mut hasher);
        }
        self.read_from("", &tls.ca_cert_dir, certificates_in).hash(&mut hasher);
        hasher.finish()
    }

    fn tls_config(&self, chain: Certificates) -> Result<ServerConfig, String> {
        let tls = &self.tls;
        let key = self.read_from("tls-key-file", &tls.key_file, private_key)?;
        let provider = self.tls_provider()?;
        let mut config = ServerConfig::builder_with_provider(Arc::clone(&provider))
            .with_protocol_versions(&algorithms::versions(&tls.protocols)?)
            .map_err(|error| error.to_string())?
            .with_client_cert_verifier(self.client_verifier(provider)?)
            .with_single_cert(chain, key)
            .map_err(explain_unusable)?;
        config.ignore_client_order = tls.prefer_server_ciphers;
        config.session_storage = if tls.session_caching {
            let lifetime = Duration::from_secs(tls.session_cache_timeout_seconds.into());
            Arc::new(Sessions::new(tls.session_cache_size, lifetime))
        } else {
            Arc::new(NoServerSessionStorage {})
        };
        Ok(config)
    }

    pub(super) fn tls_provider(&self) -> Result<Arc<CryptoProvider>, String> {
        let tls = &self.tls;
        let mut cipher_suites = algorithms::tls13_suites(&tls.ciphersuites)?;
        cipher_suites.extend(algorithms::tls12_suites(&tls.ciphers)?);
        #[expect(deprecated, reason = "it has no post-quantum key exchange, but builds anywhere")]
        let provider = Arc::new(CryptoProvider { cipher_suites, ..ring::default_provider() });
        Ok(provider)
    }

    pub(super) fn tls_roots(&self) -> Result<RootCertStore, String> {
        let (tls, mut roots) = (&self.tls, RootCertStore::empty());
        if tls.ca_cert_file.is_some() {
            let found = self.read_from("tls-ca-cert-file", &tls.ca_cert_file, some_certificates)?;
            roots.add_parsable_certificates(found);
        }
        if tls.ca_cert_dir.is_some() {
            let found = self.read_from("tls-ca-cert-dir", &tls.ca_cert_dir, certificates_in)?;
            roots.add_parsable_certificates(found);
        }
        Ok(roots)
    }

    fn client_verifier(
        &self,
        provider: Arc<CryptoProvider>,
    ) -> Result<Arc<dyn ClientCertVerifier>, String> {
        let (tls, roots) = (&self.tls, self.tls_roots()?);
        // With no hint, a client offers its certificate whoever issued it, as it does to Redis.
        let builder = WebPkiClientVerifier::builder_with_provider(roots.into(), provider)
            .clear_root_hint_subjects();
        let verifier = match tls.auth_clients {
            AuthClients::No => return Ok(WebPkiClientVerifier::no_client_auth()),
            AuthClients::Yes => builder.build(),
            AuthClients::Optional => builder.allow_unauthenticated().build(),
        };
        verifier.map_err(|_| {
            "tls-auth-clients needs a CA certificate: give tls-ca-cert-file or tls-ca-cert-dir, \
             or set tls-auth-clients no"
                .into()
        })
    }

    pub(super) fn read_from<T>(
        &self,
        name: &str,
        path: &Option<PathBuf>,
        read: fn(&Path) -> Result<T, String>,
    ) -> Result<T, String> {
        let path = path.as_ref().ok_or_else(|| format!("{name} is not set"))?;
        read(&self.process.resolve(path)).map_err(|cause| format!("{name} {path:?}: {cause}"))
    }
}

fn explain_unusable(error: rustls::Error) -> String {
    match error {
        rustls::Error::InconsistentKeys(_) => "tls-key-file is not the key of tls-cert-file".into(),
        rustls::Error::InvalidCertificate(cause) => {
            format!("tls-cert-file is not a usable X.509 version 3 certificate: {cause}")
        }
        _ => "tls-key-file is not an RSA (2048 to 4096 bits), P-256, P-384 or Ed25519 key".into(),
    }
}

fn read(path: &Path) -> Result<Vec<u8>, String> {
    // Opening a pipe could hold up a worker for ever.
    if path.metadata().is_ok_and(|found| !found.is_file()) {
        return Err("not a regular file".into());
    }
    text::read_file(path).map_err(|error| error.to_string())
}

// The PEM parser's own errors quote the file, which may be a secret.

fn certificates(path: &Path) -> Result<Certificates, String> {
    let found: Result<_, _> = CertificateDer::pem_slice_iter(&read(path)?).collect();
    found.map_err(|_| "damaged PEM".into())
}

pub(super) fn some_certificates(path: &Path) -> Result<Certificates, String> {
    let found = certificates(path)?;
    if found.is_empty() { Err("no PEM certificate in it".into()) } else { Ok(found) }
}

fn certificates_in(folder: &Path) -> Result<Certificates, String> {
    let mut found = Vec::new();
    for entry in fs::read_dir(folder).map_err(|error| error.to_string())? {
        let path = entry.map_err(|error| error.to_string())?.path();
        if path.is_file() {
            found.extend(certificates(&path).map_err(|cause| format!("{path:?}: {cause}"))?);
        }
    }
    Ok(found)
}

pub(super) fn private_key(path: &Path) -> Result<PrivateKeyDer<'static>, String> {
    PrivateKeyDer::from_pem_slice(&read(path)?).map_err(|_| "no unencrypted PEM key in it".into())
}
