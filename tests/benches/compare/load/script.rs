//! Requests that are encoded once. Before each send, only their numbers are overwritten in place.

use ebbcache_protocol::encode_request;
use ebbcache_tests::noise;
use rand::Rng;
use rand::rngs::SmallRng;
use rand_distr::{Distribution, Zipf};

/// With a prefix such as `key:`, this makes a key of 14 bytes.
const INDEX_DIGITS: usize = 10;
/// The skew that YCSB uses.
const ZIPF_EXPONENT: f64 = 0.99;
/// A prime, by which ranks are multiplied so that popular keys are not neighbours in memory.
const SCATTER: u64 = 2_654_435_761;

/// Commands separated by `;`, whose words may hold:
///
/// | Text | Becomes |
/// |---|---|
/// | `{any}` | a random index into the data set, in ten digits |
/// | `{zipf}` | as `{any}`, with a Zipf skew |
/// | `{seq}` | how many times the script has been sent before, in ten digits |
/// | `{same}` | the last of those three again |
/// | `{10..99}` | a random number in that inclusive range, in as many digits as its end has |
/// | `{again}` | the last such number again |
/// | `{blob}` | the bytes given to [`Script::with_blob`] |
/// | `{32B}` | 32 bytes of filler |
/// | `{200R}` | 200 bytes that do not compress, for rows about memory at its limit |
/// | `3*(f{i} v)` | `f0 v f1 v f2 v` |
#[derive(Clone)]
pub struct Script {
    encoded: Vec<u8>,
    slots: Vec<Slot>,
    commands: usize,
}

#[derive(Clone, Copy)]
struct Slot {
    offset: usize,
    digits: usize,
    number: Number,
}

#[derive(Clone, Copy)]
enum Number {
    Any { count: u64 },
    Zipf { count: u64, ranks: Zipf<f64> },
    Sequence,
    Same,
    Range { first: u64, count: u64 },
    Again,
}

impl Script {
    /// `count` is the size of the data set. A malformed script is a bug, and panics.
    pub fn parse(text: &str, count: u64) -> Self {
        Self::with_blob(text, count, &[])
    }

    pub fn with_blob(text: &str, count: u64, blob: &[u8]) -> Self {
        let mut script = Self { encoded: Vec::new(), slots: Vec::new(), commands: 0 };
        for command in expand_repeats(text).split(';') {
            let first_slot = script.slots.len();
            let (mut words, mut slot_words) = (Vec::new(), Vec::new());
            for word in command.split_whitespace() {
                words.push(script.parse_word(word, count, blob));
                slot_words.resize(script.slots.len() - first_slot, words.len() - 1);
            }
            let starts = script.append(&words);
            for (slot, word) in script.slots[first_slot..].iter_mut().zip(slot_words) {
                slot.offset += starts[word];
            }
        }
        script
    }

    /// Returns where each word starts.
    fn append(&mut self, words: &[Vec<u8>]) -> Vec<usize> {
        let header = |length: usize| format!("${length}\r\n").len();
        let mut end = self.encoded.len() + header(words.len());
        encode_request(&mut self.encoded, words);
        self.commands += 1;
        let start = |word: &Vec<u8>| {
            let start = end + header(word.len());
            end = start + word.len() + "\r\n".len();
            start
        };
        words.iter().map(start).collect()
    }

    /// The offsets of the slots that it adds are within the word.
    fn parse_word(&mut self, mut text: &str, count: u64, blob: &[u8]) -> Vec<u8> {
        let mut word = Vec::new();
        while let Some((before, rest)) = text.split_once('{') {
            let (inside, after) = rest.split_once('}').expect("a closing brace");
            word.extend(before.bytes());
            if inside == "blob" {
                word.extend(blob);
            } else if let Some(length) = inside.strip_suffix('B') {
                word.extend((b'a'..=b'z').cycle().take(length.parse().expect("a length")));
            } else if let Some(length) = inside.strip_suffix('R') {
                word.extend(noise(length.parse().expect("a length")));
            } else {
                let (number, digits) = self.parse_number(inside, count);
                self.slots.push(Slot { offset: word.len(), digits, number });
                word.resize(word.len() + digits, b'0');
            }
            text = after;
        }
        word.extend(text.bytes());
        word
    }

    fn parse_number(&self, text: &str, count: u64) -> (Number, usize) {
        match text {
            "any" => (Number::Any { count }, INDEX_DIGITS),
            "zipf" => {
                let ranks = Zipf::new(count as f64, ZIPF_EXPONENT).expect("a data set");
                (Number::Zipf { count, ranks }, INDEX_DIGITS)
            }
            "seq" => (Number::Sequence, INDEX_DIGITS),
            "same" => (Number::Same, INDEX_DIGITS),
            "again" => {
                let range =
                    self.slots.iter().rfind(|slot| matches!(slot.number, Number::Range { .. }));
                (Number::Again, range.expect("a range before {again}").digits)
            }
            _ => {
                let (first, last) = text.split_once("..").expect("a known placeholder");
                let bound = |text: &str| text.parse::<u64>().expect("a range of numbers");
                let count = bound(last) - bound(first) + 1;
                (Number::Range { first: bound(first), count }, last.len())
            }
        }
    }

    pub fn commands(&self) -> usize {
        self.commands
    }

    pub fn bytes(&self) -> usize {
        self.encoded.len()
    }

    /// Room for `copies` of the script, to be completed by [`Self::renumber`].
    pub fn batch(&self, copies: usize) -> Vec<u8> {
        self.encoded.repeat(copies)
    }

    /// Writes fresh numbers into each copy in `batch`, counting `{seq}` up from `first`.
    pub fn renumber(&self, batch: &mut [u8], first: u64, random: &mut SmallRng) {
        for (copy, sequence) in batch.chunks_exact_mut(self.bytes()).zip(first..) {
            let (mut index, mut ranged) = (0, 0);
            for slot in &self.slots {
                let number = match slot.number {
                    Number::Any { count } => below(count, random),
                    Number::Zipf { count, ranks } => ranks.sample(random) as u64 * SCATTER % count,
                    Number::Sequence => sequence,
                    Number::Same => index,
                    Number::Range { first, count } => first + below(count, random),
                    Number::Again => ranged,
                };
                match slot.number {
                    Number::Range { .. } | Number::Again => ranged = number,
                    _ => index = number,
                }
                write_digits(&mut copy[slot.offset..][..slot.digits], number);
            }
        }
    }
}

/// Scaling 32 random bits costs one multiplication, and is even enough for a load.
fn below(count: u64, random: &mut SmallRng) -> u64 {
    (u64::from(random.next_u32()) * count) >> 32
}

fn expand_repeats(text: &str) -> String {
    let Some((before, rest)) = text.split_once("*(") else { return text.to_owned() };
    let (before, times) = before.rsplit_once(' ').unwrap_or(("", before));
    let (body, after) = rest.split_once(')').expect("a closing parenthesis");
    let times: usize = times.parse().expect("a number of repeats");
    let copies: Vec<_> = (0..times).map(|i| body.replace("{i}", &i.to_string())).collect();
    format!("{before} {}{}", copies.join(" "), expand_repeats(after))
}

fn write_digits(out: &mut [u8], mut number: u64) {
    let mut pairs = out.rchunks_exact_mut(2);
    for pair in &mut pairs {
        let low = (number % 100) as u8;
        pair.copy_from_slice(&[b'0' + low / 10, b'0' + low % 10]);
        number /= 100;
    }
    pairs.into_remainder().fill(b'0' + (number % 10) as u8);
}
