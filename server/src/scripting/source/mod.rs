//! What is learned from a script's text without running it.

mod lexer;
mod reach;
mod shebang;
#[cfg(test)]
mod tests;

pub use reach::prove;
pub use shebang::split_shebang;
