//! The patterns of `BY` and `GET`, which lead from an element to another value.

use memchr::{memchr, memmem};
use smallvec::SmallVec;

use crate::command::prelude::*;
use crate::keyspace::Entry;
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
        self.follow_with(element, cx.expiry_time(), |key| cx.entry(key, lookup))
    }

    /// As `follow` a second time, so that many values can be borrowed at once.
    pub fn follow_again<'v>(self, cx: &'v Context, element: Element<'v>) -> Option<Element<'v>> {
        self.follow_with(element, cx.expiry_time(), |key| cx.again(key))
    }

    fn follow_with<'v>(
        self,
        element: Element<'v>,
        now: u64,
        find: impl FnOnce(&[u8]) -> Option<Entry<'v>>,
    ) -> Option<Element<'v>> {
        let (prefix, suffix, field) = match self {
            Self::Element => return Some(element),
            Self::Nothing => return None,
            Self::Key { prefix, suffix, field } => (prefix, suffix, field),
        };
        let mut key = SmallVec::<[u8; 128]>::from_slice(prefix);
        key.extend_from_slice(&element.text());
        key.extend_from_slice(suffix);
        let value = find(&key)?.value();
        match field {
            Some(field) => Unexpired::new(value.typed().ok()?, now).get(field),
            None => Some(Element::Bytes(value.typed::<ByteString>().ok()?.bytes())),
        }
    }
}
