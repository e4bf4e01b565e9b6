//! The slots whose keys a node has. This is part of the data set: a snapshot has it, and each
//! change is in the log of effects, so it is true of the keys beside it after a restart or a
//! failover.
//!
//! Its text has a name and a value on each line. Lines with other names are passed over.

use std::collections::BTreeMap;
use std::fmt;

use super::SlotSet;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Holdings {
    pub held: SlotSet,
    pub arrival: Option<Arrival>,
    /// The tickets of the latest handovers in which it gave slots up.
    pub receipts: Vec<u64>,
    /// What it has handed to each node since a list last settled.
    pub given: BTreeMap<String, SlotSet>,
    /// When it last took slots that another node had, in UNIX milliseconds.
    pub gained_at: u64,
    /// When its author became the primary of its position.
    pub promoted_at: u64,
    /// The last list under which every slot was seen in its place, and when. Until there has been
    /// one, the list under which it began, and 0.
    pub settled: String,
    pub settled_at: u64,
}

/// Slots that are being handed to this node. Their keys are kept, but hidden.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Arrival {
    pub slots: SlotSet,
    pub from: String,
    pub ticket: u64,
    /// Whether it has all the keys, as they were when the giver froze them.
    pub is_whole: bool,
}

/// The value on the line with this name.
pub fn field<'a>(text: &'a str, name: &str) -> Option<&'a str> {
    text.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(' '))
}

impl Holdings {
    /// The auxiliary field of a snapshot that has the text.
    pub const AUX_NAME: &[u8] = b"ebbcache-slots";

    pub fn parse(text: &str) -> Option<Self> {
        let number = |name| field(text, name)?.parse().ok();
        let arrival = match field(text, "arriving") {
            None => None,
            Some(slots) => Some(Arrival {
                slots: SlotSet::parse(slots)?,
                from: field(text, "from")?.into(),
                ticket: number("ticket")?,
                is_whole: number("whole")? == 1,
            }),
        };
        let receipts = field(text, "receipts")?.split_whitespace().map(|it| it.parse().ok());
        let gift = |entry: &str| {
            let (taker, slots) = entry.split_once('=')?;
            Some((taker.into(), SlotSet::parse(slots)?))
        };
        Some(Self {
            held: SlotSet::parse(field(text, "held")?)?,
            arrival,
            receipts: receipts.collect::<Option<_>>()?,
            given: field(text, "given")?.split_whitespace().map(gift).collect::<Option<_>>()?,
            gained_at: number("gained-at")?,
            promoted_at: number("promoted-at")?,
            settled: field(text, "settled")?.into(),
            settled_at: number("settled-at")?,
        })
    }

    /// The slots whose keys are not dropped.
    pub fn kept(&self) -> SlotSet {
        self.arrival.as_ref().map_or_else(|| self.held.clone(), |it| &self.held | &it.slots)
    }

    /// The slots that it has in full, and that the giver may have let go.
    pub fn arrived(&self) -> Option<&SlotSet> {
        self.arrival.as_ref().filter(|it| it.is_whole).map(|it| &it.slots)
    }
}

impl fmt::Display for Holdings {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { held, arrival, receipts, given, gained_at, promoted_at, settled, settled_at } =
            self;
        let receipts = receipts.iter().map(u64::to_string).collect::<Vec<_>>().join(" ");
        let given = Vec::from_iter(given.iter().map(|(taker, slots)| format!("{taker}={slots}")));
        writeln!(f, "held {held}\nreceipts {receipts}\ngiven {}", given.join(" "))?;
        writeln!(f, "gained-at {gained_at}")?;
        writeln!(f, "promoted-at {promoted_at}\nsettled {settled}\nsettled-at {settled_at}")?;
        let Some(Arrival { slots, from, ticket, is_whole }) = arrival else { return Ok(()) };
        writeln!(f, "arriving {slots}\nfrom {from}\nticket {ticket}\nwhole {}", u8::from(*is_whole))
    }
}
