//! The bytes of one key in its arena.
//!
//! ```text
//! | flags | lengths | usage | timer | key len | value len | far deadline | key | value |
//!     1        2        4       8   \_ 4 _ if long _ 2 _/   8, if far
//!
//! flags:   bits 0-2 kind, 3 outside, 4 timed, 5 snapshot epoch, 6 the usage is marked, 7 the form
//!          is not plain. Only bit 2 is then of the kind, and bit 0 says which form it is
//! lengths: 7 bits of key and 9 of value, or a mark for "long" or "roomy". A roomy record is long,
//!          and has room for a timer even if it is not timed, so `EXPIRE` does not move its value
//! timer:   if timed or roomy; 42 bits of deadline, which last until 2109, and 22 of wheel chunk.
//!          A later deadline is "far", and makes the record long
//! value:   the packed value, or if it is outside, its 4-byte index in the database
//! ```

use super::usage::Usage;
use super::wheel::CHUNK_BITS;
use crate::value::{Kind, NEVER};

const HEADER_LEN: usize = 7;
const TIMER_LEN: usize = 8;
const LONG_LENGTHS_LEN: usize = 6;
const USAGE: std::ops::Range<usize> = 3..HEADER_LEN;

const KIND_MASK: u8 = 0b111;
const _: () = assert!(
    Kind::ALL.len() <= KIND_MASK as usize,
    "no kind may have all its bits set, or a record could begin like a hole"
);
const OUTSIDE: u8 = 1 << 3;
const TIMED: u8 = 1 << 4;
pub const EPOCH: u8 = 1 << 5;
const MARKED: u8 = 1 << 6;
const NOT_PLAIN: u8 = 1 << 7;
const PASSED_OVER: u8 = 1;
const _: () = assert!(Kind::String as u8 == 0 && Kind::Hash as u8 == 0b100);
const LONG: u16 = u16::MAX;
const ROOMY: u16 = 0x7F;
const ROOMY_VALUE_MIN: usize = 1536;
/// The two highest deadlines that a timer can hold stand for something else.
const NO_DEADLINE: u64 = u64::MAX >> CHUNK_BITS;
const FAR: u64 = NO_DEADLINE - 1;
const FAR_AT: usize = TIMER_LEN + LONG_LENGTHS_LEN;
const SHORT_KEY_MAX: usize = 126;
const SHORT_VALUE_MAX: usize = 511;

/// Present while the key, or a field of it, has a deadline.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Timer {
    /// The key's own deadline, or `NEVER`.
    pub deadline: u64,
    /// Where the wheel has it filed.
    pub chunk: u32,
}

/// What compression has made of a value. All but strings and hashes are plain.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    Plain,
    /// Plain too, and not worth another try.
    PassedOver,
    Compressed,
}

impl Form {
    #[inline(always)]
    fn flags(self, kind: Kind) -> u8 {
        kind as u8 | [0, NOT_PLAIN | PASSED_OVER, NOT_PLAIN][self as usize]
    }
}

/// Decodes each part only when asked, since most uses need one.
#[derive(Clone, Copy)]
pub struct Record<'a> {
    header: &'a [u8; HEADER_LEN],
    /// All that follows the header in its page.
    rest: &'a [u8],
}

#[inline]
fn array<const N: usize>(bytes: &[u8], at: usize) -> [u8; N] {
    bytes[at..at + N].try_into().expect("the range has that length")
}

impl<'a> Record<'a> {
    /// The record that `bytes` begins with.
    #[inline(always)]
    pub fn at(bytes: &'a [u8]) -> Self {
        let (header, rest) = bytes.split_first_chunk().expect("a record has a header");
        Self { header, rest }
    }

