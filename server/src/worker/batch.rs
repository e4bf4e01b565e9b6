//! Makes the small reads, or the small writes, of a round with one system call.
//!
//! A connection posts its call and lets the others catch up. The first to ask for its outcome makes
//! all that have been posted, through `io_uring`. No call may wait, so all have ended by the time that
//! this returns. Nothing depends on it: whatever a call leaves undone, the connection does itself.

use std::cell::RefCell;
use std::io::{self, ErrorKind};
use std::marker::PhantomData;
use std::os::fd::{AsRawFd, BorrowedFd, RawFd};

use io_uring::types::Fd;
use io_uring::{IoUring, opcode, squeue};
use slab::Slab;

use super::round;

/// The most that one read takes.
pub const ROOM_BYTES: usize = 8 << 10;

thread_local! {
    static BATCH: RefCell<Option<Batch>> = const { RefCell::new(None) };
}

#[derive(Clone, Copy)]
enum Direction {
    Read,
    Write,
}

struct Call {
    direction: Direction,
    socket: RawFd,
    buffer: Vec<u8>,
    /// A length, or an error's number negated.
    outcome: Option<i32>,
}

impl Call {
    fn entry(&mut self) -> squeue::Entry {
        let (socket, start, len) = (Fd(self.socket), self.buffer.as_mut_ptr(), self.buffer.len());
        let flags = libc::MSG_DONTWAIT | libc::MSG_NOSIGNAL;
        match self.direction {
            Direction::Read => opcode::Recv::new(socket, start, len as u32).flags(flags).build(),
            Direction::Write => opcode::Send::new(socket, start, len as u32).flags(flags).build(),
        }
    }
}

struct Batch {
    ring: IoUring,
    calls: Slab<Call>,
    /// Those that have yet to be made.
    posted: Vec<usize>,
    /// What reads have been made into, kept since clearing new ones would empty the cache.
    rooms: Vec<Vec<u8>>,
}

impl Batch {
    fn make_calls(&mut self) {
        let (mut open, mut queue) = (self.posted.len(), self.ring.submission());
        for key in self.posted.drain(..) {
            let entry = self.calls[key].entry().user_data(key as u64);
            // SAFETY: the buffer is left alone until the call has ended, which is awaited below.
            unsafe { queue.push(&entry) }.expect("no more are posted than fit");
        }
        drop(queue);
        while open > 0 {
            if let Err(error) = self.ring.submit_and_wait(open) {
                use ErrorKind::{Interrupted, OutOfMemory, ResourceBusy, WouldBlock};
                let passes =
                    matches!(error.kind(), Interrupted | OutOfMemory | ResourceBusy | WouldBlock);
                assert!(passes, "io_uring failed: {error}");
            }
            for ended in self.ring.completion() {
                self.calls[ended.user_data() as usize].outcome = Some(ended.result());
                open -= 1;
            }
        }
    }
}

/// Gives this worker a batch. That takes Linux 6.1, and most container runtimes forbid it.
pub fn open() -> io::Result<()> {
    let mut builder = IoUring::builder();
    let ring: IoUring = builder
        .setup_single_issuer()
        .setup_defer_taskrun()
        .setup_submit_all()
        .build(round::CLIENTS_MAX as u32)?;
    ring.submit_and_wait(0)?;
    BATCH.set(Some(Batch { ring, calls: Slab::new(), posted: Vec::new(), rooms: Vec::new() }));
    Ok(())
}

#[inline]
pub fn is_open() -> bool {
    BATCH.with_borrow(Option::is_some)
}

#[inline]
fn with_batch<R>(work: impl FnOnce(&mut Batch) -> R) -> R {
    BATCH.with_borrow_mut(|batch| work(batch.as_mut().expect("this worker has a batch")))
}

/// Stands for a posted call. Redeem it before the socket is used in another way, or closed.
#[must_use]
pub struct Slip {
    key: usize,
    on_this_thread: PhantomData<*const ()>,
}

#[inline]
pub fn post_read(socket: BorrowedFd) -> Slip {
    let room = with_batch(|batch| batch.rooms.pop()).unwrap_or_else(|| vec![0; ROOM_BYTES]);
    post(Direction::Read, socket, room)
}

#[inline]
pub fn post_write(socket: BorrowedFd, bytes: &[u8]) -> Slip {
    post(Direction::Write, socket, bytes.to_vec())
}

#[inline]
fn post(direction: Direction, socket: BorrowedFd, buffer: Vec<u8>) -> Slip {
    with_batch(|batch| {
        if batch.posted.len() == round::CLIENTS_MAX {
            batch.make_calls();
        }
        let key = batch.calls.insert(Call {
            direction,
            socket: socket.as_raw_fd(),
            buffer,
            outcome: None,
        });
        batch.posted.push(key);
        Slip { key, on_this_thread: PhantomData }
    })
}

impl Slip {
    /// Shows the bytes that were read or written.
    #[inline]
    pub fn redeem<R>(self, take: impl FnOnce(&[u8]) -> R) -> io::Result<R> {
        with_batch(|batch| {
            if batch.calls[self.key].outcome.is_none() {
                batch.make_calls();
            }
            let Call { direction, buffer, outcome, .. } = batch.calls.remove(self.key);
            let outcome = outcome.expect("the call has been made");
            let taken = usize::try_from(outcome).map(|len| take(&buffer[..len]));
            if matches!(direction, Direction::Read) && batch.rooms.len() < round::CLIENTS_MAX {
                batch.rooms.push(buffer);
            }
            taken.map_err(|_| io::Error::from_raw_os_error(-outcome))
        })
    }
}
