//! `EBBCACHE_*` variables: `EBBCACHE_MAXMEMORY_POLICY` is `maxmemory-policy`.

use super::complaints::nearest_name;
use super::file::Loader;
use super::{table, unsupported};

const PREFIX: &str = "EBBCACHE_";

pub type Variables = Vec<(String, Vec<u8>)>;

pub fn apply(loader: &mut Loader, variables: Variables) {
    for (variable, value) in variables {
        let Some(suffix) = variable.strip_prefix(PREFIX) else { continue };
        if is_service_link(&variable, &value) {
            continue;
        }
        let name = suffix.to_ascii_lowercase().replace('_', "-");
        let place = variable.escape_debug().to_string();
        let Some((_, setting)) = table::find(name.as_bytes()) else {
            match objection(&name) {
                Some(cause) => loader.problems.add(&place, cause),
                None => loader.settings.stray_variables.push(place),
            }
            continue;
        };
        // Variables have no order, so neither of two can be the last.
        let mut earlier = loader.settings.from_environment.iter();
        if let Some(other) = earlier.find(|other| subject(other) == subject(setting.name)) {
            loader.problems.add(&place, format!("another variable sets {other}; keep one of them"));
            continue;
        }
        loader.apply_variable(&variable, &name, value);
        loader.settings.from_environment.insert(setting.name);
    }
}

fn subject(name: &str) -> &str {
    if name == "requirepass-file" { "requirepass" } else { name }
}

/// Kubernetes gives each pod variables that describe the Services of its namespace, and those of
/// a Service called `ebbcache` or `ebbcache-metrics` have this program's prefix.
fn is_service_link(variable: &str, value: &[u8]) -> bool {
    let is_url =
        ["tcp://", "udp://", "sctp://"].iter().any(|url| value.starts_with(url.as_bytes()));
    let is_numbered = |rest: &str| rest.starts_with(|next: char| next.is_ascii_digit());
    (variable.ends_with("_PORT") && is_url)
        || variable.split("_PORT_").skip(1).any(is_numbered)
        || variable.ends_with("_SERVICE_HOST")
        || variable.contains("_SERVICE_PORT")
}

/// Why a name that is no setting stops start-up. One that resembles none, such as `EBBCACHE_URL`,
/// is probably meant for an application that shares the environment.
fn objection(name: &str) -> Option<String> {
    if let Some(reason) = unsupported::reason(name.as_bytes()) {
        return Some(format!("not supported: {reason}"));
    }
    let nearest = match name {
        "rename-command" => return Some("give this in the config file or as an option".into()),
        _ if name.contains("password") => "requirepass",
        // A word this short is a letter or two from many settings.
        _ if name.len() <= 3 => return None,
        _ => nearest_name(name).filter(|&nearest| table::find(nearest.as_bytes()).is_some())?,
    };
    let suffix = nearest.to_ascii_uppercase().replace('-', "_");
    Some(format!("unknown setting; did you mean {PREFIX}{suffix}?"))
}
