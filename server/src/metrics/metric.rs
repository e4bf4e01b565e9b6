//! How a metric is declared.

use ebbcache_engine::stats::Distribution;

use crate::figures::{Reading, Sample};

/// Each series of a metric: the values of its labels, and its own.
pub type Rows<T> = Vec<(Vec<String>, T)>;

#[derive(Clone, Copy)]
pub struct Metric {
    pub name: &'static str,
    pub labels: &'static [&'static str],
    pub help: &'static str,
    pub source: Source,
}

#[derive(Clone, Copy)]
pub enum Source {
    Figure(Reading),
    Counters(fn(&Sample) -> Rows<u64>),
    Gauges(fn(&Sample) -> Rows<f64>),
    /// Counters of time.
    Seconds(fn(&Sample) -> Rows<f64>),
    Histograms(Buckets, fn(&Sample) -> Rows<Distribution>),
}

/// The bounds are powers of two, where the engine's finer buckets end too, so counts are exact.
#[derive(Clone, Copy)]
pub struct Buckets {
    pub exponents: &'static [u32],
    pub units_per_second: f64,
}

impl Metric {
    /// Its type, as Prometheus names it.
    pub fn kind(&self) -> &'static str {
        match self.source {
            Source::Figure(Reading::Counter(_) | Reading::Seconds(_)) => "counter",
            Source::Counters(_) | Source::Seconds(_) => "counter",
            Source::Figure(Reading::Gauge(_) | Reading::Ratio(_)) | Source::Gauges(_) => "gauge",
            Source::Histograms(..) => "histogram",
            Source::Figure(Reading::Text(_)) => panic!("{} is not a number", self.name),
        }
    }
}
