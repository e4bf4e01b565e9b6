//! Keeps passwords out of `MONITOR` and the slow log.
//!
//! It goes by the words alone, so a password is hidden in a mistyped request too.

use ebbcache_engine::dispatch::{Keyword, Registry};

/// Settings of Redis's that are refused here still hold a secret when someone tries them.
fn names_secret(word: &[u8]) -> bool {
    let name = Keyword::new(word);
    name.ends_with(b"pass") || name.ends_with(b"auth")
}

/// The words of a request, with each secret replaced.
pub fn redacted<'a>(
    registry: &Registry,
    request: &'a [&'a [u8]],
) -> impl Iterator<Item = &'a [u8]> + use<'a> {
    let command = Keyword::new(registry.original_name(request[0]));
    let is_secret = move |at: usize| match &*command {
        b"auth" => at > 0,
        b"acl" if at > 1 => match &*Keyword::new(request[1]) {
            b"setuser" | b"getuser" | b"deluser" => true,
            // The request that is tried may be an `AUTH`.
            b"dryrun" => at > 3,
            _ => false,
        },
        b"hello" => {
            request[at.saturating_sub(2)..at].iter().any(|word| word.eq_ignore_ascii_case(b"auth"))
        }
        b"migrate" => {
            let follows =
                |back, option: &[u8]| at >= back && request[at - back].eq_ignore_ascii_case(option);
            follows(1, b"auth") || follows(1, b"auth2") || follows(2, b"auth2")
        }
        b"config" => {
            at > 2 && request[1].eq_ignore_ascii_case(b"set") && names_secret(request[at - 1])
        }
        _ => false,
    };
    request
        .iter()
        .enumerate()
        .map(move |(at, &word)| if is_secret(at) { b"(redacted)" } else { word })
}
