//! The settings that are in force, which any thread may read while another changes them.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::RwLock;

use super::Settings;

pub struct CurrentSettings {
    settings: RwLock<Arc<Settings>>,
    version: AtomicU64,
}

impl CurrentSettings {
    pub fn new(settings: Settings) -> Self {
        Self { settings: RwLock::new(Arc::new(settings)), version: AtomicU64::new(0) }
    }

    /// Takes a shared lock: hot paths keep the result until `version` changes.
    pub fn get(&self) -> Arc<Settings> {
        Arc::clone(&self.settings.read())
    }

    #[inline]
    pub fn version(&self) -> u64 {
        self.version.load(Relaxed)
    }

    /// Readers wait while `change` makes new settings of the present ones. Gives the old and the new.
    pub fn replace<E>(
        &self,
        change: impl FnOnce(&Settings) -> Result<Arc<Settings>, E>,
    ) -> Result<(Arc<Settings>, Arc<Settings>), E> {
        let mut settings = self.settings.write();
        let new = change(&settings)?;
        self.version.fetch_add(1, Relaxed);
        Ok((std::mem::replace(&mut *settings, Arc::clone(&new)), new))
    }
}
