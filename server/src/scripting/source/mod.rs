//! What is learned from a script's text without running it.

mod lexer;
mod reach;
mod shebang;

pub use reach::reaches_only_declared_keys;
pub use shebang::split_shebang;
