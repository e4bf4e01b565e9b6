//! Requests that are encoded once. Before each send, only their numbers are overwritten in place.

use ebbcache_protocol::encode_request;
use rand::Rng;
use rand::rngs::SmallRng;

/// Stands in for a number's digits until its offset is known. Text never holds this byte.
const BLANK: u8 = 0xff;
/// With a prefix such as `key:`, this makes a key of 14 bytes.
const INDEX_DIGITS: usize = 10;

/// Commands separated by `;`, whose words may hold:
///
/// | Text | Becomes |
/// |---|---|
/// | `{any}` | a random index into the data set, in ten digits |
/// | `{seq}` | how many times the script has been sent before, in ten digits |
/// | `{same}` | the last `{any}` or `{seq}` again |
/// | `{10..99}` | a random number in that inclusive range, in as many digits as its end has |
/// | `{32B}` | 32 bytes of filler |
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
    Sequence,
    Same,
    Range { first: u64, count: u64 },
}

impl Script {
    /// `count` is the size of the data set. A malformed script is a bug, and panics.
    pub fn parse(text: &str, count: u64) -> Self {
        let mut script = Self { encoded: Vec::new(), slots: Vec::new(), commands: 0 };
        for command in expand_repeats(text).split(';') {
            let words = command.split_whitespace();
            let words: Vec<_> = words.map(|word| script.parse_word(word, count)).collect();
            encode_request(&mut script.encoded, &words);
            script.commands += 1;
        }
        let mut offset = 0;
        for slot in &mut script.slots {
            offset += script.encoded[offset..].iter().take_while(|&&byte| byte != BLANK).count();
            slot.offset = offset;
            offset += slot.digits;
        }
        script
    }

    fn parse_word(&mut self, mut text: &str, count: u64) -> Vec<u8> {
        let mut word = Vec::new();
        while let Some((before, rest)) = text.split_once('{') {
            let (inside, after) = rest.split_once('}').expect("a closing brace");
            word.extend(before.bytes());
            if let Some(length) = inside.strip_suffix('B') {
                word.extend((b'a'..=b'z').cycle().take(length.parse().expect("a length")));
            } else {
                let (number, digits) = parse_number(inside, count);
                self.slots.push(Slot { offset: 0, digits, number });
                word.resize(word.len() + digits, BLANK);
            }
            text = after;
        }
        word.extend(text.bytes());
        word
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
        // Scaling 32 random bits costs one multiplication, and is even enough for a load.
        let mut below = |count: u64| (u64::from(random.next_u32()) * count) >> 32;
        for (copy, sequence) in batch.chunks_exact_mut(self.bytes()).zip(first..) {
            let mut index = 0;
            for slot in &self.slots {
                let number = match slot.number {
                    Number::Any { count } => below(count),
                    Number::Sequence => sequence,
                    Number::Same => index,
                    Number::Range { first, count } => first + below(count),
                };
                if !matches!(slot.number, Number::Range { .. }) {
                    index = number;
                }
                write_digits(&mut copy[slot.offset..][..slot.digits], number);
            }
        }
    }
}

fn parse_number(text: &str, count: u64) -> (Number, usize) {
    match text {
        "any" => (Number::Any { count }, INDEX_DIGITS),
        "seq" => (Number::Sequence, INDEX_DIGITS),
        "same" => (Number::Same, INDEX_DIGITS),
        _ => {
            let (first, last) = text.split_once("..").expect("a known placeholder");
            let bound = |text: &str| text.parse::<u64>().expect("a range of numbers");
            (
                Number::Range { first: bound(first), count: bound(last) - bound(first) + 1 },
                last.len(),
            )
        }
    }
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
