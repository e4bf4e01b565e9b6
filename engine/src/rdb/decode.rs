//! The second stage of reading: from an entry's bytes, in any layout, to a value.
//!
//! The form of the value follows from its contents and the `Packing`, not from the layout.

use ebbcache_protocol::number::parse_f64;

use super::compact::Elements;
use super::error::{Cause, Error, Result};
use super::format::{Container, Deadlines, Layout};
use super::input::{Input, Strings, take};
use super::stream::read::StreamReader;
use super::templates::{Names, Templates};
use super::walk::SCORE_NOT_FINITE;
use super::{Attributes, RawEntry};
use crate::config::{Packing, STRING_BYTES_MAX};
use crate::value::builder::{KeptWorkspace, large_value};
use crate::value::element::Element;
use crate::value::hash::{FIELD_DEADLINE_MAX, HashBuilder};
use crate::value::list::ListBuilder;
use crate::value::set::SetBuilder;
use crate::value::sorted_set::SortedSetBuilder;
use crate::value::{NEVER, Value};

const NODE_OF_ONE: u64 = 1;
const NODE_OF_MANY: u64 = 2;

/// A key as a file has it. It borrows from the batch and from the decoder.
pub struct Entry<'a> {
    pub key: &'a [u8],
    pub attributes: Attributes,
    pub value: Value<'a>,
}

/// Keeps its buffers from one entry to the next, so that small values take no allocation.
pub struct Decoder {
    keys: Strings,
    values: Values,
}

struct Values {
    packing: Packing,
    workspace: KeptWorkspace,
    reader: Reader,
}

/// Reads the elements of each type of collection into its builder.
struct Reader {
    strings: Strings,
    /// For the value of a field, while `strings` holds its name.
    second: Strings,
}

impl Decoder {
    pub fn new(packing: Packing) -> Self {
        let strings = || Strings::new(STRING_BYTES_MAX);
        let reader = Reader { strings: strings(), second: strings() };
        Self {
            keys: strings(),
            values: Values { packing, workspace: KeptWorkspace::take(), reader },
        }
    }

    /// Drops hash fields that expired before `now`. Gives `None` if the key did, or has nothing left.
    #[inline]
    pub fn decode<'a>(
        &'a mut self,
        raw: RawEntry<'a>,
        now: u64,
    ) -> Result<Option<Entry<'a>>, Error> {
        self.entry(raw, now).map_err(|cause| raw.error(cause))
    }

    #[inline(always)]
    fn entry<'a>(&'a mut self, raw: RawEntry<'a>, now: u64) -> Result<Option<Entry<'a>>> {
        let mut input = raw.bytes;
        let (attributes, code) = input.attributes()?;
        if attributes.deadline.is_some_and(|deadline| deadline < now) {
            return Ok(None);
        }
        let key = self.keys.text(&mut input)?;
        let value =
            self.values.decode(Layout::of(code, raw.dialect)?, input, raw.templates, now)?;
        Ok((!value.view().is_emptied()).then_some(Entry { key, attributes, value }))
    }

    /// The value that `input` begins with, which may be an empty collection.
    pub(super) fn value<'a>(
        &'a mut self,
        layout: Layout,
        input: &'a [u8],
        now: u64,
    ) -> Result<Value<'a>> {
        self.values.decode(layout, input, &Templates::default(), now)
    }
}

impl Values {
    #[inline(always)]
    fn decode<'a>(
        &'a mut self,
        layout: Layout,
        mut input: &'a [u8],
        templates: &Templates,
        now: u64,
    ) -> Result<Value<'a>> {
        match layout {
            Layout::String => self.reader.strings.value(&mut input),
            Layout::HashWithTemplate(_) | Layout::HashByTemplate(_) => {
                let mut hash = HashBuilder::new(&self.packing, &mut self.workspace);
                self.reader.templated_hash(layout, &mut input, templates, &mut hash)?;
                Ok(hash.finish()?)
            }
            _ => self.collection(layout, &mut input, now),
        }
    }

    fn collection(&mut self, layout: Layout, input: &mut &[u8], now: u64) -> Result<Value<'_>> {
        let Self { packing, workspace, reader } = self;
        Ok(match layout {
            Layout::List(_) | Layout::Quicklist | Layout::Quicklist2 => {
                let mut list = ListBuilder::new(packing, workspace);
                reader.list(layout, input, &mut list)?;
                list.finish()
            }
            Layout::Set(container) => {
                let mut set = SetBuilder::new(packing, workspace);
                reader.each(container, input, |member| Ok(set.push(member)?))?;
                set.finish()?
            }
            Layout::SortedSet(_) | Layout::SortedSetWithTextScores => {
                let mut set = SortedSetBuilder::new(packing, workspace);
                reader.sorted_set(layout, input, &mut set)?;
                set.finish()?
            }
            Layout::Hash(container, deadlines) => {
                let mut hash = HashBuilder::new(packing, workspace);
                reader.hash(
                    container,
                    deadlines,
                    input,
                    |name, value, deadline| match deadline {
                        None => Ok(hash.push(name, value, NEVER)?),
                        Some(deadline) if deadline < now => Ok(()),
                        Some(deadline) => {
                            Ok(hash.push(name, value, deadline.min(FIELD_DEADLINE_MAX))?)
                        }
                    },
                )?;
                hash.finish()?
            }
            Layout::Stream(revision) => {
                let (strings, second) = (&mut reader.strings, &mut reader.second);
                large_value(StreamReader { input, strings, second, revision }.read(packing, now)?)
            }
            _ => return Err(Cause::Unsupported(layout.unsupported().unwrap_or("a type"))),
        })
    }
}

