//! The load at start-up: clients meanwhile, and files that cannot be taken as they are.

use std::fs::File;
use std::io::Write;
use std::os::unix::net::UnixDatagram;
use std::process::Command;
use std::thread;

use super::*;

pub const LOADING: &str = "-LOADING Redis is loading the dataset in memory\r\n";
const PARTIAL: [&str; 2] = ["--rdb-load-partial", "yes"];

/// Starts a server whose file is a pipe that has brought all but its end. Gives that too.
pub fn start_held(folder: &Folder, launch: Launch) -> (Server, File, Vec<u8>) {
    let mut bytes = folder.read();
    let (end, path) = (bytes.split_off(bytes.len() - 100), folder.file());
    fs::remove_file(&path).unwrap();
    assert!(Command::new("mkfifo").arg(&path).status().unwrap().success());
    let feeder = thread::spawn(move || {
        let mut pipe = File::create(path).unwrap();
        pipe.write_all(&bytes).map(|()| pipe).unwrap()
    });
    (launch.start(), feeder.join().unwrap(), end)
}

#[test]
fn a_server_that_loads_is_alive_but_not_ready() {
    let (folder, elsewhere) = (Folder::holding(20_000, true), Folder::new());
    let path = elsewhere.0.path().join("notify");
    let systemd = UnixDatagram::bind(&path).unwrap();
    let launch = folder.launch(&["--supervised", "systemd"]);
    let launch = launch.variable("NOTIFY_SOCKET", path.to_str().unwrap());
    let (server, mut pipe, end) = start_held(&folder, launch);
    let mut client = server.client();
    for request in ["PING", "GET key:0", "SET key:0 new", "DBSIZE", "SAVE", "EVAL return 0"] {
        client.check(request, LOADING);
    }
    client.check("SELECT 0", OK);
    assert!(client.info_field("loading_loaded_perc").is_some());
    assert_eq!(server.http_get("/metrics").metric("ebbcache_loading"), Some(1.0));
    assert_eq!(["/healthz", "/readyz"].map(|path| server.http_get(path).status), [200, 503]);
    wait_until("progress is logged", || server.log().contains("loading: "));
    systemd.set_nonblocking(true).unwrap();
    assert!(systemd.recv(&mut [0; 64]).is_err());

    pipe.write_all(&end).unwrap();
    drop(pipe);
    wait_until("it is ready", || server.http_get("/readyz").status == 200);
    wait_until("systemd is told", || systemd.recv(&mut [0; 64]).is_ok());
    client.check("DBSIZE", ":20000\r\n");
    assert_eq!(client.info_field("loading_loaded_perc"), None);
}

#[test]
fn a_stop_or_a_crash_during_the_load_leaves_the_file_alone() {
    let ways: [fn(Server); 3] = [stop, crash, |mut server| {
        server.client().send("SHUTDOWN SAVE");
        server.wait();
    }];
    for end in ways {
        let folder = Folder::holding(20_000, true);
        let (server, _pipe, _) = start_held(&folder, folder.launch(&[]));
        end(server);
        assert!(!fs::metadata(folder.file()).unwrap().is_file(), "it is still the pipe");
    }
}

#[test]
fn loading_a_key_does_not_make_it_hot() {
    let folder = Folder::new();
    let entries = b"\0\x01k\x01v".repeat(50_000);
    fs::write(folder.file(), [&b"REDIS0011"[..], &entries, b"\xFF", &[0; 8]].concat()).unwrap();
    folder.start(&[]).1.check("INSIGHT HOTKEYS", "*0\r\n");
}

