//! `client-output-buffer-limit`. A value changes only the classes that it names.

use std::time::Instant;

use ebbcache_engine::setting::{Kind, parse_bytes, words};
use ebbcache_protocol::number::parse_i64;

/// A client is disconnected at the hard limit, or after `soft_seconds` above the soft one. A limit
/// of 0 is none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct OutputLimit {
    pub hard_bytes: usize,
    pub soft_bytes: usize,
    pub soft_seconds: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct OutputLimits {
    pub normal: OutputLimit,
    pub replica: OutputLimit,
    pub pubsub: OutputLimit,
}

impl Default for OutputLimits {
    fn default() -> Self {
        Self {
            normal: OutputLimit::default(),
            replica: OutputLimit { hard_bytes: 256 << 20, soft_bytes: 64 << 20, soft_seconds: 60 },
            pubsub: OutputLimit { hard_bytes: 32 << 20, soft_bytes: 8 << 20, soft_seconds: 60 },
        }
    }
}

impl OutputLimit {
    /// Fewer bytes than this are within both limits.
    pub fn floor(self) -> usize {
        let limits = [self.hard_bytes, self.soft_bytes].into_iter().filter(|&bytes| bytes > 0);
        limits.min().unwrap_or(usize::MAX)
    }

    pub fn is_over_hard(self, waiting: usize) -> bool {
        (1..=waiting).contains(&self.hard_bytes)
    }

    /// Whether a client with `waiting` bytes must go. `over_soft` keeps the time from which it has
    /// been over the soft limit.
    pub fn is_broken(self, waiting: usize, over_soft: &mut Option<Instant>) -> bool {
        let is_over_soft = (1..=waiting).contains(&self.soft_bytes);
        *over_soft = is_over_soft.then(|| over_soft.unwrap_or_else(Instant::now));
        let too_long = |since: Instant| since.elapsed().as_secs() > self.soft_seconds.into();
        self.is_over_hard(waiting) || over_soft.is_some_and(too_long)
    }

    fn parse(hard: &[u8], soft: &[u8], seconds: &[u8]) -> Option<Self> {
        Some(Self {
            hard_bytes: parse_bytes(hard)?,
            soft_bytes: parse_bytes(soft)?,
            soft_seconds: parse_i64(seconds)?.try_into().ok()?,
        })
    }
}

pub struct BufferLimits;

impl Kind<OutputLimits> for BufferLimits {
    fn set(&self, target: &mut OutputLimits, value: &[u8]) -> Result<(), String> {
        let words: Vec<_> = words(value).collect();
        let (groups, []) = words.as_chunks() else {
            return Err("Wrong number of arguments in buffer limit configuration.".into());
        };
        for [class, hard, soft, seconds] in groups {
            let limit = match &class.to_ascii_lowercase()[..] {
                b"normal" => &mut target.normal,
                b"replica" | b"slave" => &mut target.replica,
                b"pubsub" => &mut target.pubsub,
                _ => {
                    return Err(
                        "Invalid client class specified in buffer limit configuration.".into()
                    );
                }
            };
            *limit = OutputLimit::parse(hard, soft, seconds).ok_or(
                "Error in hard, soft or soft_seconds setting in buffer limit configuration.",
            )?;
        }
        Ok(())
    }

    fn get(&self, target: &OutputLimits) -> Vec<u8> {
        let OutputLimits { normal, replica, pubsub } = *target;
        let print = |(class, OutputLimit { hard_bytes, soft_bytes, soft_seconds })| {
            format!("{class} {hard_bytes} {soft_bytes} {soft_seconds}")
        };
        [("normal", normal), ("slave", replica), ("pubsub", pubsub)].map(print).join(" ").into()
    }

    fn describe(&self) -> String {
        "groups of a class (normal, replica, pubsub), a hard size, a soft size and seconds".into()
    }

    fn is_list(&self) -> bool {
        true
    }
}
