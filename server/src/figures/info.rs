//! The text of `INFO`, and the baseline that `CONFIG RESETSTAT` gives it.

use std::fmt::Write;

use ebbcache_engine::keyspace::Census;

use super::table::SECTIONS;
use super::{Figure, Reading, Sample, Section};
use crate::server::Server;

const USUAL_BYTES: usize = 4096;

/// The sections that `wanted` names, or the default ones if it is empty.
pub fn render_info(server: &'static Server, census: &Census, wanted: &[&[u8]]) -> String {
    let asked = |name: &str| wanted.iter().any(|word| word.eq_ignore_ascii_case(name.as_bytes()));
    let (all, default) =
        (asked("all") || asked("everything"), wanted.is_empty() || asked("default"));
    let (sample, mut text) = (Sample::new(server, census), String::with_capacity(USUAL_BYTES));
    for section in SECTIONS.iter().filter(|it| all || (default && it.by_default) || asked(it.title))
    {
        section.add_to(&mut text, &sample);
    }
    text
}

pub fn reset_statistics(server: &'static Server, census: &Census) {
    let (totals, counters) = {
        let sample = Sample::new(server, census);
        let counters = super::all().filter_map(|figure| match figure.reading {
            Reading::Counter(read) => Some((figure.field, read(&sample))),
            _ => None,
        });
        let counters = counters.collect();
        (sample.totals, counters)
    };
    server.missing.reset();
    server.history.restart_from(&totals, counters);
}

impl Section {
    fn add_to(&self, text: &mut String, sample: &Sample) {
        text.extend([if text.is_empty() { "# " } else { "\r\n# " }, self.title, "\r\n"]);
        for figure in self.figures() {
            text.push_str(figure.field);
            text.push(':');
            figure.add_value_to(text, sample);
            text.push_str("\r\n");
        }
        for (field, value) in (self.rows)(sample) {
            text.extend([&field, ":", &value, "\r\n"]);
        }
    }
}

impl Figure {
    fn add_value_to(&self, text: &mut String, sample: &Sample) {
        let mut digits = itoa::Buffer::new();
        match self.reading {
            Reading::Counter(read) => {
                *text += digits.format(sample.baseline.counter(self.field, read(sample)));
            }
            Reading::Gauge(read) => *text += digits.format(read(sample)),
            Reading::Ratio(read) => _ = write!(text, "{:.2}", read(sample)),
            Reading::Seconds(read) => _ = write!(text, "{:.6}", read(sample)),
            Reading::Text(read) => {
                text.extend(
                    read(sample).chars().map(|c| if matches!(c, '\r' | '\n') { ' ' } else { c }),
                );
            }
        }
    }
}
