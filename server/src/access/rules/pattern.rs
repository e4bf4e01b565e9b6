//! A key or channel pattern. The usual ones, a name or a prefix, never reach the general matcher.

use ebbcache_protocol::glob;

pub struct Pattern {
    pub text: Box<[u8]>,
    shape: Shape,
}

enum Shape {
    Literal,
    /// Literal but for a final `*`.
    Prefix,
    Glob,
}

impl Pattern {
    pub fn new(text: &[u8]) -> Self {
        let shape = match text.iter().position(|byte| b"*?[\\".contains(byte)) {
            None => Shape::Literal,
            Some(at) if text[at..] == *b"*" => Shape::Prefix,
            Some(_) => Shape::Glob,
        };
        Self { text: text.into(), shape }
    }

    #[inline]
    pub fn matches(&self, name: &[u8]) -> bool {
        match self.shape {
            Shape::Literal => *name == *self.text,
            Shape::Prefix => name.starts_with(&self.text[..self.text.len() - 1]),
            Shape::Glob => glob::matches(&self.text, name),
        }
    }

    /// Whether it surely matches every name that begins with `prefix`.
    pub fn covers(&self, prefix: &[u8]) -> bool {
        // After a backslash or a bracket, a final `*` may be a literal one.
        let is_open_ended =
            self.text.ends_with(b"*") && !self.text.ends_with(b"\\*") && !self.text.contains(&b'[');
        is_open_ended && self.matches(prefix)
    }

    pub fn is_all(&self) -> bool {
        *self.text == *b"*"
    }
}
