//! Finds the interpreter for a request, and the code in it.

use std::cell::RefCell;
use std::sync::Arc;

use ebbcache_engine::dispatch::Context;
use ebbcache_engine::error::{CommandError, Result};
use ebbcache_protocol::Reply;
use parking_lot::Mutex;
use smallvec::SmallVec;

use super::compiled::{CompiledLibraries, CompiledScripts, Named};
use super::facts::{Facts, Risks};
use super::functions::Library;
use super::interpreter::{Interpreter, SLACK_BYTES};
use super::lua::Halt;
use super::run::Invocation;
use super::scripts::{Digest, parse_digest};
use super::shebang::split_script;
use crate::server::Server;

/// A worker's compiled code leaves the rest of the memory limit to the script that is running.
const COMPILED_SHARE: usize = 4;
/// Libraries' variables that take more than this share are to blame for a lack of memory.
const VARIABLES_SHARE: usize = 2;

pub const NO_FUNCTION: CommandError = CommandError::new("ERR Function not found");

thread_local! {
    /// Borrowed while a script runs. It only lets other commands run beneath it while they get
    /// `BUSY`, and no command that is allowed then runs Lua.
    static OWN: RefCell<Option<Machine>> = const { RefCell::new(None) };
}

/// For the libraries that may change their variables. Only the holder of the wide token runs it.
static SHARED: Mutex<Option<Machine>> = Mutex::new(None);

/// An interpreter, with the code that it has.
struct Machine {
    interpreter: Interpreter,
    scripts: CompiledScripts,
    libraries: CompiledLibraries,
    /// `Scripts::flushes` when it was made.
    flushes: u64,
}

impl Machine {
    #[inline]
    fn ready<'m>(place: &'m mut Option<Self>, server: &'static Server) -> &'m mut Self {
        let machine = place.get_or_insert_with(|| {
            let (scripts, libraries) = Default::default();
            let flushes = server.scripting.scripts.flushes();
            Self { interpreter: Interpreter::new(server), scripts, libraries, flushes }
        });
        machine.interpreter.follow_settings();
        machine.libraries.drop_gone(&mut machine.interpreter);
        machine
    }

    /// Copies the library first, if need be.
    fn call(
        &mut self,
        cx: &mut Context,
        library: &Arc<Library>,
        name: &[u8],
        invocation: &Invocation,
        reply: &mut Reply,
    ) -> Result<bool> {
        if !self.libraries.has(library) {
            self.libraries.add(&mut self.interpreter, library)?;
        }
        let callee = self.libraries.find(name).ok_or(NO_FUNCTION)?;
        self.interpreter.run(cx, &callee, invocation, reply)
    }
}

/// The worker's own holds nothing that cannot be made again, so it is dropped once it is too full,
/// and after `SCRIPT FLUSH`.
#[inline]
fn with_own<R>(server: &'static Server, work: impl FnOnce(&mut Machine) -> R) -> R {
    OWN.with_borrow_mut(|place| {
        place.take_if(|machine| machine.flushes != server.scripting.scripts.flushes());
        let machine = Machine::ready(place, server);
        let result = work(machine);
        machine.interpreter.tidy_up();
        if machine.interpreter.keeps_more_than_share(COMPILED_SHARE)
            || machine.interpreter.is_short_of_numbers()
            || machine.scripts.source_bytes > 2 * server.scripting.scripts.bytes() + SLACK_BYTES
        {
            *place = None;
        }
        result
    })
}

pub fn with_interpreter<R>(server: &'static Server, work: impl FnOnce(&mut Interpreter) -> R) -> R {
    with_own(server, |machine| work(&mut machine.interpreter))
}

/// Gives this worker's memory back without waiting for its next script.
pub fn drop_own_interpreter() {
    OWN.set(None);
}

/// Gives back the memory of the variables of libraries that are gone.
pub fn tidy_shared_interpreter() {
    let Some(mut place) = SHARED.try_lock() else { return };
    let Some(Machine { interpreter, libraries, .. }) = &mut *place else { return };
    libraries.drop_gone(interpreter);
    if libraries.is_empty() { *place = None } else { interpreter.collect_garbage() }
}

/// Nothing is known of the worker's own interpreter while a script is running in it.
#[inline]
fn ask_own<R>(question: impl FnOnce(&Machine) -> Option<R>) -> Option<R> {
    OWN.with(|own| question(own.try_borrow().ok()?.as_ref()?))
}

