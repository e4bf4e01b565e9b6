//! Keeps looking at the conditions and the clock, and tells the log.

use std::time::{Duration, Instant};

use super::clock::Clocks;
use super::episode::Episodes;
use super::list::ALL;
use super::throttle::Throttle;
use crate::server::Server;

const PERIOD: Duration = Duration::from_millis(200);

/// Runs for ever.
pub async fn watch(server: &Server) {
    let logged = ALL.iter().filter_map(|it| Some((it.check, it.ending?, Episodes::default())));
    let (mut logged, mut clocks, jumps) = (Vec::from_iter(logged), Clocks::read(), Throttle::new());
    loop {
        tokio::time::sleep(PERIOD).await;
        for (check, ending, episodes) in &mut logged {
            // An end is a warning too, or `loglevel warning` would leave it out.
            if let Some(line) = episodes.follow(check(server), ending, Instant::now()) {
                tracing::warn!("{line}");
            }
        }
        let earlier = std::mem::replace(&mut clocks, Clocks::read());
        if let Some(jump) = clocks.jump_since(earlier) {
            jumps.warn(jump);
        }
    }
}
