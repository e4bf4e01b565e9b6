//! What a write is called in keyspace notifications.

use crate::config::EventClasses;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Event {
    pub class: EventClasses,
    pub name: &'static str,
}

impl Event {
    pub const DEL: Self = Self::generic("del");
    pub const EXPIRE: Self = Self::generic("expire");
    pub const PERSIST: Self = Self::generic("persist");
    pub const EXPIRED: Self = Self { class: EventClasses::EXPIRED, name: "expired" };
    pub const FIELDS_EXPIRED: Self = Self::hash("hexpired");
    pub const HEXPIRE: Self = Self::hash("hexpire");
    pub const HPERSIST: Self = Self::hash("hpersist");
    pub const EVICTED: Self = Self { class: EventClasses::EVICTED, name: "evicted" };
    pub const MISS: Self = Self { class: EventClasses::MISS, name: "keymiss" };
    pub const NEW: Self = Self { class: EventClasses::NEW, name: "new" };
    pub const OVERWRITTEN: Self = Self { class: EventClasses::OVERWRITTEN, name: "overwritten" };
    pub const TYPE_CHANGED: Self = Self { class: EventClasses::TYPE_CHANGED, name: "type_changed" };

    pub const fn generic(name: &'static str) -> Self {
        Self { class: EventClasses::GENERIC, name }
    }

    pub const fn string(name: &'static str) -> Self {
        Self { class: EventClasses::STRING, name }
    }

    pub const fn list(name: &'static str) -> Self {
        Self { class: EventClasses::LIST, name }
    }

    pub const fn set(name: &'static str) -> Self {
        Self { class: EventClasses::SET, name }
    }

    pub const fn sorted_set(name: &'static str) -> Self {
        Self { class: EventClasses::SORTED_SET, name }
    }

    pub const fn stream(name: &'static str) -> Self {
        Self { class: EventClasses::STREAM, name }
    }

    pub const fn hash(name: &'static str) -> Self {
        Self { class: EventClasses::HASH, name }
    }
}
