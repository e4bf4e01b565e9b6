//! Groups shapes into *families*, by putting a star for each word that is really an id.
//!
//! It goes from left to right, and compares the words that follow the same beginning. A word of the
//! application's has many keys and few rivals. A user's name has few keys, or countless rivals, or
//! rivals that all go on as it does.

use ahash::AHashMap;

use super::shape::{Pattern, STAR, is_separator, is_strong, split};

/// A word is common if so many keys have it and go on alike, or `ANY_KEYS_MIN` in any way.
const ALIKE_KEYS_MIN: u32 = 3;
const ANY_KEYS_MIN: u32 = 12;
/// More words than this in one place are ids, but for those that tower over the rest.
const RIVALS_MAX: usize = 64;
const FIRST_RIVALS_MAX: usize = 256;
const TOWERING_TIMES_MEDIAN: u32 = 8;
const TOWERING_SHARE_DIVISOR: u32 = 128;
/// So many words that the same words follow are ids: rare ones, and common ones.
const RARE_TWINS_MAX: usize = 2;
const TWINS_MAX: usize = 16;

/// A field with its separator, or a piece if the shape has but one field.
type Part<'a> = (&'a [u8], Option<u8>);

struct Member<'a> {
    part: Part<'a>,
    rest: &'a [u8],
    separates: fn(u8) -> bool,
    keys: u32,
    family: &'a mut Pattern,
}

/// The members that have the same word in the same place.
struct Word<'a> {
    keys: u32,
    /// The way to go on that has the most keys, and their number.
    sequel: &'a [u8],
    alike_keys: u32,
}

impl<'a> Word<'a> {
    fn of(members: &[Member<'a>]) -> Self {
        let keys = |members: &[Member]| members.iter().map(|it| it.keys).sum::<u32>();
        let sequels = members.chunk_by(|a, b| a.rest == b.rest).map(|it| (keys(it), it[0].rest));
        let (alike_keys, sequel) = sequels.max().unwrap_or_default();
        Self { keys: keys(members), sequel, alike_keys }
    }
}

fn has_word(text: &[u8]) -> bool {
    text.iter().any(|byte| byte.is_ascii_alphabetic() || !byte.is_ascii())
}

/// Gives the family of each shape, which comes with the number of different keys seen to have it.
pub fn families<'a>(shapes: impl Iterator<Item = (&'a [u8], u32)>) -> Vec<Pattern> {
    let shapes = Vec::from_iter(shapes);
    let mut families = vec![Pattern::default(); shapes.len()];
    let members = shapes.into_iter().zip(&mut families).map(|((shape, keys), family)| Member {
        part: Part::default(),
        rest: shape,
        separates: if shape.iter().any(|&it| is_strong(it)) { is_strong } else { is_separator },
        // Else it is one name, perhaps in several databases.
        keys: if shape.contains(&STAR) { keys } else { 1 },
        family,
    });
    name_next_parts(&mut Vec::from_iter(members), true);
    families
}

/// For members whose families are the same so far.
fn name_next_parts(members: &mut [Member], is_first: bool) {
    for member in &mut *members {
        let (text, separator, rest) = split(member.rest, member.separates);
        (member.part, member.rest) = ((text, separator), rest);
    }
    members.sort_by_key(|it| (it.part, it.rest));
    hide_ids(members, is_first);
    members.sort_by_key(|it| it.part);
    for alike in members.chunk_by_mut(|a, b| a.part == b.part) {
        let (text, separator) = alike[0].part;
        for Member { family, .. } in &mut *alike {
            if text == [STAR] {
                family.push_star()
            } else {
                family.push(text)
            }
            family.push(separator.as_slice());
        }
        if separator.is_some() {
            name_next_parts(alike, is_first && !has_word(text) && !text.contains(&STAR));
        }
    }
}

/// The members are in order of their parts, and then of their rests.
fn hide_ids(members: &mut [Member], is_first: bool) {
    let rivals = members.chunk_by_mut(|a, b| a.part == b.part).filter(|it| has_word(it[0].part.0));
    let mut rivals: Vec<_> = rivals.map(|members| (Word::of(members), members)).collect();
    let mut twins = AHashMap::<&[u8], usize>::new();
    for (word, _) in rivals.iter().filter(|(word, _)| has_word(word.sequel)) {
        *twins.entry(word.sequel).or_default() += 1;
    }
    let (count, mut towering) = (rivals.len(), 0);
    if count > if is_first { FIRST_RIVALS_MAX } else { RIVALS_MAX } {
        let all: u32 = rivals.iter().map(|(word, _)| word.keys).sum();
        let median = rivals.select_nth_unstable_by_key(count / 2, |(word, _)| word.keys).1.0.keys;
        towering = (TOWERING_TIMES_MEDIAN * median).max(all / TOWERING_SHARE_DIVISOR);
    }
    for (word, members) in rivals {
        let twins = twins.get(word.sequel).copied().unwrap_or(0);
        let is_kept = if word.alike_keys >= ALIKE_KEYS_MIN || word.keys >= ANY_KEYS_MIN {
            word.keys >= towering && twins <= TWINS_MAX
        } else {
            // As in `leaderboard:global`, which may well be the largest key of all.
            let is_heading = is_first && members[0].part.1.is_some_and(is_strong);
            is_heading && count <= RIVALS_MAX && twins <= RARE_TWINS_MAX
        };
        if !is_kept {
            members.iter_mut().for_each(|member| member.part.0 = &[STAR]);
        }
    }
}
