//! A copy of a library is made by running its code again. That code has no globals and no keys to
//! read, so every copy comes out the same.

use std::sync::Arc;

use ahash::AHashMap;
use ebbcache_engine::error::Result;

use crate::scripting::busy::Kind;
use crate::scripting::functions::{Functions, Library};
use crate::scripting::interpreter::Interpreter;
use crate::scripting::run::Callee;
use crate::scripting::shebang::split_library;

struct CompiledFunction {
    library: Arc<Library>,
    index: usize,
    number: i32,
}

#[derive(Default)]
pub struct CompiledLibraries {
    /// By the name in lower case.
    functions: AHashMap<Vec<u8>, CompiledFunction>,
    /// `Functions::removals` when the libraries that are gone were last dropped.
    removals: u64,
}

impl CompiledLibraries {
    pub fn is_empty(&self) -> bool {
        self.functions.is_empty()
    }

    /// Whether none of its libraries is gone.
    #[inline]
    pub fn is_current(&self, functions: &Functions) -> bool {
        self.removals == functions.removals()
    }

    #[inline]
    pub fn find(&self, lower_case_name: &[u8]) -> Option<Callee<'_>> {
        let CompiledFunction { library, index, number } = self.functions.get(lower_case_name)?;
        let function = &library.functions[*index];
        Some(Callee {
            kind: Kind::Function,
            name: &function.name,
            number: *number,
            facts: function.facts(),
        })
    }

    pub fn has(&self, library: &Arc<Library>) -> bool {
        let first = self.functions.get(&library.functions[0].name.to_ascii_lowercase());
        first.is_some_and(|function| Arc::ptr_eq(&function.library, library))
    }

    #[cold]
    pub fn add(&mut self, interpreter: &mut Interpreter, library: &Arc<Library>) -> Result {
        let numbers = interpreter.copy_library(split_library(&library.source)?.1)?;
        for (index, (function, number)) in library.functions.iter().zip(numbers).enumerate() {
            let compiled = CompiledFunction { library: Arc::clone(library), index, number };
            if let Some(gone) = self.functions.insert(function.name.to_ascii_lowercase(), compiled)
            {
                interpreter.forget(gone.number);
            }
        }
        Ok(())
    }

    #[inline]
    pub fn drop_gone(&mut self, interpreter: &mut Interpreter) {
        let removals = interpreter.server.scripting.functions.removals();
        if std::mem::replace(&mut self.removals, removals) != removals {
            self.drop_where(interpreter, Library::is_gone);
        }
    }

    #[cold]
    pub fn drop_where(&mut self, interpreter: &mut Interpreter, goes: impl Fn(&Library) -> bool) {
        let dropped = self.functions.extract_if(|_, function| goes(&function.library));
        dropped.for_each(|(_, function)| interpreter.forget(function.number));
    }
}
