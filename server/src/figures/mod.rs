//! The server's figures, each declared once for `INFO`, `CONFIG RESETSTAT` and the metrics.
//!
//! To add one, put a line in its section in `table`. A counter reads its total since the start:
//! `INFO` subtracts what it was at the last `CONFIG RESETSTAT`, and the metrics do not.

mod history;
mod info;
mod rows;
mod sample;
mod table;

pub use history::{Baseline, History, Traffic};
pub use info::{render_info, reset_statistics};
pub use rows::human_bytes;
pub use sample::Sample;

/// A section of `INFO`.
pub struct Section {
    pub title: &'static str,
    pub figures: [&'static [Figure]; 2],
    /// Fields whose names vary, such as one for each database.
    pub rows: fn(&Sample) -> Vec<(String, String)>,
    /// Whether a plain `INFO` has it.
    pub by_default: bool,
}

pub struct Figure {
    /// Its name in `INFO`.
    pub field: &'static str,
    pub reading: Reading,
    /// Its metric's name after the prefix, and the help text.
    pub metric: Option<(&'static str, &'static str)>,
}

#[derive(Clone, Copy)]
pub enum Reading {
    Counter(fn(&Sample) -> u64),
    Gauge(fn(&Sample) -> usize),
    /// Shown with two decimals.
    Ratio(fn(&Sample) -> f64),
    /// Time spent since the start, which is never reset.
    Seconds(fn(&Sample) -> f64),
    Text(fn(&Sample) -> String),
}

impl Section {
    pub const fn new(title: &'static str, figures: &'static [Figure]) -> Self {
        Self { title, figures: [figures, &[]], rows: |_| Vec::new(), by_default: true }
    }

    pub const fn of_rows(title: &'static str, rows: fn(&Sample) -> Vec<(String, String)>) -> Self {
        Self { rows, ..Self::new(title, &[]) }
    }

    /// Adds a second feature's figures.
    pub const fn and(self, more: &'static [Figure]) -> Self {
        Self { figures: [self.figures[0], more], ..self }
    }

    pub fn figures(&self) -> impl Iterator<Item = &'static Figure> + use<> {
        self.figures.into_iter().flatten()
    }

    pub const fn on_request(self) -> Self {
        Self { by_default: false, ..self }
    }
}

impl Figure {
    pub const fn new(field: &'static str, reading: Reading) -> Self {
        Self { field, reading, metric: None }
    }

    /// Exports it too. Names are redis_exporter's where it has one; a counter's ends in `_total`.
    pub const fn metric(self, name: &'static str, help: &'static str) -> Self {
        Self { metric: Some((name, help)), ..self }
    }
}

pub const fn counter(field: &'static str, read: fn(&Sample) -> u64) -> Figure {
    Figure::new(field, Reading::Counter(read))
}

pub const fn gauge(field: &'static str, read: fn(&Sample) -> usize) -> Figure {
    Figure::new(field, Reading::Gauge(read))
}

pub const fn ratio(field: &'static str, read: fn(&Sample) -> f64) -> Figure {
    Figure::new(field, Reading::Ratio(read))
}

pub const fn seconds(field: &'static str, read: fn(&Sample) -> f64) -> Figure {
    Figure::new(field, Reading::Seconds(read))
}

pub const fn text(field: &'static str, read: fn(&Sample) -> String) -> Figure {
    Figure::new(field, Reading::Text(read))
}

pub fn all() -> impl Iterator<Item = &'static Figure> {
    table::SECTIONS.iter().flat_map(Section::figures)
}