#[test]
fn a_damaged_file_stops_start_up_with_the_cause_and_stays_as_it_is() {
    let folder = Folder::holding(1000, true);
    let whole = folder.read();
    let mut altered = whole.clone();
    *altered.iter_mut().rev().skip(10).find(|byte| **byte == b'o').unwrap() = b'O';
    let cut = &whole[..whole.len() / 2];
    for (bytes, cause) in
        [(cut, "offset"), (&altered, "checksum"), (b"", "too soon"), (b"hello, world", "RDB")]
    {
        fs::write(folder.file(), bytes).unwrap();
        let log = folder.refusal(&[]);
        assert!(log.contains("cannot load") && log.contains(cause), "{log}");
        assert_eq!((folder.read(), folder.names()), (bytes.into(), vec!["dump.rdb".into()]));
    }
}

#[test]
fn on_request_the_rest_of_a_damaged_file_is_loaded_and_no_save_destroys_it() {
    for clean in [true, false] {
        let folder = Folder::holding(1000, clean);
        let mut bytes = folder.read();
        bytes.truncate(bytes.len() - 12);
        fs::write(folder.file(), &bytes).unwrap();
        let (server, mut client) = folder.start(&PARTIAL);
        client.check("DBSIZE", ":999\r\n");
        assert!(client.info_number("rdb_last_load_bytes_skipped") > 0);
        assert!(server.log().contains("loaded in part"));
        stop(server);
        let [_, kept] = &folder.names()[..] else { panic!("{:?}", folder.names()) };
        assert_eq!(fs::read(folder.0.path().join(kept)).unwrap(), bytes);
    }
}

/// The ID of RedisJSON's type, and no data.
const JSON: &[u8] = b"\x81\x45\xE2\x52\x38\xDF\x91\x2C\x03\0";

fn folder_with(entries: &[&[u8]]) -> Folder {
    let folder = Folder::new();
    fs::write(folder.file(), [b"REDIS0015", &entries.concat()[..], b"\xFF", &[0; 8]].concat())
        .unwrap();
    folder
}

#[test]
fn all_the_types_that_ebbcache_lacks_are_named_at_once() {
    // The string fills a batch, so the last keys are met well after the first.
    let long = [&b"\0\x01s\x80\0\x10\0\0"[..], &[b'v'; 1 << 20]].concat();
    let folder = folder_with(&[b"\x07\x01j", JSON, &long, b"\x1C\x01a\0\0\x07\x01k", JSON]);
    let expected = "it holds types that ebbcache lacks: an array (1 key, \"a\"), \
                    the module type ReJSON-RL (2 keys, such as \"j\")";
    let log = folder.refusal(&[]);
    assert!(log.contains(expected), "{log}");
    let (server, mut client) = folder.start(&PARTIAL);
    client.check("KEYS *", "*1\r\n$1\r\ns\r\n");
    assert_eq!(client.info_number("rdb_last_load_keys_skipped"), 3);
    assert!(server.log().contains(expected));
}

#[test]
fn the_data_of_a_module_that_has_no_keys_is_passed_over_and_logged() {
    let folder = folder_with(&[b"\xF7", JSON, b"\0\x01k\x01v"]);
    let (server, mut client) = folder.start(&[]);
    client.check("GET k", "$1\r\nv\r\n");
    assert!(server.log().contains("passed over the data that module ReJSON-RL keeps"));
}

#[test]
fn keys_of_a_database_that_the_server_lacks_stop_start_up_or_are_counted() {
    let folder = Folder::new();
    let (server, mut client) = folder.start(&[]);
    client.pipeline(["SET a 1", "SELECT 7", "MSET b 2 c 3"]);
    stop(server);
    let log = folder.refusal(&["--databases", "4"]);
    assert!(log.contains("database 7") && log.contains("databases"), "{log}");
    let (_server, mut client) = folder.start(&[&PARTIAL[..], &["--databases", "4"]].concat());
    client.check("DBSIZE", ":1\r\n");
    assert_eq!(client.info_number("rdb_last_load_keys_skipped"), 2);
}

