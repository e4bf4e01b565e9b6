//! A blocking client that shows a test exactly what is on the wire.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::thread;
use std::time::Duration;

use ebbcache_protocol::{Frame, Token};

use crate::{Request, TIMEOUT};

/// Reads and writes panic after [`TIMEOUT`], or if the connection is lost.
#[derive(Debug)]
pub struct Client {
    socket: TcpStream,
    input: Vec<u8>,
    /// How much of `input` has been handed out.
    consumed: usize,
}

impl Client {
    #[track_caller]
    pub fn connect(address: SocketAddr) -> Self {
        let socket = TcpStream::connect_timeout(&address, TIMEOUT).expect("connect to the server");
        socket.set_nodelay(true).expect("set TCP_NODELAY");
        socket.set_read_timeout(Some(TIMEOUT)).expect("set a timeout");
        socket.set_write_timeout(Some(TIMEOUT)).expect("set a timeout");
        Self { socket, input: Vec::new(), consumed: 0 }
    }

    /// Switches to RESP3.
    #[track_caller]
    pub fn resp3(mut self) -> Self {
        let reply = self.call("HELLO 3");
        assert!(matches!(reply, Frame::Map(_)), "HELLO 3 got {reply:?}");
        self
    }

    /// For what the client lacks, such as half-closing or writes that may fail.
    pub fn socket(&self) -> &TcpStream {
        &self.socket
    }

    #[track_caller]
    pub fn send(&mut self, request: impl Request) {
        self.send_raw(encode([request]).0);
    }

    #[track_caller]
    pub fn send_raw(&mut self, bytes: impl AsRef<[u8]>) {
        self.socket.write_all(bytes.as_ref()).expect("send to the server");
    }

    /// The next reply or push.
    #[track_caller]
    pub fn read(&mut self) -> Frame {
        self.try_read().expect("read a reply")
    }

    /// As [`Self::read`], for a test in which the connection may be lost.
    pub fn try_read(&mut self) -> io::Result<Frame> {
        let parsed = Frame::parse(self.take_reply()?).map_err(io::Error::other)?;
        Ok(parsed.expect("a whole reply was taken").0)
    }

    /// The bytes of the next reply or push.
    #[track_caller]
    pub fn read_raw(&mut self) -> Vec<u8> {
        self.take_reply().expect("read a reply").to_vec()
    }

    #[track_caller]
    pub fn read_exact(&mut self, len: usize) -> Vec<u8> {
        while self.unread().len() < len {
            self.receive().expect("read from the server");
        }
        self.take(len).to_vec()
    }

    /// All that arrives until the server hangs up.
    #[track_caller]
    pub fn read_until_closed(&mut self) -> Vec<u8> {
        let error = loop {
            if let Err(error) = self.receive() {
                break error;
            }
        };
        let closed = matches!(error.kind(), ErrorKind::UnexpectedEof | ErrorKind::ConnectionReset);
        assert!(closed, "the server did not hang up: {error}");
        self.take(self.unread().len()).to_vec()
    }

    /// Whether the connection stays open and nothing arrives for `duration`.
    pub fn is_silent_for(&mut self, duration: Duration) -> bool {
        self.socket.set_read_timeout(Some(duration)).expect("set a timeout");
        let silent = self.unread().is_empty()
            && self.receive().is_err_and(|error| error.kind() == ErrorKind::TimedOut);
        self.socket.set_read_timeout(Some(TIMEOUT)).expect("set a timeout");
        silent
    }

    #[track_caller]
    pub fn call(&mut self, request: impl Request) -> Frame {
        self.send(request);
        self.read()
    }

    /// Sends all the requests without waiting, and returns a reply for each.
    #[track_caller]
    pub fn pipeline(&mut self, requests: impl IntoIterator<Item = impl Request>) -> Vec<Frame> {
        let (bytes, count) = encode(requests);
        let mut socket = self.socket.try_clone().expect("share the socket");
        // A server may stop reading until its replies are read, so both must go on at once.
        let writer = thread::spawn(move || socket.write_all(&bytes));
        let replies: io::Result<_> = (0..count).map(|_| self.try_read()).collect();
        let replies = replies.expect("read the pipeline's replies");
        writer.join().expect("writing does not panic").expect("send the pipeline");
        replies
    }

    /// Asserts the exact bytes of the reply.
    #[track_caller]
    pub fn check(&mut self, request: impl Request, expected: impl AsRef<[u8]>) {
        let request = encode([request]).0;
        self.send_raw(&request);
        self.assert_replies(expected.as_ref(), &format!("the reply to {}", escape(&request)));
    }

    /// Asserts the exact bytes of the next one or more replies or pushes.
    #[track_caller]
    pub fn expect(&mut self, expected: impl AsRef<[u8]>) {
        self.assert_replies(expected.as_ref(), "the next replies");
    }

    /// The reply, which must be an integer.
    #[track_caller]
    pub fn integer(&mut self, request: impl Request) -> i64 {
        match self.call(request) {
            Frame::Integer(value) => value,
            other => panic!("expected an integer, got {other:?}"),
        }
    }

    /// The reply, which must be a string of some kind.
    #[track_caller]
    pub fn text(&mut self, request: impl Request) -> String {
        text(&self.call(request))
    }

    /// A field of `INFO ALL`.
    #[track_caller]
    pub fn info_field(&mut self, name: &str) -> Option<String> {
        let info = self.text("INFO ALL");
        info.lines().find_map(|line| Some(line.strip_prefix(name)?.strip_prefix(':')?.to_owned()))
    }

