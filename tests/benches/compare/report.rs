//! Markdown tables, printed row by row so that an interrupted run keeps what it measured.

use std::fmt;

use ebbcache_tests::Product;

use crate::failure::{Failure, Result};
use crate::plot::Strip;

const NAME_WIDTH: usize = 56;
const CELL_WIDTH: usize = 11;

/// What a row's figures are in, and which way is better.
#[derive(Clone, Copy)]
pub struct Unit {
    suffix: &'static str,
    decimals: usize,
    higher_is_better: bool,
}

impl Unit {
    pub const NANOSECONDS: Self = Self::lower(" ns", 0);
    pub const MICROSECONDS: Self = Self::lower(" µs", 0);
    pub const MILLISECONDS: Self = Self::lower(" ms", 1);
    pub const SECONDS: Self = Self::lower(" s", 2);
    pub const BYTES: Self = Self::lower(" B", 1);
    pub const TIMES: Self = Self::lower("x", 2);
    pub const POINTS: Self = Self::lower(" points", 1);
    pub const PERCENT_LOST: Self = Self::lower("%", 1);
    pub const PERCENT_KEPT: Self = Self { higher_is_better: true, ..Self::PERCENT_LOST };
    pub const THOUSANDS_KEPT: Self = Self { suffix: "k", ..Self::PERCENT_KEPT };

    const fn lower(suffix: &'static str, decimals: usize) -> Self {
        Self { suffix, decimals, higher_is_better: false }
    }
}

#[derive(Clone, Copy)]
pub struct Figure {
    value: f64,
    /// The measurement was cut short, and the real value is higher.
    capped: bool,
}

impl Figure {
    pub fn above(value: f64) -> Self {
        Self { value, capped: true }
    }

    pub fn value(self) -> f64 {
        self.value
    }
}

impl From<f64> for Figure {
    fn from(value: f64) -> Self {
        Self { value, capped: false }
    }
}

/// How many times better ebbcache did than the better peer.
#[derive(Clone, Copy)]
enum Ratio {
    Exactly(f64),
    Above(f64),
    Below(f64),
    Unknown,
}

impl Ratio {
    fn exact(self) -> Option<f64> {
        if let Self::Exactly(ratio) = self { Some(ratio) } else { None }
    }

    fn new(ours: Figure, peers: impl Iterator<Item = Figure>, unit: Unit) -> Self {
        let order = |a: &Figure, b: &Figure| a.value.total_cmp(&b.value);
        let (over, under) = if unit.higher_is_better {
            (Some(ours), peers.max_by(order))
        } else {
            (peers.min_by(order), Some(ours))
        };
        let Some((over, under)) = over.zip(under) else { return Self::Unknown };
        let ratio = if over.value == under.value { 1.0 } else { over.value / under.value };
        match (over.capped, under.capped) {
            (false, false) => Self::Exactly(ratio),
            (true, false) => Self::Above(ratio),
            (false, true) => Self::Below(ratio),
            (true, true) => Self::Unknown,
        }
    }
}

impl fmt::Display for Ratio {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Exactly(ratio) if ratio.is_infinite() => write!(f, "∞"),
            Self::Exactly(ratio) => write!(f, "{ratio:.2}x"),
            Self::Above(ratio) => write!(f, "> {ratio:.2}x"),
            Self::Below(ratio) => write!(f, "< {ratio:.2}x"),
            Self::Unknown => write!(f, "-"),
        }
    }
}

pub struct Report {
    servers: Vec<Product>,
    complete: bool,
    /// Printed with the table's first row, so that a table without rows leaves no trace.
    pending_title: Option<&'static str>,
    has_floor: bool,
    ratios: Vec<(String, Ratio)>,
    notes: Vec<String>,
    strips: Vec<Strip>,
}

impl Report {
    pub fn new(servers: &[Product]) -> Self {
        let (ratios, notes, strips) = Default::default();
        Self {
            servers: servers.to_vec(),
            complete: true,
            pending_title: None,
            has_floor: false,
            ratios,
            notes,
            strips,
        }
    }

    pub fn servers(&self) -> &[Product] {
        &self.servers
    }

    /// Whether every server had a figure in every row.
    pub fn is_complete(&self) -> bool {
        self.complete
    }

    pub fn open_table(&mut self, title: &'static str) {
        (self.pending_title, self.has_floor) = (Some(title), false);
    }

    /// Two more columns give the floor's figure, and how far ebbcache's is above it.
    pub fn open_table_with_floor(&mut self, title: &'static str) {
        (self.pending_title, self.has_floor) = (Some(title), true);
    }

