//! `/metrics`: the text of one scrape by Prometheus.
//!
//! The workers have counted and bucketed everything already, so each value goes straight to the
//! exporter's line writers, and no series outlives what it describes.

use std::fmt::Display;

use ebbcache_engine::stats::Distribution;
use metrics::{Key, Label};
use metrics_exporter_prometheus::LabelSet;
use metrics_exporter_prometheus::formatting::{
    write_help_line, write_metric_line, write_type_line,
};

use super::metric::{Buckets, Metric, Rows, Source};
use super::series::{self, PREFIX};
use crate::figures::{Reading, Sample};

pub fn render(sample: &Sample) -> String {
    let mut text = String::new();
    for metric in series::all() {
        Family { name: [PREFIX, metric.name].concat(), metric, text: &mut text }.write(sample);
    }
    text
}

fn unlabelled<T>(value: T) -> Rows<T> {
    vec![(Vec::new(), value)]
}

/// The lines of one metric.
struct Family<'a> {
    name: String,
    metric: Metric,
    text: &'a mut String,
}

impl Family<'_> {
    fn write(&mut self, sample: &Sample) {
        match self.metric.source {
            Source::Figure(reading) => match reading {
                Reading::Counter(read) => self.numbers(unlabelled(read(sample))),
                Reading::Gauge(read) => self.numbers(unlabelled(read(sample))),
                Reading::Ratio(read) | Reading::Seconds(read) => {
                    self.numbers(unlabelled(read(sample)));
                }
                Reading::Text(_) => {}
            },
            Source::Counters(read) => self.numbers(read(sample)),
            Source::Gauges(read) | Source::Seconds(read) => self.numbers(read(sample)),
            Source::Histograms(buckets, read) => self.histograms(buckets, read(sample)),
        }
    }

    fn numbers(&mut self, rows: Rows<impl Display>) {
        for (labels, value) in self.begin(rows) {
            self.line(&labels, None, None, value);
        }
    }

    fn histograms(&mut self, buckets: Buckets, rows: Rows<Distribution>) {
        let in_seconds = |units: u64| units as f64 / buckets.units_per_second;
        for (labels, values) in self.begin(rows) {
            for bound in buckets.exponents.iter().map(|exponent| 1 << exponent) {
                let le = in_seconds(bound).to_string();
                self.line(&labels, Some("bucket"), Some(&le), values.count_below(bound));
            }
            self.line(&labels, Some("bucket"), Some("+Inf"), values.count());
            self.line(&labels, Some("sum"), None, in_seconds(values.sum));
            self.line(&labels, Some("count"), None, values.count());
        }
    }

    /// Writes the heading if there are any rows, and gives each with its labels escaped.
    fn begin<T>(&mut self, rows: Rows<T>) -> Vec<(LabelSet, T)> {
        if !rows.is_empty() {
            write_help_line(self.text, &self.name, None, None, self.metric.help);
            write_type_line(self.text, &self.name, None, None, self.metric.kind());
        }
        let labelled = |(values, value): (Vec<String>, T)| {
            let labels = self.metric.labels.iter().zip(values);
            let labels: Vec<_> = labels.map(|(&name, value)| Label::new(name, value)).collect();
            let key = Key::from_parts(self.metric.name, labels);
            (LabelSet::from_key_and_global(&key, &Default::default()), value)
        };
        rows.into_iter().map(labelled).collect()
    }

    fn line(
        &mut self,
        labels: &LabelSet,
        suffix: Option<&'static str>,
        le: Option<&str>,
        value: impl Display,
    ) {
        let le = le.map(|bound| ("le", bound));
        write_metric_line(self.text, &self.name, suffix, labels, le, value, None);
    }
}
