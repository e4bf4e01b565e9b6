//! A request, and the questions that the other modules ask about one.

use std::fmt;

use ebbcache_protocol::number::parse_i64;
use ebbcache_protocol::quoting::quote;

#[derive(Clone)]
pub struct Words(pub Vec<String>);

impl Words {
    pub fn of(words: &[&str]) -> Self {
        Self(words.iter().map(|&word| word.to_owned()).collect())
    }

    /// In lower case.
    pub fn name(&self) -> &str {
        &self.0[0]
    }

    /// Empty if there is none.
    pub fn word(&self, at: usize) -> &str {
        self.0.get(at).map_or("", String::as_str)
    }

    pub fn integer(&self, at: usize) -> Option<i64> {
        parse_i64(self.word(at).as_bytes())
    }

    /// The positions that follow each use of an option.
    pub fn after(&self, option: &str) -> Vec<usize> {
        (1..self.0.len()).filter(|&at| self.0[at - 1].eq_ignore_ascii_case(option)).collect()
    }

    pub fn has(&self, option: &str) -> bool {
        self.0.iter().any(|word| word.eq_ignore_ascii_case(option))
    }
}

impl fmt::Display for Words {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let is_plain = |word: &str| !word.is_empty() && word.bytes().all(|b| b.is_ascii_graphic());
        let show =
            |word: &String| if is_plain(word) { word.clone() } else { quote(word.as_bytes()) };
        f.write_str(&self.0.iter().map(show).collect::<Vec<_>>().join(" "))
    }
}
