//! `SORT` and `SORT_RO`. Text is compared by its bytes, as Redis does in the C locale.

mod options;
mod order;
mod pattern;
#[cfg(test)]
mod tests;

use std::ops::Range;

use super::prelude::*;
use crate::dispatch::Categories;
use crate::dispatch::Origin;
use crate::keyspace::Entry;
use crate::slots::slot_of;
use crate::value::element::Element;
use crate::value::list::{ELEMENT_BYTES_MAX, End, List};
use crate::value::set::Set;
use crate::value::sorted_set::{Direction, SortedSet};
use crate::value::{Kind, Value};
pub use options::sort_option_needing_all_keys;
use options::{Options, destination_position, reaches_other_keys};
use pattern::{Followed, Pattern};

/// What the lists that are made while sorting spend on an element, beside its text.
const WORK_BYTES_PER_ELEMENT: usize = 96;

/// Elements copied out of their value, since following a pattern may change the keyspace.
#[derive(Default)]
struct Copied {
    parts: Vec<Part>,
    text: Vec<u8>,
}

enum Part {
    Integer(i64),
    Text(Range<usize>),
}

impl Copied {
    /// Makes room for the elements of `range`, and passes it on.
    fn expect(&mut self, range: Range<usize>) -> Range<usize> {
        self.parts.reserve_exact(range.len());
        range
    }

    #[inline]
    fn push(&mut self, element: Element) {
        self.parts.push(match element {
            Element::Integer(integer) => Part::Integer(integer),
            Element::Bytes(bytes) => {
                self.text.extend_from_slice(bytes);
                Part::Text(self.text.len() - bytes.len()..self.text.len())
            }
        });
    }

    fn elements(&self) -> Vec<Element<'_>> {
        let element = |part: &Part| match part {
            Part::Integer(integer) => Element::Integer(*integer),
            Part::Text(range) => Element::Bytes(&self.text[range.clone()]),
        };
        self.parts.iter().map(element).collect()
    }
}

/// Copies what has to be sorted, and gives the window of it that `LIMIT` leaves. If the value's
/// own order will do, only that window is copied.
fn copy_source(
    cx: &Context,
    entry: Entry,
    options: &Options,
    copied: &mut Copied,
) -> Result<Range<usize>> {
    let in_order = matches!(options.by, Pattern::Nothing);
    let window =
        |len: usize| options.skip.min(len)..options.skip.saturating_add(options.most).min(len);
    let value = entry.value();
    let wanted = |len: usize| {
        let range = if in_order { window(len) } else { 0..len };
        let bytes_each = entry.bytes() / len.max(1) + WORK_BYTES_PER_ELEMENT;
        cx.afford(range.len() * bytes_each).map(|()| range)
    };
    let backwards = in_order && options.descending;
    match value.kind {
        Kind::List => {
            let list = value.typed::<List>()?;
            let end = if backwards { End::Back } else { End::Front };
            let range = copied.expect(wanted(list.len())?);
            list.walk(end).take(range.end).skip(range.start).for_each(|it| copied.push(it));
        }
        Kind::Set => {
            let set = value.typed::<Set>()?;
            let range = copied.expect(wanted(set.len())?);
            set.iter().take(range.end).skip(range.start).for_each(|it| copied.push(it));
        }
        Kind::SortedSet => {
            let set = value.typed::<SortedSet>()?;
            let direction = if backwards { Direction::Descending } else { Direction::Ascending };
            let range = copied.expect(wanted(set.len())?);
            let ranks = direction.window(0..set.len(), range.start, range.len());
            set.range(ranks, direction).for_each(|(member, _)| copied.push(member));
        }
        Kind::String | Kind::Hash | Kind::Stream => return Err(CommandError::WRONG_TYPE),
    }
    Ok(if in_order { 0..copied.parts.len() } else { window(copied.parts.len()) })
}