    #[track_caller]
    pub fn info_number(&mut self, name: &str) -> u64 {
        match self.info_field(name).as_deref().map(str::parse) {
            Some(Ok(number)) => number,
            _ => panic!("INFO has no whole number called {name}"),
        }
    }

    #[track_caller]
    fn assert_replies(&mut self, expected: &[u8], what: &str) {
        // Stops at the first wrong reply, so that a short one fails at once, not after the timeout.
        let mut actual = Vec::new();
        while actual.is_empty() || (actual.len() < expected.len() && expected.starts_with(&actual))
        {
            match self.take_reply() {
                Ok(reply) => actual.extend(reply),
                Err(error) => panic!("{what}: {error} after {}", escape(&actual)),
            }
        }
        assert!(
            actual == expected,
            "{what}\n     got: {}\nexpected: {}",
            escape(&actual),
            escape(expected)
        );
    }

    fn take_reply(&mut self) -> io::Result<&[u8]> {
        let (mut len, mut tokens_owed) = (0, 1_usize);
        while tokens_owed > 0 {
            match Token::read(&self.unread()[len..]).map_err(io::Error::other)? {
                Some((token, token_len)) => {
                    tokens_owed = (tokens_owed - 1).saturating_add(elements(token));
                    len += token_len;
                }
                None => self.receive()?,
            }
        }
        Ok(self.take(len))
    }

    fn unread(&self) -> &[u8] {
        &self.input[self.consumed..]
    }

    fn take(&mut self, len: usize) -> &[u8] {
        self.consumed += len;
        &self.input[self.consumed - len..self.consumed]
    }

    fn receive(&mut self) -> io::Result<()> {
        self.input.drain(..self.consumed);
        self.consumed = 0;
        let mut chunk = [0; 16 << 10];
        match self.socket.read(&mut chunk) {
            Ok(0) => return Err(ErrorKind::UnexpectedEof.into()),
            Ok(len) => self.input.extend_from_slice(&chunk[..len]),
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            Err(error) if error.kind() == ErrorKind::WouldBlock => {
                return Err(ErrorKind::TimedOut.into());
            }
            Err(error) => return Err(error),
        }
        Ok(())
    }
}

/// The content of a simple, bulk or verbatim string.
#[track_caller]
pub fn text(frame: &Frame) -> String {
    match frame {
        Frame::Simple(text) => text.clone(),
        Frame::Bulk(text) | Frame::Verbatim { text, .. } => {
            String::from_utf8_lossy(text).into_owned()
        }
        other => panic!("expected a string, got {other:?}"),
    }
}

/// How many of the values that follow `token` are its elements.
#[inline]
pub fn elements(token: Token) -> usize {
    match token {
        Token::Array(len) | Token::Set(len) | Token::Push(len) => len,
        Token::Map(len) => len.saturating_mul(2),
        _ => 0,
    }
}

fn encode(requests: impl IntoIterator<Item = impl Request>) -> (Vec<u8>, usize) {
    let mut bytes = Vec::new();
    let count = requests.into_iter().map(|request| request.encode(&mut bytes)).count();
    (bytes, count)
}

fn escape(bytes: &[u8]) -> String {
    const SHOWN_MAX: usize = 1000;
    match bytes.get(..SHOWN_MAX) {
        Some(start) => format!("\"{}\"... ({} bytes)", start.escape_ascii(), bytes.len()),
        None => format!("\"{}\"", bytes.escape_ascii()),
    }
}

#[cfg(test)]
mod tests {
    use std::net::TcpListener;

    use super::*;

    /// A client and the server's end of its connection, which has sent `replies`.
    fn connected(replies: &str) -> (Client, TcpStream) {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let client = Client::connect(listener.local_addr().unwrap());
        let mut server = listener.accept().unwrap().0;
        server.write_all(replies.as_bytes()).unwrap();
        (client, server)
    }

    #[test]
    fn quoted_words_are_sent_as_bulk_strings() {
        let (mut client, server) = connected("+OK\r\n");
        client.check(r#"ECHO "a b""#, "+OK\r\n");
        drop(client);
        assert_eq!(io::read_to_string(server).unwrap(), "*2\r\n$4\r\nECHO\r\n$3\r\na b\r\n");
    }

    #[test]
    #[should_panic(expected = r#"got: ":1\r\n""#)]
    fn a_reply_shorter_than_expected_fails_without_waiting() {
        let (mut client, _server) = connected(":1\r\n");
        client.check("GET k", "$5\r\nhello\r\n");
    }

    #[test]
    fn replies_are_split_after_their_nested_elements() {
        let (mut client, server) = connected("%1\r\n+k\r\n*2\r\n:1\r\n_\r\n:2\r\n:3\r\nrest");
        drop(server);
        assert_eq!(client.read_raw(), b"%1\r\n+k\r\n*2\r\n:1\r\n_\r\n");
        client.expect(":2\r\n:3\r\n");
        assert_eq!(client.read_until_closed(), b"rest");
    }

    #[test]
    fn a_closed_connection_is_not_silent() {
        let (mut client, server) = connected("");
        assert!(client.is_silent_for(Duration::from_millis(1)));
        drop(server);
        assert!(!client.is_silent_for(TIMEOUT));
    }

    #[test]
    fn an_info_field_is_found_by_its_whole_name() {
        let (mut client, _server) = connected("$15\r\nab_c:1\r\nab:22\r\n\r\n");
        assert_eq!(client.info_number("ab"), 22);
    }
}
