//! Proves, where it can, that a script touches only the keys that it was given in `KEYS`. Such a
//! script needs no wide token, and so runs in parallel with others.
//!
//! The proof works on tokens and ignores scopes. It holds if:
//! - `KEYS` is only ever read, and nothing could reach it or `redis.call` under another name;
//! - each use of `redis.call` or `redis.pcall`, or of a local that only ever holds one, is a call
//!   that names a command literally, and that command locks only its keys;
//! - each key in those calls is `KEYS[...]`, or a local that only ever holds one.
//!
//! Whatever is not understood fails the proof, which costs only the parallelism.
//! Cost: linear in the source.

use std::collections::HashMap;
use std::ops::Range;

use ebbcache_engine::dispatch::{Keys, Locking, Registry};

use super::lexer::Lexer;
use super::lexer::Token::{self, Name, Symbol};
use crate::scripting::scripts::Proven;

/// Longer scripts are not examined, since their tokens would take much memory.
const SOURCE_BYTES_MAX: usize = 256 << 10;
/// Enough further arguments to show any key that a call's last expression could add.
const EXTRA_ARGUMENTS: usize = 4;

/// What a variable holds, wherever it is bound.
#[derive(Clone, Copy, PartialEq)]
enum Holds {
    Key,
    Caller,
    Anything,
}

struct Code<'s> {
    tokens: Vec<Token<'s>>,
    /// For each token, the position after it; for an opening bracket, after its partner.
    ends: Vec<usize>,
    /// For each position, whether a variable that ends just before it is being assigned.
    assigns: Vec<bool>,
    /// What each binding gives its variable, by the position of the name.
    bindings: HashMap<usize, Holds>,
    variables: HashMap<&'s [u8], Holds>,
    /// Where `redis.call` is the value of a `local`.
    named_callers: HashMap<usize, &'s [u8]>,
}

pub fn prove(source: &[u8], registry: &Registry) -> Proven {
    if source.len() > SOURCE_BYTES_MAX {
        return Proven::default();
    }
    let code = Code::new(source);
    let mut positions = 0..code.tokens.len();
    let is_confined = positions.clone().all(|at| code.is_harmless(at, registry));
    let only_reads_argv =
        positions.all(|at| code.variable(at) != Some(b"ARGV") || code.only_reads(at));
    Proven { is_confined, only_reads_lists: is_confined && only_reads_argv }
}

/// The structure.
impl<'s> Code<'s> {
    fn new(source: &'s [u8]) -> Self {
        let tokens: Vec<_> = Lexer::new(source).collect();
        let (mut ends, mut open) = (Vec::from_iter(1..=tokens.len()), Vec::new());
        for (at, token) in tokens.iter().enumerate() {
            match token {
                Symbol(b"(" | b"[" | b"{") => open.push(at),
                Symbol(b")" | b"]" | b"}") => ends[open.pop().unwrap_or(at)] = at + 1,
                _ => {}
            }
        }
        let (bindings, variables, named_callers) = Default::default();
        let mut code =
            Self { tokens, ends, assigns: Vec::new(), bindings, variables, named_callers };
        code.find_assignments();
        code.find_bindings();
        code
    }

