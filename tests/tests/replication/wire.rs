//! A relay in front of a server, which can break a connection at any byte that the server sends.

use std::io::{self, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;

/// How many more bytes may pass, if a cut is to come.
type Allowance = Mutex<Option<usize>>;

pub struct Wire {
    pub port: u16,
    allowance: Arc<Allowance>,
}

impl Wire {
    pub fn to(server: SocketAddr) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let wire = Self { port: listener.local_addr().unwrap().port(), allowance: Arc::default() };
        let allowance = Arc::downgrade(&wire.allowance);
        thread::spawn(move || {
            for near in listener.incoming().flatten() {
                let Some(allowance) = allowance.upgrade() else { return };
                thread::spawn(move || relay(&near, server, &allowance));
            }
        });
        wire
    }

    pub fn cut_after(&self, bytes: usize) {
        *self.allowance.lock().unwrap() = Some(bytes);
    }

    pub fn has_cut(&self) -> bool {
        self.allowance.lock().unwrap().is_none()
    }
}

fn relay(near: &TcpStream, server: SocketAddr, allowance: &Allowance) -> io::Result<()> {
    let far = TcpStream::connect(server)?;
    [near, &far].iter().try_for_each(|socket| socket.set_nodelay(true))?;
    let carry = |from, to: &TcpStream, allowance| {
        _ = copy(from, to, allowance);
        to.shutdown(Shutdown::Write)
    };
    let unlimited = Allowance::default();
    thread::scope(|scope| {
        scope.spawn(|| carry(near, &far, &unlimited));
        carry(&far, near, allowance)
    })
}

fn copy(mut from: &TcpStream, mut to: &TcpStream, allowance: &Allowance) -> io::Result<()> {
    let mut buffer = [0; 16 << 10];
    loop {
        let len = from.read(&mut buffer)?;
        let passing = {
            let mut left = allowance.lock().unwrap();
            let passing = left.map_or(len, |left| left.min(len));
            *left = left.and_then(|left| left.checked_sub(len));
            passing
        };
        to.write_all(&buffer[..passing])?;
        if len == 0 || passing < len {
            return Ok(());
        }
    }
}
