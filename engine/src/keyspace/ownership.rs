//! The slots that a cluster node serves.
//!
//! The layout changes only while every shard is held, so it stands still for whoever holds one.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::RwLock;

use crate::slots::{Layout, SLOT_COUNT, Slot};

pub(super) struct Ownership {
    layout: RwLock<Arc<Layout>>,
    /// By slot, as `layout` has it, so that a request takes no lock to ask.
    served: [AtomicBool; SLOT_COUNT],
}

impl Ownership {
    pub fn new(layout: Arc<Layout>) -> Box<Self> {
        let served = [const { AtomicBool::new(false) }; SLOT_COUNT];
        let ownership = Box::new(Self { layout: Arc::clone(&layout).into(), served });
        ownership.set(layout);
        ownership
    }

    pub fn layout(&self) -> Arc<Layout> {
        Arc::clone(&self.layout.read())
    }

    #[inline]
    pub fn serves(&self, slot: Slot) -> bool {
        self.served[usize::from(slot) % SLOT_COUNT].load(Relaxed)
    }

    pub fn set(&self, layout: Arc<Layout>) {
        // Before any slot is seen to be lost, so that a redirection names its new owner.
        *self.layout.write() = Arc::clone(&layout);
        for range in layout.ranges() {
            let slots = &self.served[usize::from(range.first)..=usize::from(range.last)];
            slots.iter().for_each(|it| it.store(range.owner == layout.own_position(), Relaxed));
        }
    }
}
