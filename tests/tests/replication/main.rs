//! Three servers replicate random writes of every kind while their links are cut, and while they
//! are stalled, killed, restarted and promoted. After each fault all copies must be equal.
//!
//! A seed decides the writes and the order of the faults, though not how they meet in time.
//! `EBBCACHE_SEEDS=0..100` runs more seeds.

mod faults;
mod group;
mod wire;
mod writer;

use ebbcache_tests::{Product, seeds_or};
use rand::SeedableRng;
use rand::rngs::SmallRng;
use rand::seq::SliceRandom;

use faults::FAULTS;
use group::Group;

/// The first product begins as the primary.
fn survive_every_fault(products: [Product; 3]) {
    for seed in seeds_or(0..1) {
        let (mut rng, mut faults) = (SmallRng::seed_from_u64(seed), FAULTS);
        faults.shuffle(&mut rng);
        let mut group = Group::start(products, rng);
        for (name, fault) in faults {
            println!("seed {seed}, {:?}: {name}", group.products());
            group.writer.refill(&group.nodes[0].server);
            fault(&mut group);
            group.compare();
        }
    }
}

#[test]
fn copies_end_equal_after_every_fault() {
    survive_every_fault([Product::Ebbcache; 3]);
}

#[cfg(feature = "peers")]
mod with_peers {
    use ebbcache_tests::Product::{Ebbcache, Redis, Valkey};
    use ebbcache_tests::contents_of;

    use super::*;

    #[test]
    fn redis_begins_as_a_replica() {
        survive_every_fault([Ebbcache, Redis, Ebbcache]);
    }

    #[test]
    fn redis_begins_as_the_primary() {
        survive_every_fault([Redis, Ebbcache, Redis]);
    }

    /// This is why the writer leaves such trims out.
    #[test]
    fn after_a_trim_that_redis_passes_on_inexactly_we_hold_what_its_own_replica_holds() {
        let group = Group::start([Redis, Ebbcache, Redis], SmallRng::seed_from_u64(0));
        let [primary, ours, theirs] = group.nodes.each_ref().map(|node| &node.server);
        let mut client = primary.client();
        client.pipeline(["XADD s 1-0 f v", "XADD s 2-0 f v"]);
        client.check("XTRIM s MINID ~ 2 DELREF", ":1\r\n");
        group.catch_up();
        assert_eq!([primary, theirs].map(|it| it.client().integer("XLEN s")), [1, 2]);
        assert_eq!(contents_of(ours, &["0"]), contents_of(theirs, &["0"]));
    }

    #[test]
    fn valkey_begins_as_a_replica() {
        survive_every_fault([Ebbcache, Valkey, Ebbcache]);
    }

    #[test]
    fn valkey_begins_as_the_primary() {
        survive_every_fault([Valkey, Ebbcache, Valkey]);
    }
}
