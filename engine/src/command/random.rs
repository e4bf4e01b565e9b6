//! The count of `HRANDFIELD`, `SRANDMEMBER` and `ZRANDMEMBER`, and the picks that it asks for.

use rand::RngExt;
use rand::rngs::SmallRng;
use smallvec::SmallVec;

use super::prelude::*;
use crate::value::lookahead::BATCH;

/// The reply to an empty string.
const SHORTEST_BULK: usize = "$0\r\n\r\n".len();

/// A collection to pick from.
pub trait Population: Copy {
    type Item;

    fn size(self) -> usize;
    fn items(self) -> impl Iterator<Item = Self::Item>;
    /// Names a random item, always by the same number. It may start loading the item.
    fn random_place(self, rng: &mut SmallRng) -> u32;
    fn item_at(self, place: u32) -> Self::Item;
}

pub struct Picks {
    /// Negative allows repeats. Without one, the reply is a single item and not an array.
    count: Option<i64>,
    /// Whether each item comes with its value or score.
    paired: bool,
    /// Matters only if the key exists.
    size_check: Result,
    rng: SmallRng,
}

impl Picks {
    /// Parses `[count [option]]`, where `option` asks for pairs.
    pub fn parse(cx: &mut Context, mut args: Args, option: Option<&str>) -> Result<Self> {
        if option.is_none() && args.len() > 1 {
            return Err(CommandError::SYNTAX);
        }
        let count =
            (!args.is_empty()).then(|| args.integer_in(-i64::MAX..=i64::MAX)).transpose()?;
        let paired = option.is_some_and(|option| args.eat(option));
        args.finish()?;
        if paired && count.is_some_and(|count| count.abs() > i64::MAX / 2) {
            return Err(CommandError::new("ERR value is out of range"));
        }
        let repeats = count.unwrap_or(0).min(0).unsigned_abs() as usize;
        let size_check = cx.check_reply_size(repeats, SHORTEST_BULK << u8::from(paired));
        Ok(Self { count, paired, size_check, rng: cx.rng() })
    }

    /// Writes the whole reply; `from` is `None` for a missing key. `write` writes an item's name,
    /// and then its value or score if it is told to.
    pub fn reply<P: Population>(
        mut self,
        from: Option<P>,
        reply: &mut Reply,
        write: impl Fn(P::Item, bool, &mut Reply),
    ) -> Result {
        match (from, self.count) {
            (None, None) => reply.null(),
            (None, Some(_)) => reply.array(0),
            (Some(from), None) => {
                write(from.item_at(from.random_place(&mut self.rng)), false, reply);
            }
            (Some(from), Some(count)) => {
                self.size_check?;
                let wanted = count.unsigned_abs() as usize;
                let len = if count < 0 { wanted } else { wanted.min(from.size()) };
                if self.paired {
                    reply.pairs(len);
                } else {
                    reply.array(len);
                }
                let emit = |item| {
                    if self.paired {
                        reply.pair();
                    }
                    write(item, self.paired, reply);
                    !reply.overflowed()
                };
                match count {
                    ..0 => draw(from, len, &mut self.rng, |_| true, emit),
                    _ => draw_distinct(from, len, &mut self.rng, emit),
                }
            }
        }
        Ok(())
    }
}

/// Emits `count` random items whose places `accepts`, or fewer if `emit` returns false.
fn draw<P: Population>(
    from: P,
    count: usize,
    rng: &mut SmallRng,
    mut accepts: impl FnMut(u32) -> bool,
    mut emit: impl FnMut(P::Item) -> bool,
) {
    let random = std::iter::repeat_with(|| from.random_place(rng));
    let mut places = random.filter(|&place| accepts(place)).take(count);
    loop {
        let batch: SmallVec<[u32; BATCH]> = places.by_ref().take(BATCH).collect();
        if batch.is_empty() || !batch.iter().all(|&place| emit(from.item_at(place))) {
            return;
        }
    }
}

fn draw_distinct<P: Population>(
    from: P,
    count: usize,
    rng: &mut SmallRng,
    mut emit: impl FnMut(P::Item) -> bool,
) {
    if count * 3 > from.size() {
        // Random draws would mostly repeat, so each item is taken with the chance that is left.
        let mut wanted = count;
        for (item, left) in from.items().zip((1..=from.size()).rev()) {
            if wanted == left || rng.random_range(0..left) < wanted {
                wanted -= 1;
                if !emit(item) {
                    return;
                }
            }
        }
    } else if count <= 2 * BATCH {
        let mut seen = SmallVec::<[u32; 2 * BATCH]>::new();
        let is_new = |place| (!seen.contains(&place)).then(|| seen.push(place)).is_some();
        draw(from, count, rng, is_new, emit);
    } else {
        let mut seen = ahash::AHashSet::with_capacity(count);
        draw(from, count, rng, |place| seen.insert(place), emit);
    }
}
