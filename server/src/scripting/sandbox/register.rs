//! What a library sees while it loads: `register_function`, `log` and the versions.

use super::define::{NOTHING, refuse, set_field};
use super::redis;
use crate::scripting::facts::Flags;
use crate::scripting::functions::Function;
use crate::scripting::lua::{Frame, Kept, Outcome, Raised, Result, Slot, Stack, Value};
use crate::scripting::task::Task;

/// `name` is `redis` or `server`. Errors use the one that the library chose.
pub fn push_api(lua: &mut Frame, name: &str) -> Result<Slot> {
    let api = lua.push_table(0, 0)?;
    redis::add_log_and_versions(lua, api)?;
    set_field(lua, api, "register_function", |lua| {
        lua.push_bytes(name.as_bytes())?;
        lua.push_closure(register_function)
    })?;
    Ok(api)
}

fn register_function(lua: &mut Frame) -> Outcome {
    let api = lua.push_captured()?;
    lua.with_task(|lua, task| {
        let mut call = Arguments { lua, api };
        let Task::Loading(registration) = task else {
            return Err(call.refuse("{} can only be called on FUNCTION LOAD command"));
        };
        let (function, callback) = match call.lua.argument_count() {
            1 => call.named()?,
            2 => call.positional()?,
            _ => return Err(call.refuse("wrong number of arguments to {}")),
        };
        let number = registration.add(function).map_err(|reason| call.refuse(reason))?;
        let compiled = lua.push_kept(Kept::Compiled)?;
        lua.push_copy(callback)?;
        lua.store_element(compiled, number)?;
        NOTHING
    })
}

struct Arguments<'a, 'f> {
    lua: &'a mut Stack<'f>,
    /// The slot of the name by which the library knows the API.
    api: Slot,
}

impl Arguments<'_, '_> {
    /// `{}` stands for the name of this function.
    fn refuse(&mut self, reason: &str) -> Raised {
        let api = self.lua.bytes_at(self.api).unwrap_or_default().escape_ascii();
        let reason = reason.replace("{}", &format!("{api}.register_function"));
        refuse(self.lua, &format!("ERR {reason}"))
    }

    fn text(&mut self, slot: Slot, reason: &str) -> Result<Box<[u8]>> {
        let text = self.lua.bytes_at(slot).map(Box::from);
        text.ok_or_else(|| self.refuse(reason))
    }

    fn expect(&mut self, slot: Slot, kind: Value, reason: &str) -> Result {
        if self.lua.get(slot) == kind { Ok(()) } else { Err(self.refuse(reason)) }
    }

    /// Gives the function, and the slot of its callback.
    fn positional(&mut self) -> Result<(Function, Slot)> {
        let name = self.text(1, "first argument to {} must be a string")?;
        self.expect(2, Value::Function, "second argument to {} must be a function")?;
        Ok((Function { name, ..Function::default() }, 2))
    }

    fn named(&mut self) -> Result<(Function, Slot)> {
        let reason = "calling {} with a single argument is only applicable to Lua table \
                      (representing named arguments).";
        self.expect(1, Value::Table, reason)?;
        let (mut function, mut name, api) = (Function::default(), None, self.api);
        let callback = self.lua.push_nil()?;
        self.lua.all_pairs(1, |lua, key, value| {
            let mut call = Arguments { lua, api };
            let key = call.text(key, "named argument key given to {} is not a string")?;
            match &key.to_ascii_lowercase()[..] {
                b"function_name" => {
                    let reason = "function_name argument given to {} must be a string";
                    name = Some(call.text(value, reason)?);
                }
                b"description" => {
                    let reason = "description argument given to {} must be a string";
                    function.description = Some(call.text(value, reason)?);
                }
                b"callback" => {
                    let reason = "callback argument given to {} must be a function";
                    call.expect(value, Value::Function, reason)?;
                    call.lua.replace(callback);
                }
                b"flags" => function.flags |= call.flags(value)?,
                _ => return Err(call.refuse("unknown argument given to {}")),
            }
            Ok(true)
        })?;
        function.name = name.ok_or_else(|| self.refuse("{} must get a function name argument"))?;
        self.expect(callback, Value::Function, "{} must get a callback argument")?;
        Ok((function, callback))
    }

    fn flags(&mut self, list: Slot) -> Result<Flags> {
        let reason = "flags argument to {} must be a table representing function flags";
        self.expect(list, Value::Table, reason)?;
        let mut flags = Flags::empty();
        for index in 1.. {
            let element = self.lua.push_element(list, index)?;
            let flag = match self.lua.get(element) {
                Value::Nil => break,
                Value::String(name) => Flags::named(&name.to_ascii_lowercase()),
                _ => None,
            };
            flags |= flag.ok_or_else(|| self.refuse("unknown flag given"))?;
            self.lua.pop();
        }
        Ok(flags)
    }
}
