//! Copies of members, on their way to a snapshot.

use crate::value::element::Element;

const BYTES: u8 = 0;
const PLAIN: u8 = 1;
const SCORED: u8 = 2;
const FIELD: u8 = 3;
const TIMED_FIELD: u8 = 4;

#[derive(Clone, Copy)]
pub enum Member<'a> {
    /// A part of a string.
    Bytes(&'a [u8]),
    /// Of a list or a set.
    Plain(Element<'a>),
    Scored(Element<'a>, f64),
    /// With its value, and its deadline if it has one.
    Field(Element<'a>, Element<'a>, Option<u64>),
}

pub trait Batch: Send {
    fn bytes(&self) -> usize;
    fn visit(&self, visit: &mut dyn FnMut(Member));
}

/// Members end to end, each a byte for its variant and then its parts.
#[derive(Default)]
pub struct Encoded(pub Vec<u8>);

impl Encoded {
    #[inline]
    pub fn push(&mut self, member: Member) {
        let (variant, first, second, number) = match member {
            Member::Bytes(bytes) => (BYTES, Element::Bytes(bytes), None, None),
            Member::Plain(element) => (PLAIN, element, None, None),
            Member::Scored(element, score) => (SCORED, element, None, Some(score.to_bits())),
            Member::Field(name, value, None) => (FIELD, name, Some(value), None),
            Member::Field(name, value, deadline) => (TIMED_FIELD, name, Some(value), deadline),
        };
        self.0.push(variant);
        first.append_to(&mut self.0);
        second.inspect(|second| second.append_to(&mut self.0));
        number.inspect(|number| self.0.extend_from_slice(&number.to_le_bytes()));
    }
}

#[inline]
fn take_element<'a>(bytes: &mut &'a [u8]) -> Element<'a> {
    let (element, len) = Element::decode(bytes);
    *bytes = &bytes[len..];
    element
}

#[inline]
fn take_number(bytes: &mut &[u8]) -> u64 {
    let (number, rest) = bytes.split_first_chunk().expect("the member has a number");
    *bytes = rest;
    u64::from_le_bytes(*number)
}

impl Batch for Encoded {
    fn bytes(&self) -> usize {
        self.0.len()
    }

    fn visit(&self, visit: &mut dyn FnMut(Member)) {
        let rest = &mut &self.0[..];
        while let Some(&variant) = rest.split_off_first() {
            visit(match (variant, take_element(rest)) {
                (BYTES, Element::Bytes(bytes)) => Member::Bytes(bytes),
                (PLAIN, element) => Member::Plain(element),
                (SCORED, element) => Member::Scored(element, f64::from_bits(take_number(rest))),
                (_, name) => {
                    let value = take_element(rest);
                    Member::Field(name, value, (variant == TIMED_FIELD).then(|| take_number(rest)))
                }
            });
        }
    }
}
