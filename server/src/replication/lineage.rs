//! Whose history the log of effects holds, and whether this server is its author.
//!
//! Two servers with the same id and offset have the same keys. A server that goes on from another's
//! history takes a new id, and remembers up to where the old one holds, so that the other's replicas
//! can go on from it without a full copy.

use parking_lot::Mutex;

/// Forty hexadecimal digits.
pub type Id = String;

pub fn new_id() -> Id {
    hex::encode(rand::random::<[u8; 20]>())
}

#[derive(Clone, Debug, PartialEq)]
pub struct History {
    pub id: Id,
    /// An earlier id, and the offset up to which the two agree.
    pub previous: Option<(Id, u64)>,
    /// Whether another server may have this id too. If not, only a full copy can join them.
    pub is_shared: bool,
}

impl Default for History {
    fn default() -> Self {
        Self { id: new_id(), previous: None, is_shared: false }
    }
}

impl History {
    /// Whether a server that has reached `offset` of `id` has nothing that this one lacks.
    pub fn includes(&self, id: &[u8], offset: u64) -> bool {
        let is_named = |own: &Id| own.as_bytes().eq_ignore_ascii_case(id);
        let is_earlier = |(own, until): &(Id, u64)| is_named(own) && offset <= *until;
        is_named(&self.id) || self.previous.as_ref().is_some_and(is_earlier)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Role {
    #[default]
    Primary,
    /// It serves replicas of its own only while it `is_linked` to its primary.
    Replica { is_linked: bool },
}

#[derive(Default)]
pub struct Lineage {
    role: Mutex<Role>,
    history: Mutex<History>,
}

impl Lineage {
    pub fn role(&self) -> Role {
        *self.role.lock()
    }

    pub fn is_replica(&self) -> bool {
        self.role() != Role::Primary
    }

    pub fn set_role(&self, role: Role) {
        *self.role.lock() = role;
    }

    pub fn history(&self) -> History {
        self.history.lock().clone()
    }

    /// Before a first replica is told the id.
    pub fn share(&self) {
        self.history.lock().is_shared = true;
    }

    /// After a full copy, which ends every earlier history.
    pub fn adopt(&self, id: Id) {
        *self.history.lock() = History { id, previous: None, is_shared: true };
    }

    /// The history goes on from `offset` under a new id: at a promotion, or at that of the primary.
    pub fn branch(&self, id: Id, offset: u64) {
        let mut history = self.history.lock();
        history.previous = Some((std::mem::replace(&mut history.id, id), offset));
    }

    /// For when the keys change and the log does not say so.
    pub fn forget(&self) {
        *self.history.lock() = History::default();
    }
}