    /// Where in `rest` the key starts, the value starts, and the value ends.
    #[inline(always)]
    fn bounds(self) -> (usize, usize, usize) {
        let start = if self.header[0] & TIMED == 0 { 0 } else { TIMER_LEN };
        let (start, key_len, value_len) = match u16::from_le_bytes(array(self.header, 1)) {
            lengths if lengths & ROOMY == ROOMY => {
                let is_far = start > 0 && self.timer_word() >> CHUNK_BITS == FAR;
                let start = if lengths == ROOMY { TIMER_LEN } else { start };
                let [a, b, c, d, e, f] = array(self.rest, start);
                let key_len = u32::from_le_bytes([a, b, c, d]) as usize;
                let start = start + LONG_LENGTHS_LEN + usize::from(is_far) * size_of::<u64>();
                (start, key_len, u16::from_le_bytes([e, f]).into())
            }
            lengths => (start, usize::from(lengths & 0x7F), usize::from(lengths >> 7)),
        };
        (start, start + key_len, start + key_len + value_len)
    }

    #[inline(always)]
    pub fn len(self) -> usize {
        HEADER_LEN + self.bounds().2
    }

    #[inline(always)]
    pub fn key(self) -> &'a [u8] {
        let (start, end, _) = self.bounds();
        &self.rest[start..end]
    }

    #[inline(always)]
    pub fn value(self) -> &'a [u8] {
        let (_, start, end) = self.bounds();
        &self.rest[start..end]
    }

    #[inline(always)]
    pub fn kind(self) -> Kind {
        let flags = self.header[0];
        let code = flags & KIND_MASK & !((flags & NOT_PLAIN) >> 7);
        Kind::from_code(code).expect("a record holds a known kind")
    }

    #[inline(always)]
    pub fn form(self) -> Form {
        match self.header[0] & NOT_PLAIN {
            0 => Form::Plain,
            _ if self.is_compressed() => Form::Compressed,
            _ => Form::PassedOver,
        }
    }

    #[inline(always)]
    pub fn is_compressed(self) -> bool {
        self.header[0] & (NOT_PLAIN | PASSED_OVER) == NOT_PLAIN
    }

    /// Whether it holds a string or a hash that compression has yet to try.
    #[inline(always)]
    pub fn is_untried(self) -> bool {
        self.header[0] & (NOT_PLAIN | (KIND_MASK ^ Kind::Hash as u8)) == 0
    }

    /// The index of the value, if the database owns it outside the record.
    #[inline(always)]
    pub fn outside(self) -> Option<usize> {
        (self.header[0] & OUTSIDE != 0).then(|| u32::from_le_bytes(array(self.value(), 0)) as usize)
    }

    /// 0 or `EPOCH`.
    #[inline(always)]
    pub fn epoch(self) -> u8 {
        self.header[0] & EPOCH
    }

    #[inline(always)]
    pub fn usage(self) -> Usage {
        let word = u32::from_le_bytes(array(self.header, USAGE.start));
        Usage { word, is_marked: self.header[0] & MARKED != 0 }
    }

    #[inline]
    pub fn is_roomy(self) -> bool {
        u16::from_le_bytes(array(self.header, 1)) == ROOMY
    }

    #[inline(always)]
    fn timer_word(self) -> u64 {
        u64::from_le_bytes(array(self.rest, 0))
    }

    #[inline(always)]
    pub fn timer(self) -> Option<Timer> {
        if self.header[0] & TIMED == 0 {
            return None;
        }
        let deadline = match self.timer_word() >> CHUNK_BITS {
            NO_DEADLINE => NEVER,
            FAR => u64::from_le_bytes(array(self.rest, FAR_AT)),
            near => near,
        };
        Some(Timer { deadline, chunk: self.timer_word() as u32 % (1 << CHUNK_BITS) })
    }

    #[inline(always)]
    pub fn deadline(self) -> u64 {
        self.timer().map_or(NEVER, |timer| timer.deadline)
    }
}

#[inline(always)]
pub fn set_epoch(record: &mut [u8], epoch: u8) {
    record[0] = record[0] & !EPOCH | epoch;
}

/// The value's bytes must suit the form.
pub fn set_form(record: &mut [u8], kind: Kind, form: Form) {
    record[0] = record[0] & !(NOT_PLAIN | KIND_MASK) | form.flags(kind);
}

