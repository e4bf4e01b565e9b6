//! The letters of `notify-keyspace-events`.

use ebbcache_engine::config::EventClasses;
use ebbcache_engine::setting::Kind;

use super::Settings;

const LETTERS: &str = "Ag$lshzxeKEtmdnocaSTIV";
/// What `A` stands for.
const ALL: &str = "g$lshzxetda";

/// Modules (`d`) and arrays (`a`) do not exist here, so they have no events.
const CLASSES: [(char, EventClasses); 13] = [
    ('g', EventClasses::GENERIC),
    ('$', EventClasses::STRING),
    ('l', EventClasses::LIST),
    ('s', EventClasses::SET),
    ('h', EventClasses::HASH),
    ('z', EventClasses::SORTED_SET),
    ('x', EventClasses::EXPIRED),
    ('e', EventClasses::EVICTED),
    ('t', EventClasses::STREAM),
    ('m', EventClasses::MISS),
    ('n', EventClasses::NEW),
    ('o', EventClasses::OVERWRITTEN),
    ('c', EventClasses::TYPE_CHANGED),
];

/// The channels that name the fields that a hash command changed. In a message, `fields`
/// is each field as `length:field`, with commas between them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct SubkeyChannels {
    /// `S`: `event|fields` on `__subkeyspace@db__:key`.
    pub keyspace: bool,
    /// `T`: `length:key|fields` on `__subkeyevent@db__:event`.
    pub keyevent: bool,
    /// `I`: `event` on `__subkeyspaceitem@db__:key\nfield`, for each field.
    pub keyspace_item: bool,
    /// `V`: `fields` on `__subkeyspaceevent@db__:event|key`.
    pub keyspace_event: bool,
}

/// A set of the setting's letters, in the order in which Redis prints them, with `A` spelt out.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct EventLetters(String);

impl EventLetters {
    fn parse(value: &[u8]) -> Option<Self> {
        let named = |letter: char| value.contains(&(letter as u8));
        let wanted = |&letter: &char| named(letter) || (named('A') && ALL.contains(letter));
        let valid = value.iter().all(|byte| LETTERS.as_bytes().contains(byte));
        valid.then(|| Self(ALL.chars().chain("nocKEmSTIV".chars()).filter(wanted).collect()))
    }

    fn has(&self, letter: char) -> bool {
        self.0.contains(letter)
    }

    fn classes(&self) -> EventClasses {
        CLASSES.iter().filter(|(letter, _)| self.has(*letter)).map(|(_, class)| *class).collect()
    }
}

pub struct Events;

impl Kind<Settings> for Events {
    fn set(&self, settings: &mut Settings, value: &[u8]) -> Result<(), String> {
        let letters = EventLetters::parse(value)
            .ok_or_else(|| format!("Invalid event class character. Use '{LETTERS}'."))?;
        settings.notify_keyspace = letters.has('K');
        settings.notify_keyevent = letters.has('E');
        settings.notify_subkeys = SubkeyChannels {
            keyspace: letters.has('S'),
            keyevent: letters.has('T'),
            keyspace_item: letters.has('I'),
            keyspace_event: letters.has('V'),
        };
        settings.engine.field_events = settings.notify_subkeys != SubkeyChannels::default();
        let published =
            settings.notify_keyspace || settings.notify_keyevent || settings.engine.field_events;
        settings.engine.events = if published { letters.classes() } else { EventClasses::empty() };
        settings.notify_letters = letters;
        Ok(())
    }

    /// Beside `A`, Redis does not print `n`, `o` and `c`, though they are in force.
    fn get(&self, settings: &Settings) -> Vec<u8> {
        let mut letters = self.saved(settings);
        if letters.starts_with(b"A") {
            letters.retain(|letter| !b"noc".contains(letter));
        }
        letters
    }

    fn saved(&self, settings: &Settings) -> Vec<u8> {
        settings.notify_letters.0.replace(ALL, "A").into()
    }

    fn describe(&self) -> String {
        format!("letters of `{LETTERS}`")
    }
}
