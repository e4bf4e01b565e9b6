//! Sessions that clients may resume. rustls's cache bounds their number; this adds their age.

use std::sync::Arc;
use std::time::{Duration, Instant};

use rustls::server::{ServerSessionMemoryCache, StoresServerSessions};

#[derive(Debug)]
pub struct Sessions {
    /// Each value ends with its deadline, in milliseconds since `created`.
    cache: Arc<ServerSessionMemoryCache>,
    created: Instant,
    lifetime: Duration,
}

impl Sessions {
    pub fn new(capacity: usize, lifetime: Duration) -> Self {
        let cache = ServerSessionMemoryCache::new(capacity);
        Self { cache, created: Instant::now(), lifetime }
    }

    fn if_fresh(&self, value: &[u8]) -> Option<Vec<u8>> {
        let (session, deadline) = value.split_last_chunk()?;
        let is_fresh = self.created.elapsed().as_millis() < u128::from_le_bytes(*deadline);
        is_fresh.then(|| session.into())
    }
}

impl StoresServerSessions for Sessions {
    fn put(&self, key: Vec<u8>, mut value: Vec<u8>) -> bool {
        value.extend((self.created.elapsed() + self.lifetime).as_millis().to_le_bytes());
        self.cache.put(key, value)
    }

    fn get(&self, key: &[u8]) -> Option<Vec<u8>> {
        self.if_fresh(&self.cache.get(key)?)
    }

    fn take(&self, key: &[u8]) -> Option<Vec<u8>> {
        self.if_fresh(&self.cache.take(key)?)
    }

    fn can_cache(&self) -> bool {
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_session_lasts_until_it_is_old_or_crowded_out() {
        let mut sessions = Sessions::new(1, Duration::from_secs(5));
        sessions.put(b"a".into(), b"first".into());
        sessions.put(b"b".into(), b"second".into());
        assert_eq!((sessions.get(b"a"), sessions.get(b"b")), (None, Some(b"second".into())));
        sessions.created -= Duration::from_secs(6);
        assert_eq!((sessions.get(b"b"), sessions.take(b"b")), (None, None));
    }
}
