//! A reply that refers to large values sends the same bytes as one that copies them.

use std::sync::Arc;

use ebbcache_protocol::{Reply, Resp};
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

fn sent(reply: &Reply, skipped: usize) -> Vec<u8> {
    reply.pieces(skipped).collect::<Vec<_>>().concat()
}

#[test]
fn loans_change_no_byte() {
    let mut rng = SmallRng::seed_from_u64(1);
    for _ in 0..200 {
        let value = Arc::new((0..20_000).map(|index| (index % 251) as u8).collect::<Vec<_>>());
        let mut replies = [Reply::taking_loans(Resp::V2), Reply::new(Resp::V2)];
        let mut ends = Vec::new();
        for _ in 0..20 {
            let (step, number) = (rng.random_range(0..6), rng.random_range(0..30_000_usize));
            let end = ends.get(number % ends.len().max(1)).copied();
            let consumed = number.min(replies[1].len());
            for reply in &mut replies {
                match (step, end) {
                    (0, _) => reply.count(number),
                    (1, Some(end)) => reply.truncate(end),
                    (2, Some(end)) => {
                        reply.ok();
                        reply.move_end_to(end, 5);
                    }
                    (3, _) => reply.consume(consumed),
                    _ => reply.bulk_lent(&value, number % 15_000..20_000),
                }
            }
            match (step, end) {
                (1 | 2, Some(end)) => ends.retain(|&it| it <= end),
                (3, _) => ends = ends.iter().filter_map(|it| it.checked_sub(consumed)).collect(),
                _ => {}
            }
            let [lending, copying] = &replies;
            ends.push(copying.len());
            assert_eq!(lending.len(), copying.len());
            let skipped = number.min(copying.len());
            assert!(sent(lending, 0) == copying.as_bytes());
            assert!(sent(lending, skipped) == copying.as_bytes()[skipped..]);
        }
        replies[0].clear();
        assert_eq!(Arc::strong_count(&value), 1);
    }
}

#[test]
fn a_large_value_is_kept_instead_of_copied_and_counts_toward_the_limit() {
    let value = Arc::new(vec![b'x'; 100_000]);
    let mut reply = Reply::taking_loans(Resp::V2);
    reply.set_limit(150_000);
    reply.bulk_lent(&value, 0..100_000);
    assert_eq!((reply.as_bytes(), reply.overflowed()), (&b"$100000\r\n\r\n"[..], false));
    reply.bulk_lent(&value, 0..100_000);
    assert!(reply.overflowed());
}