fn sort(cx: &mut Context, mut args: Args, reply: &mut Reply, may_store: bool) -> Result {
    let key = args.bytes()?;
    let slot = cx.keyspace().is_clustered().then(|| slot_of(key));
    let mut options = Options::parse(args.request(), may_store, slot)?;
    let must_be_repeatable = options.destination.is_some() || cx.origin() == Origin::Script;
    let (mut copied, mut window) = (Copied::default(), 0..0);
    if let Some(kind) = cx.entry(key, Lookup::READ).map(|entry| entry.kind()) {
        if must_be_repeatable && kind == Kind::Set && matches!(options.by, Pattern::Nothing) {
            (options.by, options.alphabetic) = (Pattern::Element, true);
        }
        let entry = cx.again(key).expect("it has just been found");
        window = copy_source(cx, entry, &options, &mut copied)?;
    }
    let elements = match options.by {
        Pattern::Nothing => copied.elements(),
        _ => order::sorted(cx, &copied.elements(), window, &options)?,
    };
    let len = elements.len() * options.outputs.len();
    let outputs = elements.iter().flat_map(|&it| options.outputs.iter().map(move |&get| (get, it)));
    if let Some(destination) = options.destination {
        store(cx, destination, outputs, len)?;
        reply.count(len);
        return Ok(());
    }
    cx.check_reply_size(len, "_\r\n".len())?;
    let start = reply.len();
    reply.array(len);
    for (pattern, element) in outputs {
        match pattern.follow(cx, element, Lookup::READ) {
            Some(value) => value.reply(reply),
            None => reply.null(),
        }
        cx.check_reply_size(1, reply.len() - start)?;
    }
    Ok(())
}

/// A missing value is stored as an empty text.
fn store<'a>(
    cx: &mut Context,
    destination: &[u8],
    outputs: impl Iterator<Item = (Pattern<'a>, Element<'a>)> + Clone,
    len: usize,
) -> Result {
    // Each takes at least a byte, so an absurd number is refused without being measured.
    cx.reserve(len)?;
    let mut bytes = 0;
    for (pattern, element) in outputs.clone() {
        match pattern.follow(cx, element, Lookup::READ).map_or(1, Element::encoded_len) {
            len @ ..=ELEMENT_BYTES_MAX => bytes += len,
            _ => return Err(super::list::ELEMENT_TOO_LARGE),
        }
    }
    cx.reserve(bytes)?;
    let list = Value::build::<List>(&cx.config().packing, |list| {
        for (pattern, element) in outputs {
            let value = pattern.follow_again(cx, element);
            let value = value.as_ref().map_or(Element::Bytes(b""), Followed::element);
            list.push(End::Back, &value.text());
        }
    });
    // Ties, and the order of a set that is not sorted, differ between servers.
    cx.record_results();
    cx.set(destination, list, Ttl::Clear, Event::list("sortstore"));
    Ok(())
}

const SORTABLE: Categories = Categories::LIST.union(Categories::SET).union(Categories::SORTEDSET);

pub const FAMILY: Family = Family {
    group: Group::Generic,
    commands: &[
        Command::grow("sort", |cx, args, reply| sort(cx, args, reply, true))
            .arity(AtLeast(2))
            .flags(Flags::DANGEROUS)
            .in_categories(SORTABLE)
            .key(Access::READ)
            .keys(Keys::Found(destination_position), Access::OVERWRITE)
            .locking(Locking::Discovering(reaches_other_keys))
            .doc(
                "key [BY by-pattern] [LIMIT offset count] [GET get-pattern [GET get-pattern ...]] \
                 [ASC | DESC] [ALPHA] [STORE destination]",
                "Sorts the elements of a list, set or sorted set, and can store the result.",
            ),
        Command::read("sort_ro", |cx, args, reply| sort(cx, args, reply, false))
            .arity(AtLeast(2))
            .flags(Flags::DANGEROUS)
            .in_categories(SORTABLE)
            .key(Access::READ)
            // The keys that patterns lead to, which no argument names.
            .keys(Keys::Found(|_| None), Access::READ)
            .locking(Locking::Discovering(reaches_other_keys))
            .doc(
                "key [BY by-pattern] [LIMIT offset count] [GET get-pattern [GET get-pattern ...]] \
                 [ASC | DESC] [ALPHA]",
                "Sorts the elements of a list, set or sorted set.",
            ),
    ],
};
