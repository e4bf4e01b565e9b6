//! What is collected between runs, and what must not be.

use ebbcache_tests::Server;

use super::{library, load};

/// Each maker hides a new string behind another kind of reference, and gives a way back to it.
const KEEPER: &str = "
    local kept, weak, latest = {}, nil, nil
    local function text(n) return 'the text of number ' .. n end
    local makers = {
        function(n) local s = text(n) return function() return s end end,
        function(n) local t = {[text(n)] = true} return function() return (next(t)) end end,
        function(n)
            local t = {}
            return function() return setmetatable(t, {__index = {s = t.s or text(n)}}).s end
        end,
        function(n)
            local t = {text(n)}
            return coroutine.wrap(function() local u = t t = nil
                while true do u = {u[1]} coroutine.yield(u[1]) end
            end)
        end,
        function(n)
            return coroutine.wrap(function()
                local t = {text(n)}
                coroutine.yield(function() t = {t[1]} return t[1] end)
            end)()
        end,
        function(n)
            local key = {}
            weak[key] = {text(n)}
            return function() weak[key] = {weak[key][1]} return weak[key][1] end
        end,
    }";

const STEP: &str = "
    local n = tonumber(args[1])
    weak = weak or setmetatable({}, {__mode = 'k'})
    assert(n == 1 or latest[1] == text(n - 1))
    latest = {text(n)}
    kept[n % 31] = {n, makers[n % #makers + 1](n)}
    for at = n % 5, 30, 5 do
        if kept[at] then assert(kept[at][2]() == text(kept[at][1])) end
    end
    for i = 1, 40 do local _ = {text(-i * n)} end
    if n % 101 == 0 then collectgarbage(n % 2 == 0 and 'step' or 'collect') end
    return n";

#[test]
fn what_a_library_keeps_outlives_every_collection() {
    let server = Server::start(&[]);
    let mut client = server.client();
    load(&mut client, &library("keeper", KEEPER, &[("step", STEP)]));
    for n in 1..=1000 {
        client.check(format!("FCALL step 0 {n}"), format!(":{n}\r\n"));
    }
}

#[test]
fn garbage_goes_long_before_memory_has_doubled() {
    let server = Server::start(&["--threads", "1"]);
    let mut client = server.client();
    let live = "x".repeat(200 << 10);
    let work = "local t = {} for i = 1, 20 do t[i] = {ARGV[1] .. i} end return gcinfo()";
    let digest = client.text(["SCRIPT", "LOAD", &format!("local live = '{live}' {work}")]);
    let mut kilobytes = |n: u32| client.integer(["EVALSHA", &digest, "0", &n.to_string()]);
    // The first runs may still find what the compiler left.
    let sizes: Vec<_> = (0..1000).map(&mut kilobytes).collect();
    let (least, most) = (sizes[500..].iter().min().unwrap(), sizes[500..].iter().max().unwrap());
    assert!(most - least < 64, "from {least} to {most} KiB");
}