#[inline]
pub fn set_usage(record: &mut [u8], usage: Usage) {
    record[USAGE].copy_from_slice(&usage.word.to_le_bytes());
    record[0] = record[0] & !MARKED | (u8::from(usage.is_marked) * MARKED);
}

/// Only a roomy record may change. `set_timer` must follow if it is timed.
#[inline]
pub fn set_timed(record: &mut [u8], timed: bool) {
    record[0] = record[0] & !TIMED | (u8::from(timed) * TIMED);
}

/// Whether a record needs extra room for this deadline.
#[inline]
pub fn is_far(deadline: u64) -> bool {
    (FAR..NEVER).contains(&deadline)
}

/// The record must be timed, and have been drafted as far exactly if the deadline is.
#[inline]
pub fn set_timer(record: &mut [u8], Timer { deadline, chunk }: Timer) {
    let mut held = deadline.min(NO_DEADLINE);
    if is_far(deadline) {
        record[HEADER_LEN + FAR_AT..][..8].copy_from_slice(&deadline.to_le_bytes());
        held = FAR;
    }
    let word = held << CHUNK_BITS | u64::from(chunk);
    record[HEADER_LEN..][..TIMER_LEN].copy_from_slice(&word.to_le_bytes());
}

/// A record about to be written.
pub struct Draft<'a> {
    pub kind: Kind,
    pub form: Form,
    pub outside: bool,
    pub timed: bool,
    /// The key's own, or `NEVER`.
    pub deadline: u64,
    pub usage: Usage,
    pub key: &'a [u8],
    pub value: &'a [u8],
}

impl<'a> Draft<'a> {
    /// The same as `record`.
    #[inline]
    pub fn of(record: Record<'a>) -> Self {
        Self {
            kind: record.kind(),
            form: record.form(),
            outside: record.outside().is_some(),
            timed: record.timer().is_some(),
            deadline: record.deadline(),
            usage: record.usage(),
            key: record.key(),
            value: record.value(),
        }
    }

    #[inline]
    fn is_long(&self) -> bool {
        self.key.len() > SHORT_KEY_MAX
            || self.value.len() > SHORT_VALUE_MAX
            || is_far(self.deadline)
    }

    #[inline]
    fn is_roomy(&self) -> bool {
        self.value.len() >= ROOMY_VALUE_MIN
    }

    #[inline]
    fn timer_len(&self) -> usize {
        usize::from(self.timed || self.is_roomy()) * TIMER_LEN
    }

    #[inline]
    fn key_start(&self) -> usize {
        HEADER_LEN
            + self.timer_len()
            + usize::from(self.is_long()) * LONG_LENGTHS_LEN
            + usize::from(is_far(self.deadline)) * size_of::<u64>()
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.key_start() + self.key.len() + self.value.len()
    }

    /// Writes all but the wheel chunk.
    #[inline(always)]
    pub fn write(&self, record: &mut [u8]) {
        let (head, rest) = record[..self.len()].split_at_mut(self.key_start());
        let mut lengths = (self.value.len() << 7 | self.key.len()) as u16;
        if self.is_long() {
            let value_len = u16::try_from(self.value.len()).expect("packed values are short");
            let long = &mut head[HEADER_LEN + self.timer_len()..];
            long[..4].copy_from_slice(&(self.key.len() as u32).to_le_bytes());
            long[4..LONG_LENGTHS_LEN].copy_from_slice(&value_len.to_le_bytes());
            lengths = if self.is_roomy() { ROOMY } else { LONG };
        }
        head[0] = self.form.flags(self.kind)
            | (u8::from(self.outside) * OUTSIDE)
            | (u8::from(self.timed) * TIMED);
        head[1..3].copy_from_slice(&lengths.to_le_bytes());
        set_usage(head, self.usage);
        if self.timed {
            set_timer(head, Timer { deadline: self.deadline, chunk: 0 });
        }
        let (key, value) = rest.split_at_mut(self.key.len());
        key.copy_from_slice(self.key);
        value.copy_from_slice(self.value);
    }
}
