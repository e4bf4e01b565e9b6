//! Publishes keyspace events on the channels that `notify-keyspace-events` asks for.

use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::Relaxed;

use bitflags::bitflags;
use ebbcache_engine::event::Event;

use super::{Messaging, Topic};
use crate::settings::Settings;
use crate::worker::buffers;

bitflags! {
    /// By the setting's letters.
    #[derive(Clone, Copy)]
    struct Letters: u8 {
        const K = 1;
        const E = 1 << 1;
        const S = 1 << 2;
        const T = 1 << 3;
        const I = 1 << 4;
        const V = 1 << 5;
    }
}

#[derive(Default)]
pub struct Notifications {
    letters: AtomicU8,
}

impl Notifications {
    pub fn configure(&self, settings: &Settings) {
        let mut letters = Letters::empty();
        letters.set(Letters::K, settings.notify_keyspace);
        letters.set(Letters::E, settings.notify_keyevent);
        letters.set(Letters::S, settings.notify_subkeys.keyspace);
        letters.set(Letters::T, settings.notify_subkeys.keyevent);
        letters.set(Letters::I, settings.notify_subkeys.keyspace_item);
        letters.set(Letters::V, settings.notify_subkeys.keyspace_event);
        self.letters.store(letters.bits(), Relaxed);
    }
}

impl Messaging {
    /// None while nobody could hear.
    #[inline]
    fn letters(&self) -> Letters {
        let heard = self.channels.has_any(Topic::Channel) || self.channels.has_any(Topic::Pattern);
        Letters::from_bits_retain(if heard { self.notifications.letters.load(Relaxed) } else { 0 })
    }

    pub fn key_event(&self, database: usize, event: Event, key: &[u8]) {
        let (letters, event) = (self.letters(), event.name.as_bytes());
        if letters.contains(Letters::K) {
            self.notify("keyspace", database, &[key], |message| message.extend(event));
        }
        if letters.contains(Letters::E) {
            self.notify("keyevent", database, &[event], |message| message.extend(key));
        }
    }

    pub fn field_event(&self, database: usize, event: Event, key: &[u8], fields: &[&[u8]]) {
        let (letters, event) = (self.letters(), event.name.as_bytes());
        if letters.contains(Letters::S) {
            self.notify("subkeyspace", database, &[key], |message| {
                message.extend(event);
                message.push(b'|');
                write_list(message, fields);
            });
        }
        if letters.contains(Letters::T) {
            self.notify("subkeyevent", database, &[event], |message| {
                write_list(message, &[key]);
                message.push(b'|');
                write_list(message, fields);
            });
        }
        // A line break in the key would make the channel's name ambiguous.
        if letters.contains(Letters::I) && !key.contains(&b'\n') {
            for field in fields {
                let name = [key, b"\n", field];
                self.notify("subkeyspaceitem", database, &name, |message| message.extend(event));
            }
        }
        if letters.contains(Letters::V) {
            let name = [event, b"|", key];
            self.notify("subkeyspaceevent", database, &name, |message| write_list(message, fields));
        }
    }

    /// Publishes on `__family@database__:name`.
    fn notify(
        &self,
        family: &str,
        database: usize,
        name: &[&[u8]],
        write_message: impl FnOnce(&mut Vec<u8>),
    ) {
        let mut text = buffers::take();
        for part in ["__", family, "@", itoa::Buffer::new().format(database), "__:"] {
            text.extend(part.as_bytes());
        }
        name.iter().for_each(|part| text.extend(*part));
        let channel_len = text.len();
        write_message(&mut text);
        self.channels.publish(&text[..channel_len], &text[channel_len..]);
        buffers::give_back(text);
    }
}

/// Each item as `length:item`, with commas between them.
fn write_list(message: &mut Vec<u8>, items: &[&[u8]]) {
    for (index, item) in items.iter().enumerate() {
        message.extend((index > 0).then_some(b','));
        message.extend(itoa::Buffer::new().format(item.len()).as_bytes());
        message.push(b':');
        message.extend(*item);
    }
}
