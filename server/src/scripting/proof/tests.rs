use super::Prover;
use crate::commands::REGISTRY;
use crate::scripting::facts::Risks;
use crate::scripting::lua::{Frame, Lua, Result, Return};
use crate::scripting::task::Task;

/// Compiles the source, and leaves it to `prove` in the top slot.
#[track_caller]
fn risks(source: &str, prove: fn(&mut Frame, &mut Prover) -> Result<Risks>) -> Risks {
    let mut lua = Lua::new(|lua| lua.open_libraries(), |_| Ok(Return::Values(0)));
    let risks = lua.enter(Task::Upkeep, |lua| {
        assert!(lua.compile(source.as_bytes(), b"test")?, "{source}");
        prove(lua, &mut Prover::new(&REGISTRY))
    });
    risks.ok().unwrap()
}

#[track_caller]
fn of_script(source: &str) -> Risks {
    risks(source, |lua, prover| Ok(prover.risks_of_script(lua.object(lua.top()))))
}

/// Of the function that the source returns.
#[track_caller]
fn of_function(source: &str) -> Risks {
    risks(source, |lua, prover| {
        let chunk = lua.top();
        assert!(lua.call(chunk, None)?);
        Ok(prover.risks_of_function(lua.object(chunk)))
    })
}

#[track_caller]
fn check(is_confined: bool, sources: &[&str]) {
    for source in sources {
        assert_eq!(!of_script(source).contains(Risks::OTHER_KEYS), is_confined, "{source}");
    }
}

#[test]
fn calls_on_elements_of_keys_are_confined() {
    check(
        true,
        &[
            "return 1",
            "return redis.call('GET', KEYS[1])",
            "return redis.pcall([[set]], KEYS[1], ARGV[1] .. 'x', 'EX', tonumber(ARGV[2]))",
            "for i = 1, #KEYS do redis.call('del', KEYS[i]) end",
            "redis.call('mset', KEYS[1], f(1, 2), KEYS[2], 'b')",
            "return redis.call('mget', unpack(KEYS))",
            "redis.call('rpush', KEYS[1], unpack(ARGV))",
            "redis.call('select', 1) return redis.call('time')",
            "return redis.call('object', 'freq', KEYS[1])",
            "if KEYS[1] == ARGV[1] then return redis.error_reply('no'), KEYS[2] end",
        ],
    );
}

#[test]
fn keys_and_the_caller_are_followed_through_variables_loops_and_functions() {
    check(
        true,
        &[
            "local limit, key = tonumber(ARGV[1]), KEYS[1]; redis.call('incrby', key, limit)",
            "local run = server.call local key = KEYS[1] t.key = 1 run('get', key)",
            "local r, list = redis, KEYS r['call']('get', list[1])",
            "for _, key in ipairs(KEYS) do redis.call('del', key) end",
            "local key if x then key = KEYS[1] else key = KEYS[2] end redis.call('get', key)",
            "redis.call(x and 'incr' or 'decr', y and KEYS[1] or KEYS[2])",
            "local key = KEYS[1] do local key = 'x' end redis.call('get', key)",
            "local function get(key) return redis.call('get', key) end return get(KEYS[1])",
            "local function first() return KEYS[1] end redis.call('get', first())",
            "local function all(...) redis.call('del', ...) end all(KEYS[1], KEYS[2])",
            "local key = KEYS[1] pcall(function() redis.call('get', key) end)",
            "local function f(n) if n > 0 then f(n - 1) end redis.call('get', KEYS[n]) end f(3)",
        ],
    );
}

#[test]
fn any_other_key_or_command_is_not_confined() {
    check(
        false,
        &[
            "redis.call('get', 'x')",
            "redis.call('get', ARGV[1])",
            "redis.call('get', KEYS[1] .. ':lock')",
            "redis.call('get', KEYS[1]:upper())",
            "redis.call('get', t.KEYS[1])",
            "redis.call('rename', KEYS[1], ARGV[1])",
            "redis.call('mset', KEYS[1], unpack(ARGV))",
            "(function(...) redis.call('mset', KEYS[1], ...) end)('a', 'b')",
            "redis.call('mset', KEYS[1], f'x')",
            "redis.call('lmpop', 0x1, 'x', 'left')",
            "redis.call('sort', KEYS[1], 'by', 'w*')",
            "redis.call('object', ARGV[1], 'x')",
            "redis.call('flushall')",
            "redis.call(ARGV[1], KEYS[1])",
            "redis.call('ping' and 'get', 'x')",
            "redis.call'dbsize'",
        ],
    );
}

#[test]
fn a_variable_that_may_hold_something_else_is_not_followed() {
    let prefixes = [
        "local key = KEYS[1] .. 'x'",
        "local key = KEYS[1] or 'x'",
        "local key = KEYS[1]\n:upper()",
        "local a, key = KEYS[1], 'x'",
        "local a, key = f(KEYS[1], KEYS[2])",
        "local a, key = function() return 1, KEYS[1] end, 'x'",
        "local key = KEYS[1] key = 'x'",
        "local key = KEYS[1] key, t[1].a, (f()).b = 'x'",
        "local key = KEYS[1] if x then key = 'x' end",
        "local key = KEYS[1] for _, word in ipairs(ARGV) do key = word end",
        "local key = KEYS[1] local function f() key = 'x' end f()",
        "local key = KEYS[1] t.f = function() key = 'x' end",
        "local key = KEYS[1] for i = 1, 2 do t[i] = function() return function() key = 1 end end end",
        "local key = next(KEYS)",
        "local key = ({KEYS[1]})[1]",
    ];
    for prefix in prefixes {
        check(false, &[&format!("{prefix} redis.call('get', key)")]);
    }
    check(
        false,
        &[
            "local self = KEYS[1] function t:f() redis.call('get', self) end",
            "local key = KEYS[1] while x do redis.call('get', key) key = 'x' end",
            "local key = KEYS[1] t.f = function() redis.call('get', key) end key = 'x'",
            "local function get(key) redis.call('get', key) end get(KEYS[1]) get('x')",
            "local function get(key) redis.call('get', key) end get(KEYS[1]) f(get)",
        ],
    );
}

