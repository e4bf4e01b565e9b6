//! Calls `cjson`, `cmsgpack`, `struct` and `bit` with any arguments, through the driver in
//! `lua.lua`, and loads any text as a script and as a function, which runs the proof on it. Each
//! request gets one well-formed reply.
#![no_main]

use std::sync::mpsc::{self, Sender};
use std::sync::{Arc, LazyLock};
use std::thread;

use ebbcache::client::{Client, Endpoints};
use ebbcache::server::Server;
use ebbcache::settings::Settings;
use ebbcache_engine::dispatch::{Batch, Session, Worker};
use ebbcache_fuzz::{EDGES, spell};
use ebbcache_protocol::{Reply, Resp, Token};

const DRIVER: &[u8] = include_bytes!("lua.lua");
const SEPARATOR: u8 = 0xF8;
const WORKER_STACK_BYTES: usize = 8 << 20;
const WORDS: &str = "true|false|null|\\u|\\ud83d\\ude00|{\"a\":|[[[[|]]]]|on|off|redis.call(|\
    'get',|KEYS[1]|ARGV|local |function | end |return |--[[|[==[|#!lua flags=|no-writes|\
    keys| t | n |if | then |for | in | do |pairs(|unpack(|...|function() | and | or ";

struct Connection {
    client: Arc<Client>,
    session: Session,
    worker: Worker,
}

impl Connection {
    fn open() -> Self {
        let settings = Settings {
            threads: 1,
            busy_reply_threshold_ms: 0,
            lua_memory_limit: 2 << 20,
            ..Settings::default()
        };
        let server = Server::new(settings, &ebbcache::REGISTRY);
        server.access.load_users(None).unwrap();
        Self {
            client: Client::register(server, Endpoints::Unix, -1),
            session: Session::new(Arc::clone(&server.engine)),
            worker: Worker::new(Arc::clone(&server.engine)),
        }
    }

    fn run(&mut self, words: &[&[u8]]) -> Reply {
        let batch = Batch { words, ends: &[words.len()], reply_bytes_max: usize::MAX };
        let mut reply = Reply::new(Resp::V2);
        assert_eq!(self.worker.run(&mut self.session, &*self.client, batch, &mut reply).done, 1);
        assert_one_reply(reply.as_bytes());
        reply
    }
}

/// Counts tokens, since a reply may be nested more deeply than a `Frame` can be.
fn assert_one_reply(mut bytes: &[u8]) {
    let mut missing = 1;
    while missing > 0 {
        let (token, len) = Token::read(bytes).expect("valid RESP").expect("a whole reply");
        missing += if let Token::Array(elements) = token { elements } else { 0 };
        (missing, bytes) = (missing - 1, &bytes[len..]);
    }
    assert!(bytes.is_empty(), "more than one reply");
}

fn try_input(connection: &mut Connection, text: &[u8]) {
    if let [SEPARATOR, source @ ..] = text {
        if connection.run(&[b"SCRIPT", b"LOAD", source]).as_bytes().starts_with(b"-OOM") {
            connection.run(&[b"SCRIPT", b"FLUSH"]);
        }
        let head =
            b"#!lua name=it\nlocal n, t = 0, {{}} redis.register_function('f', function(keys) ";
        connection.run(&[b"FUNCTION", b"LOAD", b"REPLACE", &[head, source, b"\nend)"].concat()]);
        return;
    }
    let mut request = vec![&b"EVAL"[..], DRIVER, b"0"];
    request.extend(text.split(|&byte| byte == SEPARATOR));
    let reply = connection.run(&request);
    let reply = String::from_utf8_lossy(reply.as_bytes());
    assert!(!reply.starts_with('-') || reply.starts_with("-OOM"), "the driver failed: {reply}");
}

/// Scripts run only on a worker thread. Each input comes with a sender that is dropped after it.
static WORKER: LazyLock<Sender<(Vec<u8>, Sender<()>)>> = LazyLock::new(|| {
    let (sender, inputs) = mpsc::channel::<(Vec<u8>, _)>();
    let serve = move || {
        let mut connection = Connection::open();
        inputs.into_iter().for_each(|(text, _done)| try_input(&mut connection, &text));
    };
    let work =
        || ebbcache::run_worker(Box::leak(Box::default()), ebbcache::run_outside(serve)).unwrap();
    thread::Builder::new().stack_size(WORKER_STACK_BYTES).spawn(work).unwrap();
    sender
});

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let text = spell(input, &WORDS.split('|').chain(EDGES).collect::<Vec<_>>());
    let (done, finished) = mpsc::channel();
    WORKER.send((text, done)).unwrap();
    finished.recv().unwrap_err();
});
