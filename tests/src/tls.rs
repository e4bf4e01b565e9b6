//! Certificates made on the spot, and the clients that trust them.

use std::fs;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, ClientConnection, RootCertStore};

/// An authority, and a certificate from it for each side, as PEM files in one folder: `ca.crt`,
/// `server.crt`, `server.key`, `client.crt` and `client.key`.
#[derive(Clone, Debug)]
pub struct Certificates(PathBuf);

impl Certificates {
    /// Replaces any that are there.
    pub fn create_in(folder: &Path) -> Self {
        Self::create_valid(folder, 1975..4096)
    }

    /// They are valid from the start of one year to that of the other.
    pub fn create_valid(folder: &Path, years: Range<i32>) -> Self {
        let save = |name: &str, pem| fs::write(folder.join(name), pem).expect("write a PEM file");
        let new_key = || KeyPair::generate().expect("make a key");
        let dates = [years.start, years.end].map(|year| rcgen::date_time_ymd(year, 1, 1));
        let mut params = CertificateParams::default();
        [params.not_before, params.not_after] = dates;
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.distinguished_name.push(DnType::CommonName, "Test authority");
        let authority = CertifiedIssuer::self_signed(params, new_key()).expect("make an authority");
        save("ca.crt", authority.pem());
        for side in ["server", "client"] {
            let mut params = CertificateParams::new(["127.0.0.1".into()]).expect("a valid name");
            [params.not_before, params.not_after] = dates;
            let key = new_key();
            let certificate = params.signed_by(&key, &authority);
            save(&format!("{side}.crt"), certificate.expect("make a certificate").pem());
            save(&format!("{side}.key"), key.serialize_pem());
        }
        Self(folder.into())
    }

    /// A client that trusts this authority, and shows the client certificate of `identity`.
    pub fn client(&self, identity: Option<&Self>) -> Arc<ClientConfig> {
        let mut roots = RootCertStore::empty();
        roots.add(self.certificate("ca.crt")).expect("trust the authority");
        #[expect(deprecated, reason = "ring is the only provider that is built")]
        let builder = ClientConfig::builder().with_root_certificates(roots);
        let Some(identity) = identity else { return Arc::new(builder.with_no_client_auth()) };
        let key = PrivateKeyDer::from_pem_file(identity.0.join("client.key")).expect("read a key");
        let config = builder.with_client_auth_cert(vec![identity.certificate("client.crt")], key);
        Arc::new(config.expect("the key fits the certificate"))
    }

    fn certificate(&self, name: &str) -> CertificateDer<'static> {
        CertificateDer::from_pem_file(self.0.join(name)).expect("read a certificate")
    }
}

/// The state of a new connection to a server on loopback.
pub fn tls_session(client: &Arc<ClientConfig>) -> ClientConnection {
    let name = std::net::Ipv4Addr::LOCALHOST.into();
    ClientConnection::new(Arc::clone(client), name).expect("a valid configuration")
}
