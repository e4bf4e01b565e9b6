//! Puts elements in order, and keeps those that `LIMIT` asks for.

use std::cmp::Ordering;
use std::ops::Range;

use ebbcache_protocol::number::parse_f64;

use super::options::Options;
use super::pattern::Followed;
use crate::command::prelude::*;
use crate::value::element::Element;

/// Weights from compressed values are kept up to this total. The rest are expanded for each tie.
const COPIED_BYTES_MAX: usize = 4 << 20;

/// An element's weight cut down to an integer that sorts alike, and its place in the input.
/// Most comparisons end there, without a visit to the element.
type Row = (u64, usize);

/// The elements that belong in `window` once sorted, in order.
pub fn sorted<'e>(
    cx: &mut Context,
    elements: &[Element<'e>],
    window: Range<usize>,
    options: &Options,
) -> Result<Vec<Element<'e>>> {
    let mut rows = Vec::with_capacity(elements.len());
    for (at, &element) in elements.iter().enumerate() {
        let weight = options.by.follow(cx, element, Lookup::READ);
        let rank = if options.alphabetic { text_rank(weight) } else { number_rank(weight)? };
        rows.push((if options.descending { !rank } else { rank }, at));
    }
    let weigh = |at: usize| options.by.follow_again(cx, elements[at]);
    let mut copied = 0;
    let has_room = |weight: &Option<Followed>| {
        if let Some(Followed::Copied(text)) = weight {
            copied += text.len();
        }
        copied <= COPIED_BYTES_MAX
    };
    let weighed = if options.alphabetic { elements.len() } else { 0 };
    let weights: Vec<_> = (0..weighed).map(weigh).take_while(has_room).collect();
    // Equal numbers are ordered by their elements, and equal texts stay as they came.
    let compare = |a: &Row, b: &Row| {
        let break_tie = || {
            let (mut first, mut second) = (None, None);
            let order = match options.alphabetic {
                true => compare_texts(
                    element_of(weights.get(a.1).unwrap_or_else(|| first.insert(weigh(a.1)))),
                    element_of(weights.get(b.1).unwrap_or_else(|| second.insert(weigh(b.1)))),
                ),
                false => compare_texts(Some(elements[a.1]), Some(elements[b.1])),
            };
            (if options.descending { order.reverse() } else { order }).then(a.1.cmp(&b.1))
        };
        a.0.cmp(&b.0).then_with(break_tie)
    };
    Ok(sort_window(&mut rows, window, compare).iter().map(|&(_, at)| elements[at]).collect())
}

fn element_of<'w>(weight: &'w Option<Followed>) -> Option<Element<'w>> {
    weight.as_ref().map(Followed::element)
}

/// Takes linear time to set aside the rows outside `window`, and sorts only the rest.
fn sort_window(
    mut rows: &mut [Row],
    window: Range<usize>,
    compare: impl Fn(&Row, &Row) -> Ordering,
) -> &[Row] {
    if window.end < rows.len() {
        rows = rows.select_nth_unstable_by(window.end, &compare).0;
    }
    if window.start > 0 {
        rows = rows.select_nth_unstable_by(window.start - 1, &compare).2;
    }
    rows.sort_unstable_by_key(|row| row.0);
    rows.chunk_by_mut(|a, b| a.0 == b.0).for_each(|tied| tied.sort_unstable_by(&compare));
    rows
}

/// A missing weight is zero.
fn number_rank(weight: Option<Element>) -> Result<u64> {
    const NOT_A_NUMBER: CommandError =
        CommandError::new("ERR One or more scores can't be converted into double");
    let number = match weight {
        None => 0.0,
        Some(Element::Integer(integer)) => integer as f64,
        // Adding zero turns a negative zero into the other.
        Some(Element::Bytes(text)) => parse_f64(text).ok_or(NOT_A_NUMBER)? + 0.0,
    };
    Ok(if number < 0.0 { !number.to_bits() } else { number.to_bits() | 1 << 63 })
}

/// The first eight bytes.
fn text_rank(weight: Option<Element>) -> u64 {
    let mut prefix = [0; 8];
    if let Some(text) = weight.map(Element::text) {
        prefix.iter_mut().zip(text.iter()).for_each(|(to, from)| *to = *from);
    }
    u64::from_be_bytes(prefix)
}

/// By bytes, with a missing text first.
fn compare_texts(a: Option<Element>, b: Option<Element>) -> Ordering {
    a.map(Element::text).as_deref().cmp(&b.map(Element::text).as_deref())
}