#[test]
fn a_file_larger_than_maxmemory_is_evicted_from_if_the_policy_allows() {
    let folder = Folder::new();
    let (server, mut client) = folder.start(&[]);
    fill(&mut client, 8000, &"v".repeat(1000));
    client.check("SETRANGE huge 3000000 v", ":3000001\r\n");
    client.check("SAVE", OK);
    crash(server);
    let limit =
        |policy| ["--maxmemory", "2mb", "--maxmemory-policy", policy, "--value-compression", "no"];
    for policy in ["noeviction", "volatile-lru"] {
        let (server, mut client) = folder.start(&limit(policy));
        client.check("DBSIZE", ":8001\r\n");
        assert!(server.log().contains("more than maxmemory"));
    }
    let (_server, mut client) = folder.start(&limit("allkeys-lru"));
    let keys = client.integer("DBSIZE") as u64;
    assert!((1000..2100).contains(&keys), "{keys}");
    assert!(client.info_number("used_memory") < (2 << 20) * 105 / 100);
}

#[test]
fn a_server_that_was_full_under_noeviction_restarts() {
    let (folder, flags) =
        (Folder::new(), ["--maxmemory", "2mb", "--maxmemory-policy", "noeviction"]);
    let (server, mut client) = folder.start(&flags);
    client.pipeline((0..40_000).map(|n| format!("SET key:{n} {n:032} EX 1000")));
    let keys = client.integer("DBSIZE");
    assert!(keys < 40_000);
    stop(server);
    assert_eq!(folder.start(&flags).1.integer("DBSIZE"), keys);
}

#[test]
fn a_server_that_had_passed_its_limit_restarts_whole_and_refuses_writes() {
    const KEYS: usize = 60_000;
    let ways: [fn(&mut Client); 2] = [
        |client| _ = client.pipeline((0..KEYS).map(|n| format!("EXPIRE key:{n} 1000"))),
        |client| {
            client.check("CONFIG SET maxmemory 8mb", OK);
            fill(client, KEYS, "a longer value than before");
        },
    ];
    for pass_limit in ways {
        let (folder, flags) = (Folder::new(), ["--maxmemory", "1536kb"]);
        let (server, mut client) = folder.start(&flags);
        client.pipeline((0..KEYS).map(|n| format!("SET key:{n} value-{n}")));
        pass_limit(&mut client);
        assert!(client.info_number("used_memory") > (1536 << 10) * 110 / 100);
        let keys = client.integer("DBSIZE");
        stop(server);
        let (_server, mut client) = folder.start(&flags);
        assert_eq!(client.integer("DBSIZE"), keys);
        client.send("SET one more");
        assert!(client.read_raw().starts_with(b"-OOM"));
    }
}

#[test]
fn a_value_that_could_never_fit_is_not_expanded() {
    // One literal, and then repeats of 264 bytes in three each: 264 MB.
    const REPEATS: usize = 1_000_000;
    let data = [&b"\0v"[..], &b"\xE0\xFF\0".repeat(REPEATS)].concat();
    let [stored, expanded] = [data.len(), 1 + 264 * REPEATS].map(|len| (len as u32).to_be_bytes());
    let head = b"REDIS0011\0\x05small\x01v\0\x04huge\xC3\x80";
    let folder = Folder::new();
    let bytes = [&head[..], &stored, b"\x80", &expanded, &data, b"\xFF", &[0; 8]].concat();
    fs::write(folder.file(), bytes).unwrap();
    let flags = ["--maxmemory", "8mb", "--maxmemory-policy", "allkeys-lru"];
    let (server, mut client) = folder.start(&flags);
    client.check("KEYS *", "*1\r\n$5\r\nsmall\r\n");
    assert_eq!(client.info_number("evicted_keys"), 1);
    let status = fs::read_to_string(format!("/proc/{}/status", server.pid())).unwrap();
    let peak = status.split_whitespace().skip_while(|&word| word != "VmHWM:").nth(1).unwrap();
    assert!(peak.parse::<usize>().unwrap() < 100_000, "{peak} kB");
}