/// They follow from the script's text alone, so they still hold if it is flushed and loaded again
/// before it runs.
#[inline]
pub fn facts_of_script(server: &Server, named: Named) -> Facts {
    let compiled = ask_own(|own| own.scripts.find(named).map(|it| it.script.facts));
    compiled.unwrap_or_else(|| match named {
        Named::Digest(digest) => {
            let script = parse_digest(digest).and_then(|it| server.scripting.scripts.get(&it));
            script.map_or(Facts::UNKNOWN, |script| script.facts)
        }
        Named::Source(source) => {
            Facts { flags: split_script(source).ok().and_then(|it| it.0), ..Facts::UNKNOWN }
        }
    })
}

/// Runs a script and writes its reply. False if that has an error in it, which has been counted.
#[inline]
pub fn evaluate(
    server: &'static Server,
    cx: &mut Context,
    named: Named,
    invocation: &Invocation,
    reply: &mut Reply,
) -> Result<bool> {
    with_own(server, |Machine { interpreter, scripts, .. }| {
        let admitted;
        let compiled = match scripts.find(named) {
            Some(compiled) => compiled,
            None => {
                admitted = scripts.admit(interpreter, named, false)?;
                &admitted
            }
        };
        server.scripting.scripts.touch(&compiled.script);
        interpreter.run(cx, &compiled.callee(), invocation, reply)
    })
}

pub fn load_script(server: &'static Server, source: &[u8]) -> Result<Digest> {
    with_own(server, |Machine { interpreter, scripts, .. }| {
        Ok(scripts.admit(interpreter, Named::Source(source), true)?.script.digest)
    })
}

#[inline]
fn lower_case(name: &[u8]) -> SmallVec<[u8; 64]> {
    let mut name = SmallVec::from_slice(name);
    name.make_ascii_lowercase();
    name
}

/// Of the function as it is now. It may be replaced before it runs.
#[inline]
pub fn facts_of_function(server: &Server, name: &[u8]) -> Option<Facts> {
    let (name, functions) = (lower_case(name), &server.scripting.functions);
    let copied = ask_own(|Machine { libraries, .. }| {
        libraries.find(&name).filter(|_| libraries.is_current(functions)).map(|it| it.facts)
    });
    copied.or_else(|| functions.find(&name).map(|(library, at)| library.functions[at].facts()))
}

/// As `evaluate`, for a function. `begin` is called once it is certain that this is the attempt
/// that runs, and gives the lists.
#[inline]
pub fn call_function<'i>(
    server: &'static Server,
    cx: &mut Context,
    name: &[u8],
    begin: impl FnOnce(&Context, bool) -> Result<Invocation<'i>>,
    reply: &mut Reply,
) -> Result<bool> {
    // The locks were chosen for the function that had this name a moment ago.
    let begin = |cx: &Context, risks: Option<Risks>| match risks {
        Some(risks) if risks.contains(Risks::OTHER_KEYS) && !cx.holds_token() => {
            Err(CommandError::NotYet)
        }
        _ => begin(cx, risks.is_some()),
    };
    let name = lower_case(name);
    with_own(server, |own| {
        if let Some(callee) = own.libraries.find(&name) {
            let invocation = begin(cx, Some(callee.facts.risks))?;
            return own.interpreter.run(cx, &callee, &invocation, reply);
        }
        let found = server.scripting.functions.find(&name);
        let risks = found.as_ref().map(|(library, index)| library.functions[*index].risks);
        let (invocation, (library, _)) = (begin(cx, risks)?, found.ok_or(NO_FUNCTION)?);
        let mut call =
            |machine: &mut Machine| machine.call(cx, &library, &name, &invocation, reply);
        match risks.is_some_and(|risks| risks.contains(Risks::KEEPS_STATE)) {
            true => with_shared(server, &library, call),
            false => call(own),
        }
    })
}

fn with_shared<R>(
    server: &'static Server,
    library: &Library,
    work: impl FnOnce(&mut Machine) -> R,
) -> R {
    let mut place = SHARED.lock();
    let machine = Machine::ready(&mut place, server);
    let result = work(machine);
    let Machine { interpreter, libraries, .. } = machine;
    if interpreter.tidy_up() == Some(Halt::OutOfMemory)
        && interpreter.keeps_more_than_share(VARIABLES_SHARE)
    {
        let name = library.name.escape_ascii();
        tracing::warn!("library {name} starts afresh: its variables are past lua-memory-limit");
        libraries.drop_where(interpreter, |other| std::ptr::eq(other, library));
        interpreter.collect_garbage();
    }
    result
}
