//! The keys of a file whose types ebbcache lacks, counted so that one message can name them all.

use std::collections::BTreeMap;
use std::fmt;

use crate::rdb;

/// By type: the number of keys, and the first of them.
#[derive(Debug, Default)]
pub struct Lacking(BTreeMap<String, (usize, rdb::Error)>);

impl Lacking {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn keys(&self) -> usize {
        self.0.values().map(|(keys, _)| keys).sum()
    }

    /// `key` is one that the splitter stepped over.
    pub fn add(&mut self, key: rdb::Error) {
        let what = key.cause.lacked().unwrap_or_default();
        match self.0.get_mut(&*what) {
            Some((keys, first)) => {
                *keys += 1;
                if key.offset < first.offset {
                    *first = key;
                }
            }
            None => _ = self.0.insert(what.into_owned(), (1, key)),
        }
    }
}

impl fmt::Display for Lacking {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("it holds types that ebbcache lacks")?;
        let mut separator = ':';
        for (what, (keys, first)) in &self.0 {
            let noun = if *keys == 1 { "key" } else { "keys" };
            write!(f, "{} {what} ({keys} {noun}", std::mem::replace(&mut separator, ','))?;
            if let Some(key) = first.shown_key() {
                write!(f, ", {}{key}", if *keys == 1 { "" } else { "such as " })?;
            }
            f.write_str(")")?;
        }
        Ok(())
    }
}
