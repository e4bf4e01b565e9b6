//! Leaves out of the file what the log carries only for replicas: pings, requests for
//! acknowledgements and published messages.
//!
//! The bytes come in pieces that end anywhere, and are well formed. Only lengths and names are
//! looked at, so a huge value is never gathered.

const LEFT_OUT: [&[u8]; 5] = [b"ping", b"replconf", b"publish", b"spublish", b"script"];
const LEFT_OUT_BYTES_MAX: usize = 8;

#[derive(Default)]
pub struct Sieve {
    /// Between two pieces, the start of a length or name that has not come whole.
    input: Vec<u8>,
    /// Of the command at hand.
    words_left: usize,
    bytes_left: usize,
    keeps: bool,
}

/// The number in the line at `at`, and where the next begins.
#[inline(always)]
fn length(input: &[u8], at: usize) -> Option<(usize, usize)> {
    let (mut number, mut at) = (0, at + 1);
    while let digit @ b'0'..=b'9' = *input.get(at)? {
        (number, at) = (number * 10 + usize::from(digit - b'0'), at + 1);
    }
    while *input.get(at)? != b'\n' {
        at += 1;
    }
    Some((number, at + 1))
}

/// For the command at `at`: its number of words, where they begin, and whether it is kept.
#[inline(always)]
fn head(input: &[u8], at: usize) -> Option<(usize, usize, bool)> {
    if *input.get(at)? == b'\n' {
        return Some((0, at + 1, false));
    }
    let (words, first) = length(input, at)?;
    if words == 0 {
        return Some((0, first, false));
    }
    let (len, start) = length(input, first)?;
    let name = if len <= LEFT_OUT_BYTES_MAX { input.get(start..start + len)? } else { &[] };
    Some((words, first, !LEFT_OUT.iter().any(|it| it.eq_ignore_ascii_case(name))))
}

impl Sieve {
    pub fn pass(&mut self, piece: &[u8], out: &mut Vec<u8>) {
        let mut input = std::mem::take(&mut self.input);
        input.extend_from_slice(piece);
        let (mut at, mut run) = (0, 0);
        let Self { mut words_left, mut bytes_left, mut keeps, .. } = *self;
        loop {
            let passed = bytes_left.min(input.len() - at);
            (at, bytes_left) = (at + passed, bytes_left - passed);
            if words_left == 0 {
                let Some((words, first, is_kept)) = head(&input, at) else { break };
                if is_kept != keeps {
                    out.extend_from_slice(if keeps { &input[run..at] } else { &[] });
                    (run, keeps) = (at, is_kept);
                }
                (words_left, at) = (words, first);
            } else {
                let Some((len, start)) = length(&input, at) else { break };
                (words_left, bytes_left, at) = (words_left - 1, len + b"\r\n".len(), start);
            }
        }
        out.extend_from_slice(if keeps { &input[run..at] } else { &[] });
        input.drain(..at);
        *self = Self { input, words_left, bytes_left, keeps };
    }
}

#[cfg(test)]
mod tests {
    use ebbcache_protocol::encode_request;

    use super::*;

    #[test]
    fn only_changes_pass_however_the_bytes_are_split() {
        let (mut log, mut changes) = (b"\n*0\r\n".to_vec(), Vec::new());
        for (is_change, words) in [
            (true, &["SET", "k", "*1\r\n$4\r\nPING\r\n"][..]),
            (false, &["PING"]),
            (false, &["publish", "channel", "*1\r\n$5\r\nMULTI\r\n"]),
            (true, &["PEXPIREAT", "", "1798900000000"]),
            (true, &["FLUSHALL"]),
            (false, &["REPLCONF", "GETACK", "*"]),
        ] {
            encode_request(&mut log, words);
            if is_change {
                encode_request(&mut changes, words);
            }
        }
        for len in 1..=log.len() {
            let (mut sieve, mut passed) = (Sieve::default(), Vec::new());
            log.chunks(len).for_each(|piece| sieve.pass(piece, &mut passed));
            assert_eq!(passed, changes, "in pieces of {len}");
        }
    }
}
