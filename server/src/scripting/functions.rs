//! The function libraries that the server has.
//!
//! Workers keep their own compiled copies, so calling a known function takes no lock here. A library
//! never changes: it is replaced, and marked as gone.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};

use ahash::{AHashMap, AHashSet};
use ebbcache_engine::error::{CommandError, Result};
use parking_lot::RwLock;

use super::facts::{Facts, Flags, Risks};

/// About what the entries for a library, or for a function, take.
const OVERHEAD_BYTES: usize = 200;

/// Redis says this of a function's name too.
pub const BAD_NAME: &str = "Library names can only contain letters, numbers, or underscores(_) and \
                            must be at least one character long";

pub fn is_valid_name(name: &[u8]) -> bool {
    !name.is_empty() && name.iter().all(|&byte| byte.is_ascii_alphanumeric() || byte == b'_')
}

#[derive(Default)]
pub struct Function {
    /// Calls may spell it in any letter case.
    pub name: Box<[u8]>,
    pub description: Option<Box<[u8]>>,
    pub flags: Flags,
    pub risks: Risks,
}

impl Function {
    #[inline]
    pub fn facts(&self) -> Facts {
        Facts { flags: Some(self.flags), risks: self.risks }
    }

    pub fn bytes(&self) -> usize {
        2 * self.name.len() + self.description.as_ref().map_or(0, |it| it.len()) + OVERHEAD_BYTES
    }
}

pub struct Library {
    pub name: Box<[u8]>,
    pub source: Arc<[u8]>,
    /// In the order in which its code registers them.
    pub functions: Vec<Function>,
    is_gone: AtomicBool,
}

impl Library {
    pub fn new(name: Box<[u8]>, source: &[u8], mut functions: Vec<Function>) -> Self {
        // The others would read the variables that one of them changes.
        if functions.iter().any(|it| it.risks.contains(Risks::KEEPS_STATE)) {
            functions.iter_mut().for_each(|function| function.risks = Risks::all());
        }
        Self { name, source: source.into(), functions, is_gone: false.into() }
    }

    #[inline]
    pub fn is_gone(&self) -> bool {
        self.is_gone.load(Relaxed)
    }

    fn bytes(&self) -> usize {
        let functions: usize = self.functions.iter().map(Function::bytes).sum();
        self.source.len() + functions + OVERHEAD_BYTES
    }
}

/// What becomes of the libraries that are there when others are added.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Policy {
    /// They stay, and a name that is taken is an error.
    Append,
    /// One whose name is taken goes.
    Replace,
    Flush,
}

#[derive(Clone, Copy, Default)]
pub struct Totals {
    pub libraries: usize,
    pub functions: usize,
    pub bytes: usize,
}

#[derive(Default)]
struct Catalog {
    libraries: BTreeMap<Box<[u8]>, Arc<Library>>,
    /// By the name in lower case: the library, and the function's place in it.
    functions: AHashMap<Vec<u8>, (Arc<Library>, usize)>,
    bytes: usize,
}

#[derive(Default)]
pub struct Functions {
    catalog: RwLock<Catalog>,
    removals: AtomicU64,
}

impl Functions {
    pub fn find(&self, lower_case_name: &[u8]) -> Option<(Arc<Library>, usize)> {
        self.catalog.read().functions.get(lower_case_name).cloned()
    }

    pub fn has_library(&self, name: &[u8]) -> bool {
        self.catalog.read().libraries.contains_key(name)
    }

    /// In the order of their names.
    pub fn libraries(&self) -> Vec<Arc<Library>> {
        self.catalog.read().libraries.values().cloned().collect()
    }

    pub fn sources(&self) -> Vec<Arc<[u8]>> {
        self.catalog.read().libraries.values().map(|it| Arc::clone(&it.source)).collect()
    }

    pub fn totals(&self) -> Totals {
        let Catalog { libraries, functions, bytes } = &*self.catalog.read();
        Totals { libraries: libraries.len(), functions: functions.len(), bytes: *bytes }
    }

    /// Grows after a library has been marked as gone.
    #[inline]
    pub fn removals(&self) -> u64 {
        self.removals.load(Acquire)
    }

    /// Adds all of the libraries or none. `make_room` is asked if they would then take more bytes.
    pub fn add(
        &self,
        added: Vec<Library>,
        policy: Policy,
        make_room: impl FnOnce(usize) -> bool,
    ) -> Result {
        let mut catalog = self.catalog.write();
        let leaving: Vec<_> = match policy {
            Policy::Append => Vec::new(),
            Policy::Replace => {
                added.iter().filter_map(|it| catalog.libraries.get(&it.name).cloned()).collect()
            }
            Policy::Flush => catalog.libraries.values().cloned().collect(),
        };
        catalog.check_names(&added, &leaving)?;
        let more: usize = added.iter().map(Library::bytes).sum();
        let fewer: usize = leaving.iter().map(|library| library.bytes()).sum();
        if more > fewer && !make_room(catalog.bytes + more - fewer) {
            return Err(NO_ROOM);
        }
        leaving.iter().for_each(|library| self.remove(&mut catalog, library));
        added.into_iter().for_each(|library| catalog.insert(Arc::new(library)));
        Ok(())
    }

    pub fn delete(&self, name: &[u8]) -> Result {
        let mut catalog = self.catalog.write();
        let library = catalog.libraries.get(name).cloned();
        self.remove(&mut catalog, &*library.ok_or(CommandError::new("ERR Library not found"))?);
        Ok(())
    }

    fn remove(&self, catalog: &mut Catalog, library: &Library) {
        catalog.libraries.remove(&library.name);
        for function in &library.functions {
            catalog.functions.remove(&function.name.to_ascii_lowercase());
        }
        catalog.bytes -= library.bytes();
        library.is_gone.store(true, Relaxed);
        self.removals.fetch_add(1, Release);
    }
}

pub const NO_ROOM: CommandError =
    CommandError::new("OOM there is no room for more functions; raise lua-memory-limit");

impl Catalog {
    fn check_names(&self, added: &[Library], leaving: &[Arc<Library>]) -> Result {
        let leaving: AHashSet<_> = leaving.iter().map(|library| &library.name).collect();
        let stays = |holder: &Arc<Library>| !leaving.contains(&holder.name);
        let (mut libraries, mut functions) = (AHashSet::new(), AHashSet::new());
        for Library { name, .. } in added {
            if self.libraries.get(name).is_some_and(stays) || !libraries.insert(name) {
                return Err(CommandError::quoting("ERR Library ", name, " already exists"));
            }
        }
        for Function { name, .. } in added.iter().flat_map(|library| &library.functions) {
            let key = name.to_ascii_lowercase();
            if self.functions.get(&key).is_some_and(|(it, _)| stays(it)) || !functions.insert(key) {
                return Err(CommandError::quoting("ERR Function ", name, " already exists"));
            }
        }
        Ok(())
    }

    fn insert(&mut self, library: Arc<Library>) {
        for (index, function) in library.functions.iter().enumerate() {
            self.functions
                .insert(function.name.to_ascii_lowercase(), (Arc::clone(&library), index));
        }
        self.bytes += library.bytes();
        self.libraries.insert(library.name.clone(), library);
    }
}
