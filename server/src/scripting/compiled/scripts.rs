//! Compiled scripts are never removed one by one. Once too many are dead weight, the whole
//! interpreter is dropped.

use std::sync::Arc;

use ahash::AHashMap;
use ebbcache_engine::error::{CommandError, Result};

use crate::scripting::busy::Kind;
use crate::scripting::facts::Facts;
use crate::scripting::interpreter::Interpreter;
use crate::scripting::run::Callee;
use crate::scripting::scripts::{Digest, Script, digest_of, parse_digest};
use crate::scripting::shebang::split_script;

pub const NO_SCRIPT: CommandError =
    CommandError::new("NOSCRIPT No matching script. Please use EVAL.");

/// How a request names its script.
#[derive(Clone, Copy)]
pub enum Named<'a> {
    Source(&'a [u8]),
    Digest(&'a [u8]),
}

#[derive(Clone)]
pub struct CompiledScript {
    pub script: Arc<Script>,
    number: i32,
}

impl CompiledScript {
    #[inline]
    pub fn callee(&self) -> Callee<'_> {
        let Script { digest, facts, .. } = &*self.script;
        Callee { kind: Kind::Script, name: digest, number: self.number, facts: *facts }
    }
}

#[derive(Default)]
pub struct CompiledScripts {
    by_digest: AHashMap<Digest, CompiledScript>,
    by_source: AHashMap<Arc<[u8]>, CompiledScript>,
    /// Of all that were ever compiled here.
    pub source_bytes: usize,
}

impl CompiledScripts {
    #[inline]
    pub fn find(&self, named: Named) -> Option<&CompiledScript> {
        let found = match named {
            Named::Source(source) => self.by_source.get(source),
            Named::Digest(digest) => self.by_digest.get(&parse_digest(digest)?),
        };
        found.filter(|compiled| !compiled.script.is_gone())
    }

    /// Compiles a script, and lists it with the server if it is named by its source. One that
    /// `stays` is never evicted.
    #[cold]
    pub fn admit(
        &mut self,
        interpreter: &mut Interpreter,
        named: Named,
        stays: bool,
    ) -> Result<CompiledScript> {
        let (server, found) = (interpreter.server, self.find(named).cloned());
        let (scripts, is_new) = (&server.scripting.scripts, found.is_none());
        let CompiledScript { script, number } = match (found, named) {
            (Some(compiled), _) => compiled,
            (None, Named::Digest(digest)) => {
                let script =
                    parse_digest(digest).and_then(|it| scripts.get(&it)).ok_or(NO_SCRIPT)?;
                let (number, _) = interpreter.compile_script(split_script(&script.source)?.1)?;
                return Ok(self.remember(CompiledScript { script, number }));
            }
            (None, Named::Source(source)) => {
                let (flags, code) = split_script(source)?;
                let (number, risks) = interpreter.compile_script(code)?;
                let script =
                    Arc::new(Script::new(digest_of(source), source, Facts { flags, risks }));
                CompiledScript { script, number }
            }
        };
        let taken = server.scripting.functions.totals().bytes;
        let bytes_max = server.settings().script_sources_bytes_max().saturating_sub(taken);
        let compiled = CompiledScript { script: scripts.add(script, stays, bytes_max), number };
        let compiled = if is_new { self.remember(compiled) } else { compiled };
        if stays && compiled.script.is_gone() {
            return Err(CommandError::new(
                "OOM there is no room for more scripts; use SCRIPT FLUSH",
            ));
        }
        Ok(compiled)
    }

    fn remember(&mut self, compiled: CompiledScript) -> CompiledScript {
        self.source_bytes += compiled.script.bytes();
        self.by_digest.insert(compiled.script.digest, compiled.clone());
        self.by_source.insert(Arc::clone(&compiled.script.source), compiled.clone());
        compiled
    }
}