impl Reader {
    #[inline]
    fn each(
        &mut self,
        container: Container,
        input: &mut &[u8],
        mut visit: impl FnMut(Element) -> Result,
    ) -> Result {
        if container == Container::Plain {
            for _ in 0..input.length()? {
                visit(self.strings.element(input)?)?;
            }
            return Ok(());
        }
        let mut elements = Elements::new(container, self.strings.text(input)?)?;
        while let Some(element) = elements.next()? {
            visit(element)?;
        }
        Ok(())
    }

    fn list(&mut self, layout: Layout, input: &mut &[u8], list: &mut ListBuilder) -> Result {
        if let Layout::List(container) = layout {
            return self.each(
                container,
                input,
                #[inline(always)]
                |element| {
                    list.push(element);
                    Ok(())
                },
            );
        }
        let mut push = |element: Element| {
            list.push(element);
            Ok(())
        };
        (0..input.length()?).try_for_each(|_| match layout {
            Layout::Quicklist => self.each(Container::Ziplist, input, &mut push),
            _ => match input.length()? {
                NODE_OF_ONE => push(self.strings.element(input)?),
                NODE_OF_MANY => self.each(Container::Listpack, input, &mut push),
                _ => Err(Cause::Corrupt("a list has an unknown kind of node")),
            },
        })
    }

    fn sorted_set(
        &mut self,
        layout: Layout,
        input: &mut &[u8],
        set: &mut SortedSetBuilder,
    ) -> Result {
        if let Layout::SortedSet(container @ (Container::Ziplist | Container::Listpack)) = layout {
            let mut elements = Elements::new(container, self.strings.text(input)?)?;
            while let Some(member) = elements.next()? {
                set.push(member, score_of(elements.required()?))?;
            }
            return Ok(());
        }
        (0..input.length()?).try_for_each(|_| {
            let member = self.strings.element(input)?;
            let score = match layout {
                Layout::SortedSetWithTextScores => text_score(input)?,
                _ => f64::from_le_bytes(input.array()?),
            };
            Ok(set.push(member, score)?)
        })
    }

    #[inline]
    fn hash(
        &mut self,
        container: Container,
        deadlines: Deadlines,
        input: &mut &[u8],
        mut visit: impl FnMut(Element, Element, Option<u64>) -> Result,
    ) -> Result {
        let before_earliest = match deadlines {
            Deadlines::AfterEarliest => u64::from_le_bytes(input.array()?).saturating_sub(1),
            _ => 0,
        };
        if container == Container::Plain {
            return (0..input.length()?).try_for_each(|_| {
                let leading = match deadlines {
                    Deadlines::Absolute | Deadlines::AfterEarliest => input.length()?,
                    _ => 0,
                };
                let (name, value) = (self.strings.element(input)?, self.second.element(input)?);
                let deadline = match deadlines {
                    Deadlines::Trailing => input.deadline()?,
                    _ => (leading != 0).then(|| leading.saturating_add(before_earliest)),
                };
                visit(name, value, deadline)
            });
        }
        let mut elements = Elements::new(container, self.strings.text(input)?)?;
        while let Some(name) = elements.next()? {
            let value = elements.required()?;
            let deadline = match deadlines {
                Deadlines::None => None,
                _ => deadline_of(elements.required()?)?,
            };
            visit(name, value, deadline)?;
        }
        Ok(())
    }

    fn templated_hash(
        &mut self,
        layout: Layout,
        input: &mut &[u8],
        templates: &Templates,
        hash: &mut HashBuilder,
    ) -> Result {
        let own = matches!(layout, Layout::HashWithTemplate(_)).then(|| self.own_names(input));
        let own = own.transpose()?;
        let mut push =
            |name: &[u8], value: Element| Ok(hash.push(Element::Bytes(name), value, NEVER)?);
        if let Layout::HashWithTemplate(Container::Plain)
        | Layout::HashByTemplate(Container::Plain) = layout
        {
            let names = own.map_or_else(|| templates.names(input.length()?), Ok)?;
            return names.iter().try_for_each(|name| push(name, self.strings.element(input)?));
        }
        let misfit = Cause::Corrupt("a hash does not fit its template");
        let mut values = Elements::new(Container::Listpack, self.strings.text(input)?)?;
        let Element::Integer(id) = values.required()? else { return Err(misfit) };
        let names = own.map_or_else(|| templates.names(id as u64), Ok)?;
        names.iter().try_for_each(|name| push(name, values.required()?))?;
        values.next()?.map_or(Ok(()), |_| Err(misfit))
    }

    fn own_names(&mut self, input: &mut &[u8]) -> Result<Names> {
        let mut names = Vec::new();
        self.each(input.names_container()?, input, |name| {
            names.push(name.text().to_vec());
            Ok(())
        })?;
        Ok(names.into())
    }
}

/// NaN, which the builder refuses, if it is no score.
fn score_of(element: Element) -> f64 {
    match element {
        Element::Integer(score) => score as f64,
        Element::Bytes(text) => parse_f64(text).unwrap_or(f64::NAN),
    }
}

fn text_score(input: &mut &[u8]) -> Result<f64> {
    Ok(match input.byte()? {
        SCORE_NOT_FINITE => f64::NAN,
        254 => f64::INFINITY,
        255 => f64::NEG_INFINITY,
        len => score_of(Element::Bytes(take(input, len.into())?)),
    })
}

fn deadline_of(element: Element) -> Result<Option<u64>> {
    match element {
        Element::Integer(ms @ 0..) => Ok((ms != 0).then_some(ms as u64)),
        _ => Err(Cause::Corrupt("a field's deadline is not a time")),
    }
}
