//! Watching a server from outside: how long something takes, and how long others wait meanwhile.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};
use std::{panic, thread};

use ebbcache_tests::{Client, Server};

use crate::failure::Result;
use crate::load;
use crate::report::Figure;

/// No server is given longer than this to finish in the background.
const PATIENCE: Duration = Duration::from_secs(3);

/// The seconds from `start` until `done` holds, or "more than" [`PATIENCE`].
pub fn seconds_until(start: Instant, mut done: impl FnMut() -> bool) -> Figure {
    loop {
        thread::sleep(Duration::from_millis(5));
        if done() {
            return start.elapsed().as_secs_f64().into();
        } else if start.elapsed() > PATIENCE {
            return Figure::above(PATIENCE.as_secs_f64());
        }
    }
}

/// Waits, for at most [`PATIENCE`], until the server has no more work in the background.
pub fn settle(server: &Server) {
    // Longer than the pause between two runs of a server's periodic work.
    const WINDOW: Duration = Duration::from_millis(120);
    seconds_until(Instant::now(), || {
        let before = server.cpu_time();
        thread::sleep(WINDOW);
        server.cpu_time() - before < WINDOW / 8
    });
}

/// A bystander's round trips.
pub struct Waits(load::Waits);

impl Waits {
    pub fn longest_ms(&self) -> Figure {
        self.percentile_ms(100)
    }

    pub fn percentile_ms(&self, percent: u8) -> Figure {
        (self.0.percentile(percent.into()).as_secs_f64() * 1e3).into()
    }
}

/// Runs `work` while another client sends a `GET` a millisecond after each reply.
pub fn with_bystander<T>(server: &Server, work: impl FnOnce() -> Result<T>) -> Result<(T, Waits)> {
    // The key varies, so that every shard is visited.
    let get =
        |client: &mut Client, turn| client.check(["GET", &format!("absent:{turn}")], "$-1\r\n");
    with_timed(server, get, work)
}

/// As `with_bystander`, for any request. It is told how many came before.
pub fn with_timed<T>(
    server: &Server,
    request: impl Fn(&mut Client, usize) + Send + 'static,
    work: impl FnOnce() -> Result<T>,
) -> Result<(T, Waits)> {
    let mut client = server.client();
    client.check("PING", "+PONG\r\n");
    let (running, stopped) = mpsc::channel::<()>();
    let bystander = thread::spawn(move || {
        let mut timed = |turn| {
            let start = Instant::now();
            request(&mut client, turn);
            start.elapsed()
        };
        let mut waits = vec![timed(0)];
        while stopped.recv_timeout(Duration::from_millis(1)) == Err(RecvTimeoutError::Timeout) {
            waits.push(timed(waits.len()));
        }
        Waits(load::Waits::new(waits))
    });
    let outcome = work();
    drop(running);
    let waits = bystander.join().unwrap_or_else(|payload| panic::resume_unwind(payload));
    Ok((outcome?, waits))
}
