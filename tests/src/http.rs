//! One HTTP GET, for the metrics port.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};

use crate::TIMEOUT;

#[derive(Debug)]
pub struct HttpResponse {
    pub status: u16,
    pub body: String,
    head: String,
}

impl HttpResponse {
    pub fn header(&self, name: &str) -> Option<&str> {
        let mut headers = self.head.lines().filter_map(|line| line.split_once(':'));
        headers.find(|(key, _)| key.eq_ignore_ascii_case(name)).map(|(_, value)| value.trim())
    }

    /// The value of a Prometheus sample, named with its labels as on the page: `keys{db="0"}`.
    pub fn metric(&self, series: &str) -> Option<f64> {
        self.body
            .lines()
            .find_map(|line| line.strip_prefix(series)?.strip_prefix(' ')?.parse().ok())
    }
}

/// Asks in HTTP/1.0, so that the body is never chunked and ends with the connection.
#[track_caller]
pub fn http_get(address: SocketAddr, path: &str) -> HttpResponse {
    let mut socket = TcpStream::connect(address).expect("connect to the HTTP port");
    socket.set_read_timeout(Some(TIMEOUT)).expect("set a timeout");
    let request = format!("GET {path} HTTP/1.0\r\nHost: {address}\r\n\r\n");
    socket.write_all(request.as_bytes()).expect("send the HTTP request");
    let mut response = String::new();
    socket.read_to_string(&mut response).expect("read the HTTP response");
    let (head, body) = response.split_once("\r\n\r\n").expect("an HTTP head and body");
    let status = head.split(' ').nth(1).and_then(|code| code.parse().ok()).expect("an HTTP status");
    HttpResponse { status, body: body.to_owned(), head: head.to_owned() }
}

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader};
    use std::net::TcpListener;
    use std::thread;

    use super::*;

    #[test]
    fn a_response_gives_its_status_headers_and_samples() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap();
        thread::spawn(move || {
            let mut socket = listener.accept().unwrap().0;
            BufReader::new(&socket).lines().find(|line| line.as_ref().unwrap().is_empty());
            socket.write_all(b"HTTP/1.0 200 OK\r\nX-A: b\r\n\r\nkeys_total 1\nkeys 2\n").unwrap();
        });
        let response = http_get(address, "/metrics");
        assert_eq!((response.status, response.header("x-a")), (200, Some("b")));
        assert_eq!((response.metric("keys"), response.metric("key")), (Some(2.0), None));
    }
}
