//! `redis://user:password@host:port`, as `redis-cli -u` takes it.

use hyper::Uri;
use percent_encoding::percent_decode_str;

/// It does not repeat the text, which may hold a password.
const EXPECTED: &str =
    "--preflight takes redis://[user:password@]host[:port], or rediss:// for TLS";

#[derive(Debug, PartialEq)]
pub struct Url {
    pub host: String,
    pub port: u16,
    pub uses_tls: bool,
    pub user: Vec<u8>,
    pub password: Vec<u8>,
}

impl Url {
    pub fn parse(text: &str) -> Result<Self, &'static str> {
        let (scheme, rest) = text.trim().split_once("://").ok_or(EXPECTED)?;
        let uses_tls = match &*scheme.to_ascii_lowercase() {
            "redis" | "valkey" => false,
            "rediss" | "valkeys" => true,
            _ => return Err(EXPECTED),
        };
        // People paste passwords with a `/`, `#` or `@` in them, and do not escape those.
        let (login, place) = rest.rsplit_once('@').unwrap_or(("", rest));
        let (user, password) = login.split_once(':').unwrap_or(("", login));
        let [user, password] = [user, password].map(|it| percent_decode_str(it).collect());
        let place: Uri = format!("redis://{place}").parse().or(Err(EXPECTED))?;
        let (authority, host) = place.authority().zip(place.host()).ok_or(EXPECTED)?;
        let port = if authority == host { 6379 } else { authority.port_u16().ok_or(EXPECTED)? };
        Ok(Self { host: host.trim_matches(['[', ']']).into(), port, uses_tls, user, password })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_form_is_read() {
        for (text, expected) in [
            ("redis://cache", "cache 6379 false  "),
            ("rediss://me:a%20b@[::1]:7000/2", "::1 7000 true me a b"),
            ("redis://:a/b#c@d:e@cache:1", "cache 1 false  a/b#c@d:e"),
            ("valkey://secret@cache", "cache 6379 false  secret"),
        ] {
            let Url { host, port, uses_tls, user, password } = Url::parse(text).unwrap();
            let [user, password] = [user, password].map(|it| String::from_utf8(it).unwrap());
            assert_eq!(format!("{host} {port} {uses_tls} {user} {password}"), expected);
        }
        for text in
            ["cache:6379", "http://cache", "redis://me:secret", "redis://a:99999", "redis://"]
        {
            assert_eq!(Url::parse(text), Err(EXPECTED), "{text}");
        }
    }
}
