//! The patterns of `BY` and `GET`, which lead from an element to another value.

use memchr::{memchr, memmem};
use smallvec::SmallVec;

use crate::command::prelude::*;
use crate::value::AnyView;
use crate::value::element::Element;
use crate::value::hash::Unexpired;
use crate::value::string::ByteString;

#[derive(Clone, Copy)]
pub enum Pattern<'a> {
    /// `#`.
    Element,
    /// Anything else without a `*`.
    Nothing,
    /// `prefix*suffix` for a string, and `prefix*suffix->field` for a field of a hash.
    Key { prefix: &'a [u8], suffix: &'a [u8], field: Option<&'a [u8]> },
}

impl<'a> Pattern<'a> {
    pub fn parse(text: &'a [u8]) -> Self {
        let Some(star) = memchr(b'*', text) else {
            return if text == b"#" { Self::Element } else { Self::Nothing };
        };
        let (prefix, rest) = (&text[..star], &text[star + 1..]);
        match memmem::find(rest, b"->").filter(|arrow| arrow + 2 < rest.len()) {
            Some(at) => Self::Key { prefix, suffix: &rest[..at], field: Some(&rest[at + 2..]) },
            None => Self::Key { prefix, suffix: rest, field: None },
        }
    }

    /// The value that `element` leads to. A key of another type counts as missing.
    pub fn follow<'v>(
        self,
        cx: &'v mut Context,
        element: Element<'v>,
        lookup: Lookup,
    ) -> Option<Element<'v>> {
        let now = cx.expiry_time();
        match self {
            Self::Element => Some(element),
            _ => self.part_of(cx.entry(&self.key_for(element)?, lookup)?.value(), now),
        }
    }

    /// As `follow` a second time, so that many values can be held at once.
    pub fn follow_again<'v>(self, cx: &'v Context, element: Element<'v>) -> Option<Followed<'v>> {
        if let Self::Element = self {
            return Some(Followed::Borrowed(element));
        }
        let (entry, now) = (cx.again(&self.key_for(element)?)?, cx.expiry_time());
        Some(match entry.expanded() {
            Some(value) => Followed::Copied(self.part_of(value.view(), now)?.text().to_vec()),
            None => Followed::Borrowed(self.part_of(entry.value(), now)?),
        })
    }

    #[inline]
    fn key_for(self, element: Element) -> Option<SmallVec<[u8; 128]>> {
        let Self::Key { prefix, suffix, .. } = self else { return None };
        let mut key = SmallVec::from_slice(prefix);
        key.extend_from_slice(&element.text());
        key.extend_from_slice(suffix);
        Some(key)
    }

    #[inline]
    fn part_of(self, value: AnyView<'_>, now: u64) -> Option<Element<'_>> {
        match self {
            Self::Key { field: Some(field), .. } => {
                Unexpired::new(value.typed().ok()?, now).get(field)
            }
            _ => Some(Element::Bytes(value.typed::<ByteString>().ok()?.bytes())),
        }
    }
}

/// What a pattern leads to. It is a copy if the value is stored compressed.
pub enum Followed<'v> {
    Borrowed(Element<'v>),
    Copied(Vec<u8>),
}

impl Followed<'_> {
    #[inline]
    pub fn element(&self) -> Element<'_> {
        match self {
            Self::Borrowed(element) => *element,
            Self::Copied(text) => Element::Bytes(text),
        }
    }
}
