//! Adds to the timeline once a second. All of this runs on the main thread, so moments are in order.

use std::time::Duration;

use parking_lot::Mutex;

use super::moment::Moment;
use super::timeline::{Step, Timeline};
use crate::server::Server;

const STEP: Duration = Duration::from_secs(1);

pub struct Recorder(Mutex<Timeline>);

impl Recorder {
    pub fn new(server: &Server) -> Self {
        Self(Mutex::new(Timeline::new(Moment::of(server))))
    }

    /// Runs for ever.
    pub async fn keep(&self, server: &Server) {
        let mut lags = server.engine.totals().expiry_lag_ms();
        loop {
            tokio::time::sleep(STEP).await;
            let earlier = std::mem::replace(&mut lags, server.engine.totals().expiry_lag_ms());
            let lag = lags.clone().since(&earlier);
            let expiry_lag_ms =
                (lag.count() > 0).then(|| [50.0, 99.0].map(|it| lag.percentile(it)));
            self.0.lock().push(Step { moment: Moment::of(server), expiry_lag_ms });
        }
    }

    /// The timeline, and the present moment.
    pub fn up_to_now(&self, server: &Server) -> (Timeline, Moment) {
        let (mut timeline, now) = (self.0.lock(), Moment::of(server));
        timeline.catch_up(now);
        (timeline.clone(), now)
    }
}
