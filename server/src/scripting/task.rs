//! What an interpreter is doing, as its native functions see it.

use std::time::Instant;

use ahash::AHashSet;

use super::functions::{BAD_NAME, Function, is_valid_name};
use super::run::Run;

pub enum Task<'t, 'r, 'a> {
    /// No code of the user's runs.
    Upkeep,
    Loading(&'t mut Registration),
    Running(&'t mut Run<'r, 'a>),
}

impl Task<'_, '_, '_> {
    /// Called every so often.
    pub fn may_go_on(&mut self) -> bool {
        match self {
            Self::Upkeep => true,
            Self::Loading(registration) => {
                registration.deadline.is_none_or(|deadline| Instant::now() < deadline)
            }
            Self::Running(run) => run.may_go_on(),
        }
    }
}

/// Gathers the functions that a library's code registers.
pub struct Registration {
    pub functions: Vec<Function>,
    /// In lower case.
    names: AHashSet<Vec<u8>>,
    /// The number under which the interpreter keeps the first function. The others follow.
    first_number: i32,
    bytes_left: usize,
    /// `None` for a library that has loaded before, and so is known to end.
    deadline: Option<Instant>,
}

impl Registration {
    pub fn new(first_number: i32, bytes_left: usize, deadline: Option<Instant>) -> Self {
        Self { functions: Vec::new(), names: AHashSet::new(), first_number, bytes_left, deadline }
    }

    /// Whether this only makes another copy of a library, which is to go unnoticed.
    pub fn is_repeat(&self) -> bool {
        self.deadline.is_none()
    }

    /// Gives the function's number, or why it is refused.
    pub fn add(&mut self, function: Function) -> Result<i32, &'static str> {
        if !is_valid_name(&function.name) {
            return Err(BAD_NAME);
        }
        if !self.names.insert(function.name.to_ascii_lowercase()) {
            return Err("Function already exists in the library");
        }
        let too_large = "the functions need more memory than lua-memory-limit allows";
        self.bytes_left = self.bytes_left.checked_sub(function.bytes()).ok_or(too_large)?;
        self.functions.push(function);
        Ok(self.first_number + self.functions.len() as i32 - 1)
    }
}
