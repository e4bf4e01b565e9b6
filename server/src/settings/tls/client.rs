//! How a replica speaks TLS to its primary.

use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::verify_server_cert_signed_by_trust_anchor;
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};

use super::algorithms;
use super::load::{private_key, some_certificates};
use crate::settings::Settings;

impl Settings {
    /// Reads the files anew, so each link has the latest certificates.
    pub fn tls_for_primary(&self) -> Result<Arc<ClientConfig>, String> {
        let (tls, roots, provider) = (&self.tls, self.tls_roots()?, self.tls_provider()?);
        if roots.is_empty() {
            return Err(
                "a TLS link to another server needs tls-ca-cert-file or tls-ca-cert-dir".into()
            );
        }
        let verifier = AnyName { roots, algorithms: provider.signature_verification_algorithms };
        let builder = ClientConfig::builder_with_provider(provider)
            .with_protocol_versions(&algorithms::versions(&tls.protocols)?)
            .map_err(|error| error.to_string())?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(verifier));
        let [certificate, key] = match (&tls.client_cert_file, &tls.cert_file) {
            (None, None) => return Ok(builder.with_no_client_auth().into()),
            (None, _) => [("tls-cert-file", &tls.cert_file), ("tls-key-file", &tls.key_file)],
            _ => [
                ("tls-client-cert-file", &tls.client_cert_file),
                ("tls-client-key-file", &tls.client_key_file),
            ],
        };
        let chain = self.read_from(certificate.0, certificate.1, some_certificates)?;
        let config =
            builder.with_client_auth_cert(chain, self.read_from(key.0, key.1, private_key)?);
        config.map(Arc::new).map_err(|error| format!("{} cannot be used: {error}", certificate.0))
    }
}

/// Trusts any certificate from the configured authorities, as Redis does. Sentinel and `FAILOVER`
/// name a primary by its address, which certificates seldom have.
#[derive(Debug)]
struct AnyName {
    roots: RootCertStore,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for AnyName {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer,
        intermediates: &[CertificateDer],
        _name: &ServerName,
        _ocsp_response: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let (parsed, all) = (ParsedCertificate::try_from(certificate)?, self.algorithms.all);
        verify_server_cert_signed_by_trust_anchor(&parsed, &self.roots, intermediates, now, all)?;
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
