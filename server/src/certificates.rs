//! Takes renewed TLS certificates into use, and tells when the present ones expire.
//!
//! The files are polled, and compared by their contents. That sees a renewal however it is made: in
//! place, by a rename, or by turning a link to another folder, as Kubernetes and Certbot do.

use std::time::{Duration, Instant};

use rustls::pki_types::UnixTime;

use crate::conditions::{Condition, Finding};
use crate::figures::Sample;
use crate::metrics::metric::{Metric, Rows, Source};
use crate::server::Server;
use crate::settings::{Settings, Validity};

/// A renewal is overdue in the last tenth of a certificate's life, but no sooner than this before
/// its end. `deploy/alerts.yml` has the same rule.
const NOTICE_SECONDS_MAX: u64 = 14 * 86_400;

pub async fn keep_current(server: &'static Server) {
    let (mut looked, mut refused) = (Instant::now(), None);
    while server.settings().tls.loaded.is_some() {
        tokio::time::sleep(Duration::from_secs(1)).await;
        let interval = server.settings().tls.reload_interval_seconds;
        if interval > 0 && looked.elapsed().as_secs() >= interval.into() {
            looked = Instant::now();
            let look = tokio::task::spawn_blocking(move || renew(server, refused));
            refused = look.await.unwrap_or_default();
        }
    }
}

/// Gives the fingerprint of the files if they cannot be used, so that each fault is logged once.
fn renew(server: &Server, refused: Option<u64>) -> Option<u64> {
    let seen = server.settings();
    let fingerprint = seen.tls_fingerprint();
    if fingerprint == seen.tls.loaded.as_ref()?.fingerprint {
        return None;
    }
    // Read before the settings are locked, since a slow disk would hold up every new client.
    let mut renewed = Settings::clone(&seen);
    if let Err(cause) = renewed.load_tls() {
        if refused != Some(fingerprint) {
            tracing::warn!("The TLS files have changed, but the old ones stay in use: {cause}");
        }
        return Some(fingerprint);
    }
    let change = |present: &Settings| {
        let mut settings = present.clone();
        settings.tls = renewed.tls;
        // A `CONFIG SET` that came in between has read the files itself.
        if present.tls == seen.tls { Ok(settings.into()) } else { Err(()) }
    };
    if server.change_settings(change).is_ok() {
        tracing::info!("The TLS files have changed, and new connections use them");
    }
    None
}

fn validity(settings: &Settings) -> Option<Validity> {
    settings.tls.loaded.as_ref()?.validity
}

pub const EXPIRING: Condition = Condition::new(expiring, "The TLS certificate has been renewed");

fn expiring(server: &Server) -> Option<Finding> {
    let validity = validity(&server.settings())?;
    let remedy = "put a new one in its file";
    let Some(left) = validity.until.checked_sub(UnixTime::now().as_secs()) else {
        let state = "Clients refuse to connect because the TLS certificate has expired";
        return Some(Finding::problem(format!("{state}: {remedy}.")));
    };
    (left < NOTICE_SECONDS_MAX.min(validity.seconds() / 10)).then(|| {
        let hours = left.div_ceil(3600);
        Finding::warning(format!("The TLS certificate expires within {hours} h: {remedy}."))
    })
}

fn gauge(sample: &Sample, read: fn(Validity) -> u64) -> Rows<f64> {
    validity(&sample.settings).map(|it| (Vec::new(), read(it) as f64)).into_iter().collect()
}

pub const METRICS: &[Metric] = &[
    Metric {
        name: "tls_certificate_expiry_timestamp_seconds",
        labels: &[],
        help: "When the first of the server's own certificates expires. Without TLS there is no series.",
        source: Source::Gauges(|s| gauge(s, |it| it.until)),
    },
    Metric {
        name: "tls_certificate_lifetime_seconds",
        labels: &[],
        help: "The whole period for which that certificate is valid.",
        source: Source::Gauges(|s| gauge(s, Validity::seconds)),
    },
];
