//! How a native function fails, with the texts that Lua's own libraries give.

use std::ffi::{CStr, c_char, c_int};
use std::fmt;
use std::io::Write;
use std::mem::MaybeUninit;

use mlua_sys as ffi;

use super::heap::Halt;
use super::stack::{Raised, Result, Slot, Stack};

const MESSAGE_BYTES_MAX: usize = 255;
/// How many calls up an error's line is looked for.
const LEVELS_MAX: c_int = 8;

/// A function that is running.
struct Caller {
    /// What the code that called it calls it.
    name: Vec<u8>,
    is_method: bool,
    chunk: Vec<u8>,
    /// Negative for one in C.
    line: c_int,
}

impl Stack<'_> {
    /// Level 0 is this function.
    fn caller(&self, level: c_int) -> Option<Caller> {
        let mut info = MaybeUninit::<ffi::lua_Debug>::zeroed();
        // SAFETY: all zeros is a valid record, and Lua fills it with C strings or nulls.
        unsafe {
            let info = info.assume_init_mut();
            let text = |text: *const c_char| {
                if text.is_null() { b"?" } else { CStr::from_ptr(text).to_bytes() }
            };
            let found = ffi::lua_getstack(self.state, level, info) != 0
                && ffi::lua_getinfo(self.state, c"nSl".as_ptr(), info) != 0;
            found.then(|| Caller {
                name: text(info.name).into(),
                is_method: text(info.namewhat) == b"method",
                chunk: text(info.short_src.as_ptr()).into(),
                line: info.currentline,
            })
        }
    }

    /// The line at which the nearest caller from the named chunk stands.
    pub fn line_in(&self, chunk: &str) -> Option<c_int> {
        let mut callers = (0..LEVELS_MAX).map_while(|level| self.caller(level));
        callers.find(|caller| caller.chunk == chunk.as_bytes()).map(|caller| caller.line)
    }

    /// The error is the value on top of the stack.
    #[cold]
    pub fn raise(&self) -> Raised {
        self.shared.message.set(None);
        Raised(())
    }

    #[cold]
    pub fn fail_without_line(&self, message: &[u8]) -> Raised {
        self.shared.message.set(Some(message.into()));
        Raised(())
    }

    /// The message is cut short if need be, and gets the script's line in front.
    #[cold]
    pub fn fail(&self, message: fmt::Arguments) -> Raised {
        let caller = self.caller(1).filter(|caller| caller.line > 0);
        let place = caller.map(|it| [it.chunk, format!(":{}: ", it.line).into()].concat());
        let mut text = [0; MESSAGE_BYTES_MAX];
        let mut rest = &mut text[..];
        _ = rest.write_fmt(message);
        let len = MESSAGE_BYTES_MAX - rest.len();
        self.fail_without_line(&[&place.unwrap_or_default(), &text[..len]].concat())
    }

    #[cold]
    pub fn bad_argument(&self, position: Slot, reason: impl fmt::Display) -> Raised {
        let Some(Caller { name, is_method, .. }) = self.caller(0) else {
            return self.fail(format_args!("bad argument #{position} ({reason})"));
        };
        let name = name.escape_ascii();
        match position - Slot::from(is_method) {
            0 if is_method => self.fail(format_args!("calling '{name}' on bad self ({reason})")),
            position => self.fail(format_args!("bad argument #{position} to '{name}' ({reason})")),
        }
    }

    /// Ends the script with an error that it cannot catch.
    #[cold]
    pub fn halt(&self, halt: Halt) -> Raised {
        self.shared.heap.halt.set(Some(halt));
        Raised(())
    }

    #[inline]
    pub fn check_halt(&self) -> Result {
        self.shared.heap.halt.get().map_or(Ok(()), |_| Err(Raised(())))
    }
}