    /// Past either end, a `;`.
    fn token(&self, at: usize) -> Token<'s> {
        self.tokens.get(at).copied().unwrap_or(Symbol(b";"))
    }

    fn end(&self, at: usize) -> usize {
        self.ends.get(at).copied().unwrap_or(at + 1)
    }

    /// The name at a position, unless it is a field's.
    fn variable(&self, at: usize) -> Option<&'s [u8]> {
        match (self.token(at.wrapping_sub(1)), self.token(at)) {
            (Symbol(b"." | b":"), _) => None,
            (_, Name(name)) => Some(name),
            _ => None,
        }
    }

    /// Works backwards from each `=` through a list such as `a, b.c, f()[d]`.
    fn find_assignments(&mut self) {
        let len = self.tokens.len();
        // Whether only fields, indexes and calls stand between a position and an assigned end.
        let mut leads_there = vec![false; len + 3];
        self.assigns = vec![false; len + 3];
        for at in (0..len).rev() {
            self.assigns[at] = match self.token(at) {
                Symbol(b"=") => true,
                Symbol(b",") => leads_there[self.end(at + 1)],
                _ => false,
            };
            leads_there[at] = match self.token(at) {
                Symbol(b"." | b":") => leads_there[at + 2],
                Symbol(b"(" | b"[" | b"{") | Token::String(_) => leads_there[self.end(at)],
                _ => self.assigns[at],
            };
        }
    }

    /// The positions of the names in `a, b, c`.
    fn name_list(&self, first: usize) -> std::iter::StepBy<Range<usize>> {
        let last = (first..).step_by(2).find(|at| self.token(at + 1) != Symbol(b","));
        (first..last.unwrap_or(first) + 1).step_by(2)
    }

    fn find_bindings(&mut self) {
        for at in 0..self.tokens.len() {
            match self.token(at) {
                Name(b"local") => self.bind_locals(at + 1),
                Name(b"for") => self.bind_to_anything(self.name_list(at + 1)),
                Name(b"function") => {
                    let open = (at..self.tokens.len()).find(|at| self.token(*at) == Symbol(b"("));
                    self.bind_to_anything(at + 1..self.end(open.unwrap_or(at)));
                }
                _ if self.assigns[at + 1] => self.bind_to_anything(at..at + 1),
                _ => {}
            }
        }
        // A method binds this one without naming it.
        self.variables.insert(b"self", Holds::Anything);
        for (&at, &holds) in &self.bindings {
            if let Some(name) = self.variable(at) {
                let known = self.variables.entry(name).or_insert(holds);
                *known = if *known == holds { holds } else { Holds::Anything };
            }
        }
    }

    fn bind_to_anything(&mut self, names: impl Iterator<Item = usize>) {
        names.for_each(|at| _ = self.bindings.entry(at).or_insert(Holds::Anything));
    }

    /// Follows `local a, b = x, y` for as long as the values are simple.
    fn bind_locals(&mut self, first: usize) {
        let names = self.name_list(first);
        let (mut before, mut separator) = (first + 2 * names.len() - 1, Symbol(b"="));
        for at in names.clone() {
            let value = before + 1..self.simple_value_end(before + 1);
            if self.token(before) != separator || self.continues_expression(value.end) {
                break;
            }
            if self.is_element_of_keys(value.clone()) {
                self.bindings.insert(at, Holds::Key);
            } else if let (true, Name(name)) = (self.is_caller(value.start), self.token(at)) {
                self.bindings.insert(at, Holds::Caller);
                self.named_callers.insert(value.start, name);
            }
            (before, separator) = (value.end, Symbol(b","));
        }
        self.bind_to_anything(names);
    }

    /// The end of `a`, `a.b`, `a[...]` or `a(...)`.
    fn simple_value_end(&self, start: usize) -> usize {
        match (self.token(start), self.token(start + 1)) {
            (Name(b"function" | b"not") | Symbol(_), _) => start,
            (Name(_), Symbol(b".")) => start + 3,
            (Name(_), Symbol(b"[" | b"(")) => self.end(start + 1),
            _ => start + 1,
        }
    }

    fn continues_expression(&self, at: usize) -> bool {
        match self.token(at) {
            Name(name) => matches!(name, b"and" | b"or" | b"not"),
            token => !matches!(token, Symbol(b"," | b";")),
        }
    }
}

