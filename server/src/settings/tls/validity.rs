//! The period in which a certificate is valid.

use std::time::Duration;

use rustls::client::verify_server_cert_signed_by_trust_anchor as verify;
use rustls::pki_types::{CertificateDer, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, Error, RootCertStore};

/// In seconds since 1970.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Validity {
    pub from: u64,
    pub until: u64,
}

impl Validity {
    /// rustls tells the dates only in its refusal of a time that lies outside them.
    pub(super) fn of(certificate: &CertificateDer) -> Option<Self> {
        let parsed = ParsedCertificate::try_from(certificate).ok()?;
        let date_missed_at = |time: Duration| {
            let time = UnixTime::since_unix_epoch(time);
            match verify(&parsed, &RootCertStore::empty(), &[], time, &[]) {
                Err(Error::InvalidCertificate(
                    CertificateError::NotValidYetContext { not_before: date, .. }
                    | CertificateError::ExpiredContext { not_after: date, .. },
                )) => Some(date.as_secs()),
                _ => None,
            }
        };
        let until = date_missed_at(Duration::MAX)?;
        Some(Self { from: date_missed_at(Duration::ZERO).unwrap_or(0), until })
    }

    pub fn seconds(self) -> u64 {
        self.until - self.from
    }
}