    /// `cells` has one result for each server, in order, and then the floor's if there is one.
    pub fn row(&mut self, name: &str, unit: Unit, cells: &[Result<Figure>]) {
        if let Some(title) = self.pending_title.take() {
            let servers = self.servers.iter().map(Product::to_string);
            let floor = ["floor", "over floor"].into_iter().filter(|_| self.has_floor);
            print_head(title, servers.chain(["ratio"].into_iter().chain(floor).map(String::from)));
        }
        let (ours, ratio) = self.judge(unit, cells);
        let products = &cells[..self.servers.len()];
        let mut texts: Vec<_> = products.iter().map(|cell| cell_text(cell, unit)).collect();
        texts.push(ratio.to_string());
        if let Some(floor) = cells.get(self.servers.len()) {
            let excess =
                ours.zip(floor.as_ref().ok()).map(|(ours, floor)| ours.value / floor.value - 1.0);
            let excess = excess.map_or("-".to_owned(), |excess| format!("{:+.0}%", excess * 100.0));
            texts.extend([cell_text(floor, unit), excess]);
        }
        print_row(name, texts);

        let servers: Vec<_> =
            self.servers.iter().map(|server| server.name()).chain(["floor"]).collect();
        for (server, cell) in servers.into_iter().zip(cells) {
            if let Err(failure) = cell {
                self.note(&format!("{name}, {server}"), failure);
            }
        }
        self.ratios.push((name.to_owned(), ratio));
    }

    /// Has the reason printed below the table.
    pub fn note(&mut self, subject: &str, failure: &Failure) {
        if let Failure::Refused(reason) | Failure::Broken(reason) = failure {
            self.notes.push(format!("- {subject}: `{reason}`"));
        }
    }

    /// The ratio that a row of these cells would show, if it is exact.
    pub fn ratio(&self, unit: Unit, cells: &[Result<Figure>]) -> Option<f64> {
        self.judge(unit, cells).1.exact()
    }

    /// ebbcache's figure, and how it compares.
    fn judge(&self, unit: Unit, cells: &[Result<Figure>]) -> (Option<Figure>, Ratio) {
        let figures = |ours: bool| {
            let results = self.servers.iter().zip(cells);
            let side = results.filter(move |(server, _)| (**server == Product::Ebbcache) == ours);
            side.filter_map(|(_, cell)| cell.as_ref().ok().copied())
        };
        let ours = figures(true).next();
        (ours, ours.map_or(Ratio::Unknown, |ours| Ratio::new(ours, figures(false), unit)))
    }

    /// Adds the geometric mean of the ratios of the rows whose names start with `prefix`.
    pub fn mean(&mut self, prefix: &str) {
        let group = || self.ratios.iter().filter(|(name, _)| name.starts_with(prefix));
        let ratios: Vec<f64> = group().filter_map(|(_, ratio)| ratio.exact()).collect();
        if ratios.len() > 1 {
            let mean =
                (ratios.iter().map(|ratio| ratio.ln()).sum::<f64>() / ratios.len() as f64).exp();
            let name =
                format!("**{prefix}** geometric mean, {} of {}", ratios.len(), group().count());
            let blanks = self.servers.iter().map(|_| String::new());
            print_row(&name, blanks.chain([format!("**{}**", Ratio::Exactly(mean))]));
            self.strips.push(Strip { name: prefix.to_owned(), ratios, mean });
        }
    }

    /// The groups that have had a mean so far.
    pub fn strips(&self) -> &[Strip] {
        &self.strips
    }

    pub fn close_table(&mut self) {
        if !self.notes.is_empty() {
            self.complete = false;
            println!("\n{}", self.notes.join("\n"));
        }
        self.notes.clear();
        self.ratios.clear();
    }
}

fn cell_text(cell: &Result<Figure>, Unit { suffix, decimals, .. }: Unit) -> String {
    match cell {
        Ok(Figure { value, capped: false }) => format!("{value:.decimals$}{suffix}"),
        Ok(Figure { value, capped: true }) => format!("> {value}{suffix}"),
        Err(Failure::Refused(_)) => "refused".to_owned(),
        Err(Failure::Broken(_)) => "failed".to_owned(),
        Err(Failure::Absent) => "-".to_owned(),
    }
}

pub fn print_head(title: &str, columns: impl IntoIterator<Item = String>) {
    let columns: Vec<_> = columns.into_iter().collect();
    let rules = vec![format!("{:->CELL_WIDTH$}", ':'); columns.len()];
    println!("\n### {title}\n");
    print_row("", columns);
    print_row(&"-".repeat(NAME_WIDTH), rules);
}

pub fn print_row(name: &str, cells: impl IntoIterator<Item = String>) {
    let cells: String = cells.into_iter().map(|cell| format!(" {cell:>CELL_WIDTH$} |")).collect();
    println!("| {name:NAME_WIDTH$} |{cells}");
}
