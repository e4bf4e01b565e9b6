//! The values that a trial writes, of every type and of any size.

use std::sync::LazyLock;

use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

pub type Words = Vec<Vec<u8>>;

/// More than the largest element.
const SOURCE_BYTES: usize = 8 << 20;
/// A collection is written in requests of about this size.
const REQUEST_BYTES: usize = 8 << 10;

static NOISE: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let mut bytes = vec![0; SOURCE_BYTES];
    SmallRng::seed_from_u64(0).fill(&mut bytes[..]);
    bytes
});

static TEXT: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let row = |id: usize| format!(r#"{{"id":{id},"state":"shipped","items":[{}]}},"#, id % 97);
    (0..SOURCE_BYTES / 32).map(row).collect::<String>().into_bytes()
});

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    String,
    /// A string that compresses well.
    Text,
    /// A string that grows in pieces.
    Appended,
    List,
    Set,
    Integers,
    SortedSet,
    Hash,
    /// A hash whose fields have deadlines.
    TimedHash,
    Stream,
}

impl Kind {
    pub const ALL: [Self; 10] = [
        Self::String,
        Self::Text,
        Self::Appended,
        Self::List,
        Self::Set,
        Self::Integers,
        Self::SortedSet,
        Self::Hash,
        Self::TimedHash,
        Self::Stream,
    ];

    pub fn is_whole(self) -> bool {
        matches!(self, Self::String | Self::Text)
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Shape {
    pub kind: Kind,
    /// One for a string that is written whole.
    pub elements: usize,
    pub element_bytes: usize,
}

pub fn words<const N: usize>(words: [&str; N]) -> Words {
    words.map(|word| word.as_bytes().to_vec()).into()
}

impl Shape {
    /// An upper estimate of what an element takes beyond its bytes.
    pub const ELEMENT_OVERHEAD: usize = 40;

    pub const fn string(bytes: usize) -> Self {
        Self { kind: Kind::String, elements: 1, element_bytes: bytes }
    }

    /// The requests that add the elements from `first` on to `key`.
    pub fn requests(self, key: &str, first: usize, rng: &mut SmallRng) -> Vec<Words> {
        let source = if self.kind == Kind::Text { &TEXT } else { &NOISE };
        let mut element = || {
            let start = rng.random_range(0..SOURCE_BYTES - self.element_bytes);
            source[start..start + self.element_bytes].to_vec()
        };
        let step = match self.kind {
            Kind::Stream => 1,
            _ => (REQUEST_BYTES / (self.element_bytes + Self::ELEMENT_OVERHEAD)).max(1),
        };
        let request = |start: usize| {
            let indexes = start..self.elements.min(start + step);
            let mut request = match self.kind {
                Kind::String | Kind::Text => words(["SET", key]),
                Kind::Appended => words(["APPEND", key, ""]),
                Kind::List => words(["RPUSH", key]),
                Kind::Set | Kind::Integers => words(["SADD", key]),
                Kind::SortedSet => words(["ZADD", key]),
                Kind::Hash => words(["HSET", key]),
                Kind::Stream => words(["XADD", key, "*", "field"]),
                Kind::TimedHash => {
                    words(["HSETEX", key, "EX", "9999", "FIELDS", &indexes.len().to_string()])
                }
            };
            for number in indexes.map(|index| index.to_string().into_bytes()) {
                match self.kind {
                    Kind::String | Kind::Text | Kind::List | Kind::Set | Kind::Stream => {
                        request.push(element())
                    }
                    Kind::Appended => request[2].extend(element()),
                    Kind::Integers => request.push(number),
                    Kind::SortedSet | Kind::Hash | Kind::TimedHash => {
                        request.extend([number, element()]);
                    }
                }
            }
            request
        };
        (first..self.elements).step_by(step).map(request).collect()
    }

    /// A request that takes most elements out of `key`, if its type has one.
    pub fn shrinking(self, key: &str) -> Option<Words> {
        let most = (self.elements * 3 / 4).to_string();
        match self.kind {
            Kind::List => Some(words(["LTRIM", key, &most, "-1"])),
            Kind::Stream => Some(words(["XTRIM", key, "MAXLEN", &(self.elements / 4).to_string()])),
            Kind::SortedSet => Some(words(["ZREMRANGEBYRANK", key, "1", &most])),
            Kind::Hash | Kind::TimedHash => {
                let fields = (0..self.elements.min(1000)).filter(|index| index % 4 != 1);
                let fields = fields.map(|index| index.to_string().into_bytes());
                Some(words(["HDEL", key]).into_iter().chain(fields).collect())
            }
            Kind::String | Kind::Text | Kind::Appended | Kind::Set | Kind::Integers => None,
        }
    }
}
