//! Numbers as Redis reads and prints them.

mod double_text;
mod grisu;
mod long_double;
mod parse;

pub use double_text::DoubleText;
pub use long_double::LongDouble;
pub use parse::{parse_f64, parse_i64};
