//! Copies that beat the general one: of short texts, and of large values into the store.

/// Below this, waiting for the stores to finish costs more than they save.
const STREAMED_MIN: usize = 8 << 10;

/// `to.copy_from_slice(from)`, without the call that dominates the copying of short texts.
#[inline(always)]
pub fn copy_bytes(to: &mut [u8], from: &[u8]) {
    #[inline(always)]
    fn copy_ends<const N: usize>(to: &mut [u8], from: &[u8]) {
        to[..N].copy_from_slice(&from[..N]);
        to[from.len() - N..].copy_from_slice(&from[from.len() - N..]);
    }
    match from.len() {
        4..8 => copy_ends::<4>(to, from),
        8..16 => copy_ends::<8>(to, from),
        16..=32 => copy_ends::<16>(to, from),
        _ => to.copy_from_slice(from),
    }
}

/// `to.copy_from_slice(from)`, for a destination that is unlikely to be in any cache.
#[inline(always)]
pub fn copy_to_store(to: &mut [u8], from: &[u8]) {
    if from.len() < STREAMED_MIN { to.copy_from_slice(from) } else { stream(to, from) }
}

/// Ordinary stores would first read each line that they are about to overwrite.
#[cfg(target_arch = "x86_64")]
#[cold]
fn stream(to: &mut [u8], from: &[u8]) {
    use std::arch::x86_64::{__m128i, _mm_sfence, _mm_stream_si128};

    assert_eq!(to.len(), from.len());
    let (head, lanes, tail) = bytemuck::pod_align_to_mut::<u8, __m128i>(to);
    let (from_head, rest) = from.split_at(head.len());
    let (from_lanes, from_tail) = rest.as_chunks::<{ size_of::<__m128i>() }>();
    head.copy_from_slice(from_head);
    tail.copy_from_slice(from_tail);
    // SAFETY: each lane is aligned and borrowed exclusively, the fence comes before any other
    // access to them, and SSE2 is part of x86-64.
    unsafe {
        for (lane, bytes) in lanes.iter_mut().zip(from_lanes) {
            _mm_stream_si128(lane, bytemuck::cast(*bytes));
        }
        _mm_sfence();
    }
}

/// ARM processors notice a run of whole-line stores by themselves.
#[cfg(not(target_arch = "x86_64"))]
fn stream(to: &mut [u8], from: &[u8]) {
    to.copy_from_slice(from);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_streamed_copy_is_exact_at_every_alignment() {
        let from: Vec<u8> = (0..STREAMED_MIN + 40).map(|index| (index % 251) as u8 + 1).collect();
        for (start, len) in
            (0..17).flat_map(|start| (0..17).map(move |it| (start, STREAMED_MIN + it)))
        {
            let mut to = vec![0; from.len()];
            copy_to_store(&mut to[start..start + len], &from[3..3 + len]);
            assert_eq!(to[start..start + len], from[3..3 + len]);
            assert!(to[..start].iter().chain(&to[start + len..]).all(|&byte| byte == 0));
        }
    }
}
