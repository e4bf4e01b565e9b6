//! A connection to another node, with the cluster's login and TLS.

use std::io::{self, ErrorKind};

use ebbcache_protocol::Frame;

use super::node::Node;
use super::survey::Reach;
use crate::outgoing::Outgoing;
use crate::settings::Settings;

/// For any reply but one with keys.
pub const REPLY_BYTES_MAX: usize = 4 << 20;
const CAUSE_CHARS_MAX: usize = 200;

/// Whether the list has TLS ports.
pub fn uses_tls(settings: &Settings) -> bool {
    settings.port == 0
        || settings.cluster.own.as_ref().is_some_and(|it| it.port == settings.tls.port)
}

impl From<io::Error> for Reach {
    fn from(error: io::Error) -> Self {
        let cause = error.to_string();
        match error.kind() {
            ErrorKind::InvalidData => Self::Barred(cause),
            ErrorKind::TimedOut
            | ErrorKind::HostUnreachable
            | ErrorKind::NetworkUnreachable
            | ErrorKind::NetworkDown
            | ErrorKind::PermissionDenied => Self::Silent(cause),
            ErrorKind::UnexpectedEof
            | ErrorKind::ConnectionReset
            | ErrorKind::ConnectionAborted
            | ErrorKind::BrokenPipe => Self::Broken(cause),
            _ => Self::Closed(cause),
        }
    }
}

/// What an answer other than the expected one says about the node, fit for a log and a reply.
pub fn refusal(answer: &Frame) -> Reach {
    let Frame::Error(error) = answer else {
        return Reach::Barred("its answer is malformed".into());
    };
    // The error for an unknown command goes on to quote its arguments.
    let shown = error.split(", with args").next().unwrap_or_default().chars();
    let shown = shown.filter(|it| !it.is_control()).take(CAUSE_CHARS_MAX);
    let cause = format!("it answers {}", shown.collect::<String>());
    if error.contains("cluster support disabled") {
        Reach::Closed(cause)
    } else {
        Reach::Barred(cause)
    }
}

pub async fn dial(settings: &Settings, node: &Node) -> Result<Outgoing, Reach> {
    let tls = uses_tls(settings).then(|| settings.tls_for_primary()).transpose();
    let config = tls.clone().unwrap_or_default();
    // A node that does not listen is down, whatever is wrong here.
    let mut connection = Outgoing::connect(&node.host, node.port, config).await?;
    tls.map_err(Reach::Barred)?;
    let own = &settings.replication;
    let (user, password) = match own.primary_password.is_empty() {
        true => (&b""[..], &settings.requirepass),
        false => (&own.primary_user[..], &own.primary_password),
    };
    if !password.is_empty() {
        // With a user's name, a node that has no password yet takes any.
        let user = if user.is_empty() { b"default" } else { user };
        let answer = connection.call(&[b"AUTH", user, password], REPLY_BYTES_MAX).await?;
        if let Frame::Error(_) = answer {
            return Err(refusal(&answer));
        }
    }
    Ok(connection)
}
