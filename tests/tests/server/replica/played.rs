//! The primary's side of a link, played by a test.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};

use ebbcache_protocol::encode_request;
use ebbcache_tests::{TIMEOUT, wait_until};

pub const ID: &str = "0123456789012345678901234567890123456789";
/// One key, `k`, with the value `copied`. A checksum of zeros is not checked.
pub const FILE: &[u8] = b"REDIS0009\xfe\x00\x00\x01k\x06copied\xff\0\0\0\0\0\0\0\0";

pub struct Link(BufReader<TcpStream>);

impl Link {
    /// The next connection, with nothing read.
    pub fn open(listener: &TcpListener) -> Self {
        let mut socket = None;
        listener.set_nonblocking(true).unwrap();
        wait_until("the server connects", || {
            socket = listener.accept().ok();
            socket.is_some()
        });
        let socket = socket.unwrap().0;
        socket.set_read_timeout(Some(TIMEOUT)).unwrap();
        Self(BufReader::new(socket))
    }

    /// Answers handshakes until one comes to `PSYNC`, and gives its words.
    pub fn accept(listener: &TcpListener) -> (Self, String) {
        loop {
            let mut link = Self::open(listener);
            while let Some(request) = link.try_request() {
                if request.starts_with("PSYNC") {
                    return (link, request);
                }
                _ = link.0.get_mut().write_all(b"+OK\r\n");
            }
        }
    }

    /// Has the replica at offset 100 with the key of `FILE`.
    pub fn copied(listener: &TcpListener) -> Self {
        let (mut link, _) = Self::accept(listener);
        link.send(format!("\n+FULLRESYNC {ID} 100\r\n\n\n$EOF:{ID}\r\n"));
        link.send([FILE, ID.as_bytes()].concat());
        assert_eq!(link.request(), "REPLCONF ACK 100");
        link
    }

    pub fn request(&mut self) -> String {
        self.try_request().expect("a request comes")
    }

    fn try_request(&mut self) -> Option<String> {
        let mut lines = (&mut self.0).lines().map_while(Result::ok).filter(|line| !line.is_empty());
        let count: usize = lines.next()?[1..].parse().unwrap();
        Some(lines.take(2 * count).skip(1).step_by(2).collect::<Vec<_>>().join(" "))
    }

    pub fn send(&mut self, bytes: impl AsRef<[u8]>) {
        self.0.get_mut().write_all(bytes.as_ref()).unwrap();
    }

    /// Gives the number of bytes.
    pub fn stream(&mut self, lines: &[&str]) -> u64 {
        let mut bytes = Vec::new();
        lines.iter().for_each(|it| encode_request(&mut bytes, &it.split(' ').collect::<Vec<_>>()));
        self.send(&bytes);
        bytes.len() as u64
    }
}
