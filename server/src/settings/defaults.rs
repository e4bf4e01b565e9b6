//! `defaults-file`: how a container image changes defaults, whatever config file it is given.
//!
//! It is applied last, to the settings that nothing has named. Were it first, its `save` points would
//! add up with the user's.

use std::path::PathBuf;

use super::file::Loader;
use super::{table, text};

pub fn apply(path: Option<PathBuf>, loader: &mut Loader) {
    let Some(path) = path else { return };
    let path = loader.settings.process.resolve(path);
    let source = path.display().to_string();
    let whole = match text::read_file(&path) {
        Ok(whole) => whole,
        Err(error) => return loader.problems.add(&source, format!("defaults-file: {error}")),
    };
    let is_named =
        |line| table::on_line(line).is_some_and(|it| loader.set_by_include.contains_key(it.name));
    // A comment in its place keeps the other lines' numbers.
    let lines = text::lines(&whole).map(|line| if is_named(line) { b"#\n" } else { line });
    let rest = Vec::from_iter(lines).concat();
    loader.apply_text(&source, &rest);
}