/// The proof.
impl Code<'_> {
    fn is_element_of_keys(&self, value: Range<usize>) -> bool {
        self.token(value.start) == Name(b"KEYS")
            && self.token(value.start + 1) == Symbol(b"[")
            && self.end(value.start + 1) == value.end
    }

    fn is_caller(&self, at: usize) -> bool {
        matches!(
            [self.token(at), self.token(at + 1), self.token(at + 2)],
            [Name(b"redis"), Symbol(b"."), Name(b"call" | b"pcall")]
        )
    }

    fn holds(&self, name: &[u8]) -> Option<Holds> {
        self.variables.get(name).copied()
    }

    fn is_harmless(&self, at: usize, registry: &Registry) -> bool {
        let Some(name) = self.variable(at) else { return true };
        match name {
            // A local named `_VERSION` would be a global string outside its scope.
            b"_G" | b"_VERSION" | b"load" | b"loadstring" => false,
            b"KEYS" | b"redis" if self.holds(name).is_some() => false,
            b"KEYS" => self.only_reads(at),
            b"redis" if self.is_caller(at) => match self.named_callers.get(&at) {
                Some(name) => self.holds(name) == Some(Holds::Caller),
                None => self.is_call_on_declared_keys(at + 3, registry),
            },
            b"redis" => self.token(at + 1) == Symbol(b"."),
            _ if self.holds(name) == Some(Holds::Caller) && !self.bindings.contains_key(&at) => {
                self.is_call_on_declared_keys(at + 1, registry)
            }
            _ => true,
        }
    }

    /// Whether this use of a list neither changes it nor lets it go elsewhere.
    fn only_reads(&self, at: usize) -> bool {
        if self.token(at + 1) == Symbol(b"[") {
            return !self.assigns[self.end(at + 1)];
        }
        self.token(at.wrapping_sub(1)) == Symbol(b"#")
            || self.unpacks(at.wrapping_sub(2), self.token(at))
    }

    /// Whether `unpack(list)` stands here, and means what it usually does.
    fn unpacks(&self, at: usize, list: Token) -> bool {
        self.variable(at) == Some(b"unpack")
            && self.holds(b"unpack").is_none()
            && self.tokens[at + 1..].starts_with(&[Symbol(b"("), list, Symbol(b")")])
    }

    fn is_key(&self, value: Range<usize>) -> bool {
        match self.tokens[value.clone()] {
            [Name(name)] => self.holds(name) == Some(Holds::Key),
            [_, _, _, _] if self.unpacks(value.start, Name(b"KEYS")) => true,
            _ => self.is_element_of_keys(value),
        }
    }

    fn arguments(&self, open: usize) -> Option<Vec<Range<usize>>> {
        let (close, mut arguments) = (self.end(open) - 1, Vec::new());
        let (mut start, mut at) = (open + 1, open + 1);
        while at < close {
            match self.token(at) {
                // Its body could have commas of its own.
                Name(b"function") => return None,
                Symbol(b",") => arguments.push(std::mem::replace(&mut start, at + 1)..at),
                _ => {}
            }
            at = self.end(at);
        }
        arguments.push(start..close);
        (self.token(open) == Symbol(b"(") && start < close).then_some(arguments)
    }

    fn is_call_on_declared_keys(&self, open: usize, registry: &Registry) -> bool {
        let Some(arguments) = self.arguments(open) else { return false };
        let literal = |value: &Range<usize>| match self.tokens[value.clone()] {
            [Token::String(text)] => text,
            _ => b"",
        };
        let mut request: Vec<_> = arguments.iter().map(literal).collect();
        let mut are_keys: Vec<_> = arguments.iter().map(|it| self.is_key(it.clone())).collect();
        let Some(command) = registry.lookup(&request) else { return false };
        let last = &self.tokens[arguments[arguments.len() - 1].clone()];
        if let [.., Symbol(b")" | b"}" | b"...")] | [_, .., Token::String(_)] = last {
            // A call or `...` gives any number of values. If one is a key, it is `unpack(KEYS)`.
            request.extend([&b""[..]; EXTRA_ARGUMENTS]);
            are_keys.resize(request.len(), are_keys[arguments.len() - 1]);
        }
        matches!(command.locking, Locking::Keys)
            && command.handler.is_some()
            && command.key_specs().iter().all(|spec| {
                matches!(spec.keys, Keys::Range { .. })
                    && spec.keys.positions(&request).all(|at| are_keys[at])
            })
    }
}