#[test]
fn changing_keys_or_hiding_the_caller_is_not_confined() {
    check(
        false,
        &[
            "KEYS[1] = 'x'",
            "KEYS[1], a = 'x'",
            "local KEYS = ARGV redis.call('get', KEYS[1])",
            "local t = KEYS t[1] = 'x'",
            "t = {KEYS} t[1][1] = 'x'",
            "f(function() return KEYS end)",
            "local sum = t + KEYS",
            "local field = t[KEYS]",
            "select(2, pairs(KEYS))[1] = 'x'",
            "local function f(...) arg[1][1] = 'x' end f(KEYS)",
            "table.insert(KEYS, 'x')",
            "local unpack = table.insert unpack(KEYS)",
            "_G.KEYS[1] = 'x'",
            "loadstring(ARGV[1])()",
            "f(redis)",
            "redis[ARGV[1]]('get', 'x')",
            "for _, f in pairs(redis) do f('get', 'x') end",
            "redis['call']('get', 'x')",
            "pcall(redis.call, 'get', 'x')",
            "local run = redis.call run('get', 'x')",
            "local run = redis.call f(run)",
            "local run = f or redis.call run('get', 'x')",
        ],
    );
}

#[test]
fn the_lists_are_left_alone_if_they_are_only_read() {
    let changes = |source: &str| of_script(source).contains(Risks::CHANGES_LISTS);
    assert!(!changes("return redis.call('rpush', KEYS[#ARGV] .. 'x', ARGV[1], unpack(ARGV))"));
    assert!(!changes("return cjson.encode(ARGV) .. table.concat(KEYS) .. type(KEYS)"));
    for source in ["ARGV[1] = 1", "ARGV.x = 1", "f(ARGV)", "KEYS[1] = 1", "_G.ARGV[1] = 1"] {
        assert!(changes(source), "{source}");
    }
}

#[test]
fn a_function_is_judged_by_the_helpers_and_constants_that_it_reaches() {
    let library = "
        local LIMITS, M = {free = {hour = 10}, paid = {hour = 99}}, {command = 'incr'}
        local function unused() LIMITS = redis.call('get', 'x') end
        local function check(list) if table.getn(list) ~= 1 then error('one key') end end
        function M:count(key) return redis.call(self.command, key) end
        local handlers = {a = function(list) return M:count(list[1]) end, b = check}";
    for (body, expected) in [
        ("check(keys) return M:count(keys[1]) > LIMITS[args[1]].hour", Risks::empty()),
        ("for _, plan in pairs(LIMITS) do M:count(keys[plan.hour]) end", Risks::empty()),
        ("return handlers[args[1]](keys)", Risks::empty()),
        ("return LIMITS.free", Risks::empty()),
        ("local own = {} own.n = LIMITS.free.hour table.sort(args)", Risks::CHANGES_LISTS),
        ("return M:count(args[1])", Risks::OTHER_KEYS),
        ("return handlers.a(args)", Risks::OTHER_KEYS),
        ("unused()", Risks::all()),
    ] {
        let source = format!("{library} return function(keys, args) {body} end");
        assert_eq!(of_function(&source), expected, "{body}");
    }
}

#[test]
fn every_way_to_change_a_librarys_variables_is_seen() {
    let library = "local n, t, words = 0, {inner = {}}, ('a b'):gmatch('%a')
                   local function inner() return t.inner end
                   t[t.inner] = function() n = 1 end";
    for body in [
        "n = n + 1",
        "t.x = 1",
        "t.inner[1] = 1",
        "t[args[1]].x = 1",
        "inner().x = 1",
        "table.insert(t, 1)",
        "rawset(t.inner, 1, 1)",
        "setmetatable(t, {})",
        "local own = {t} own[1].x = 1",
        "for key in pairs(t) do key.x = 1 end",
        "for _, value in next, t do value() end",
        "unpack(t).x = 1",
        "pcall(function() n = 1 end)",
        "select(2, pcall(inner)).x = 1",
        "select(2, pcall(error, t)).x = 1",
        "local alias = {} if args[1] then alias = t end alias.x = 1",
        "local alias local function f() alias = t end f() alias.x = 1",
        "return words()",
    ] {
        let source = format!("{library} return function(keys, args) {body} end");
        assert_eq!(of_function(&source), Risks::all(), "{body}");
    }
}

#[test]
fn long_code_is_proved_and_code_past_the_limit_is_given_up() {
    let elements = "1,".repeat(30_000);
    let branches = "if ARGV[1] then redis.call('get', KEYS[1]) end ".repeat(2000);
    assert_eq!(of_script(&format!("local t = {{{elements}}} {branches}")), Risks::empty());
    let names: String = (0..5000).map(|n| format!("if x then name = 'n{n}' end ")).collect();
    assert_eq!(of_script(&format!("local name {names}")), Risks::all());
}
