//! A script that has written runs to its end in a full cache.

use ebbcache_tests::{Client, Server};

/// Writes `ARGV[2]` keys of a kilobyte, and counts how many of them are there afterwards.
const WRITE_AND_COUNT: &str = "local value, count = string.rep('v', 1000), 0
    for i = 1, ARGV[2] do redis.call('set', ARGV[1] .. i, value) end
    for i = 1, ARGV[2] do count = count + redis.call('exists', ARGV[1] .. i) end
    return count";

#[track_caller]
fn write_whole(client: &mut Client, prefix: &str, keys: usize) {
    client.check(["EVAL", WRITE_AND_COUNT, "0", prefix, &keys.to_string()], format!(":{keys}\r\n"));
}

fn start(policy: &str) -> Server {
    let flags = ["--threads", "3", "--maxmemory", "4mb", "--value-compression", "no"];
    Server::start(&[&flags[..], &["--maxmemory-policy", policy]].concat())
}

#[test]
fn a_script_evicts_as_it_writes_and_keeps_its_own_keys() {
    let server = start("allkeys-lru");
    let mut client = server.client();
    for prefix in ["a", "b", "c", "d"] {
        write_whole(&mut client, prefix, 2000);
        assert!(client.info_number("used_memory") < 4_500_000);
    }
    write_whole(&mut client, "more than fits", 6000);
}

#[test]
fn scripts_of_many_clients_all_finish() {
    let server = start("allkeys-lru");
    let append = "local value = string.rep('v', 10000)
        redis.call('del', KEYS[1])
        for i = 1, 30 do redis.call('rpush', KEYS[1], value) end
        return redis.call('llen', KEYS[1])";
    std::thread::scope(|scope| {
        for number in 0..8 {
            let mut client = server.client();
            scope.spawn(move || {
                for round in 0..5 {
                    write_whole(&mut client, &format!("{number}:{round}:"), 300);
                    client.check(["EVAL", append, "1", &format!("{number}:{round}")], ":30\r\n");
                }
            });
        }
    });
}

#[test]
fn with_nothing_to_evict_a_script_passes_the_limit_and_the_next_write_is_refused() {
    let server = start("noeviction");
    let mut client = server.client();
    write_whole(&mut client, "a", 6000);
    client.check("SET k v", "-OOM command not allowed when used memory > 'maxmemory'.\r\n");
}
