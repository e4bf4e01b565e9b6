use super::prove;
use crate::commands::REGISTRY;

#[track_caller]
fn check(is_confined: bool, sources: &[&str]) {
    for source in sources {
        assert_eq!(prove(source.as_bytes(), &REGISTRY).is_confined, is_confined, "{source}");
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
fn locals_that_only_hold_a_key_or_the_caller_are_followed() {
    check(
        true,
        &[
            "local key = KEYS[1]\nreturn redis.call('get', key)",
            "local limit, key = tonumber(ARGV[1]), KEYS[1]; redis.call('incrby', key, limit)",
            "local run = redis.call local key = KEYS[1] t.key = 1 run('get', key)",
        ],
    );
}

#[test]
fn comments_and_strings_are_not_code() {
    check(
        true,
        &[
            "-- redis.call('get', 'x')\nreturn 1",
            "--[==[ ]] redis.call('get', 'x') ]==] return 1",
            r#"return "\" redis.call('get', 'x')", [[ KEYS = _G ]]"#,
        ],
    );
    check(
        false,
        &[
            "--[[ ]] redis.call('get', 'x')",
            "--[ x\rredis.call('get', 'x')",
            r"local s = '\\' redis.call('get', 'x')",
            "return 'a'..redis.call('get', 'x')",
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
            "redis.call('mset', KEYS[1], ...)",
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
        "local key = KEYS[1] for _, key in ipairs(ARGV) do end",
        "local key = KEYS[1] local function f(a, key) end",
        "local key = KEYS[1] local key",
    ];
    for prefix in prefixes {
        check(false, &[&format!("{prefix} redis.call('get', key)")]);
    }
    check(false, &["local self = KEYS[1] function t:f() redis.call('get', self) end"]);
}

#[test]
fn changing_keys_or_hiding_the_caller_is_not_confined() {
    check(
        false,
        &[
            "KEYS[1] = 'x'",
            "KEYS[1], a = 'x'",
            "local KEYS = ARGV",
            "local t = KEYS",
            "table.insert(KEYS, 'x')",
            "local unpack = table.insert unpack(KEYS)",
            "_G.KEYS[1] = 'x'",
            "loadstring(ARGV[1])()",
            "local r = redis",
            "redis['call']('get', 'x')",
            "pcall(redis.call, 'get', 'x')",
            "local run = redis.call run('get', 'x')",
            "local run = redis.call f(run)",
            "local run = redis.call local run = 1",
            "local run = redis.call or f",
        ],
    );
}

#[test]
fn the_lists_are_only_read_if_argv_is_too() {
    let only_reads = |source: &str| prove(source.as_bytes(), &REGISTRY).only_reads_lists;
    assert!(only_reads("return redis.call('rpush', KEYS[#ARGV], ARGV[1], unpack(ARGV))"));
    for source in ["ARGV[1] = 1", "ARGV.x = 1", "f(ARGV)", "KEYS[1] = 1", "_G.ARGV[1] = 1"] {
        assert!(!only_reads(source), "{source}");
    }
}
