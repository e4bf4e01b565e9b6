use ebbcache_protocol::{Frame, Resp};
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

use super::area::{Area, Origin, Shape};
use super::grid::Place;
use super::query::destination_position;
use crate::config::EventClasses;
use crate::testing::TestCache;

/// The reply's words on one line, with brackets round each array.
fn flat(frame: &Frame) -> String {
    match frame {
        Frame::Array(items) => {
            format!("[{}]", items.iter().map(flat).collect::<Vec<_>>().join(" "))
        }
        Frame::Bulk(text) => String::from_utf8_lossy(text).into(),
        Frame::Integer(number) => number.to_string(),
        Frame::Error(text) => text.clone(),
        other => format!("{other:?}"),
    }
}

/// Checks replies, which are Redis's, on a packed set `s` and on a large one.
#[track_caller]
fn check(cases: &[(&str, &str)]) {
    for entries in [128, 0] {
        let mut cache = TestCache::new(Resp::V2);
        cache.configure(|config| config.packing.zset_entries = entries);
        cache.check("GEOADD s 13.361389 38.115556 Palermo 15.087269 37.502669 Catania", ":2\r\n");
        cache.check("GEOADD s 12.758489 38.788135 west 17.241510 38.788135 east", ":2\r\n");
        for (request, expected) in cases {
            assert_eq!(flat(&cache.ask(request)), *expected, "{request}");
        }
        cache.validate();
    }
}

#[test]
fn scores_places_hashes_and_distances_have_the_digits_of_redis() {
    check(&[
        ("ZSCORE s Palermo", "3479099956230698"),
        ("GEOPOS s Palermo none", "[[13.361389338970184 38.1155563954963] NullArray]"),
        ("GEOHASH s Palermo none", "[sqc8b49rny0 Null]"),
        ("GEODIST s Palermo Catania", "166274.1516"),
        ("GEODIST s Palermo Catania MI", "103.3182"),
        ("GEODIST s Palermo Palermo", "0.0000"),
        ("GEODIST s Palermo none", "Null"),
        ("ZADD s -5 below inf above", "2"),
        ("GEOPOS s below above", "[[180 85.05112878] [-179.99999731779099 -85.05112751263943]]"),
    ]);
}

#[test]
fn geoadd_adds_or_moves_as_its_options_allow() {
    check(&[
        ("GEOADD s NX CH 1 1 Palermo 1 1 new", "1"),
        ("GEOADD s XX CH 1 1 Palermo 1 1 other", "1"),
        ("GEOADD s 2 2 Palermo", "0"),
        ("GEORADIUS s 2 2 1 m", "[Palermo]"),
    ]);
}

#[test]
fn a_search_keeps_the_order_of_cells_unless_it_sorts() {
    let search = |rest| format!("GEOSEARCH s FROMLONLAT 15 37 BYBOX 400 400 km {rest}");
    check(&[
        (&search(""), "[Palermo west Catania east]"),
        (&search("COUNT 1 ANY"), "[Palermo]"),
        (&search("COUNT 2"), "[Catania Palermo]"),
        (&search("DESC COUNT 2 WITHDIST"), "[[west 279.7405] [east 279.7403]]"),
        (
            "GEORADIUS_RO s 15 37 200 km WITHCOORD WITHHASH WITHDIST COUNT 1",
            "[[Catania 56.4413 3479447370796909 [15.087267458438873 37.50266842333162]]]",
        ),
        ("GEORADIUSBYMEMBER s Palermo 100 km DESC", "[west Palermo]"),
        ("GEORADIUSBYMEMBER_RO none a b c", "[]"),
    ]);
}

#[test]
fn a_count_gives_the_start_of_the_whole_sorted_reply() {
    let (mut cache, rng) = (TestCache::new(Resp::V2), &mut SmallRng::seed_from_u64(2));
    for member in 0..500 {
        // Some share a place.
        let [longitude, latitude] = [(); 2].map(|()| f64::from(rng.random_range(0..30)) / 10.0);
        cache.check(&format!("GEOADD s {longitude} {latitude} {member}"), ":1\r\n");
    }
    for search in ["BYRADIUS 150 km ASC", "BYRADIUS 150 km DESC", "BYBOX 300 100 km ASC"] {
        let search = format!("GEOSEARCH s FROMLONLAT 1.4 1.5 {search}");
        let Frame::Array(all) = cache.ask(&search) else { panic!("{search} is refused") };
        for count in [1, 2, 7, 40] {
            assert_eq!(
                cache.ask(&format!("{search} COUNT {count}")),
                Frame::Array(all[..count].into())
            );
        }
    }
}

#[test]
fn a_search_crosses_the_date_line() {
    check(&[
        ("GEOADD s 179.99 0 before -179.99 0 after", "2"),
        ("GEOSEARCH s FROMMEMBER before BYRADIUS 3 km ASC", "[before after]"),
    ]);
}

#[test]
fn a_stored_search_replaces_or_deletes_its_destination() {
    check(&[
        ("GEOSEARCHSTORE d s FROMLONLAT 15 37 BYRADIUS 200 km STOREDIST", "2"),
        ("ZRANGE d 0 -1 WITHSCORES", "[Catania 56.4412578701582 Palermo 190.44242984775784]"),
        ("GEORADIUS s 15 37 100 km STOREDIST other STORE s", "1"),
        ("ZRANGE s 0 -1 WITHSCORES", "[Catania 3479447370796909]"),
        ("GEORADIUS none 15 37 100 km STORE d", "0"),
        ("EXISTS d other", "0"),
    ]);
}

#[test]
fn writes_announce_the_events_of_redis() {
    let mut cache = TestCache::new(Resp::V2);
    cache.configure(|config| config.events = EventClasses::all());
    cache.check("GEOADD s 1 1 a", ":1\r\n");
    cache.check("GEORADIUS s 1 1 1 km STORE d", ":1\r\n");
    cache.check("GEOSEARCHSTORE d s FROMMEMBER a BYBOX 1 1 m", ":1\r\n");
    let events = cache.events();
    for event in ["zadd s", "georadiusstore d", "geosearchstore d"] {
        assert!(events.contains(&event.into()), "{events:?}");
    }
}

#[test]
fn bad_input_is_refused_and_changes_nothing() {
    check(&[
        ("GEOADD s 1 1 a 1 86 b", "ERR invalid longitude,latitude pair 1.000000,86.000000"),
        ("GEOADD s 1 1 a nan 1 b", "ERR value is not a valid float"),
        ("GEOADD s NX XX 1 1 a", "ERR syntax error"),
        ("GEOADD s CH CH CH", "ERR syntax error"),
        ("GEODIST s a b yd", "ERR unsupported unit provided. please use M, KM, FT, MI"),
        ("GEORADIUS s 1 1 -1 m STORE s", "ERR radius cannot be negative"),
        ("GEORADIUS s 1 1 1 m COUNT 0", "ERR COUNT must be > 0"),
        ("GEORADIUS s 1 1 1 m ANY", "ERR the ANY argument requires COUNT argument"),
        ("GEORADIUS_RO s 1 1 1 m STORE s", "ERR syntax error"),
        ("GEORADIUSBYMEMBER s none 1 m", "ERR could not decode requested zset member"),
        ("GEOSEARCH s FROMMEMBER west BYBOX 1 1 m BYRADIUS 1 m", "ERR syntax error"),
        (
            "geosearch s FROMMEMBER west ASC ASC ASC",
            "ERR exactly one of BYRADIUS and BYBOX can be specified for geosearch",
        ),
        ("ZCARD s", "4"),
    ]);
}

#[test]
fn the_declared_destination_is_the_one_that_is_written() {
    let request = ["storedist", "store", "STORE", "first", "store", "last", "store"];
    let request = request.map(str::as_bytes);
    assert_eq!(destination_position(&request, 0, "store"), Some(5));
    assert_eq!(destination_position(&request, 0, "storedist"), Some(1));
}

#[test]
fn the_quick_bound_turns_away_no_place_that_is_inside() {
    let rng = &mut SmallRng::seed_from_u64(1);
    let mut inside = 0;
    for _ in 0..20_000 {
        let (longitude, latitude) =
            (rng.random_range(-180.0..180.0), rng.random_range(-85.0..85.0));
        let degrees = 10_f64.powf(rng.random_range(-6.0..2.5));
        let [east, north] = [(); 2].map(|()| rng.random_range(-degrees..degrees));
        let place = Place {
            longitude: (longitude + east + 540.0) % 360.0 - 180.0,
            latitude: (latitude + north).clamp(-85.0, 85.0),
        };
        let centre = Place { longitude, latitude };
        let [width, height] = [(); 2].map(|()| degrees * rng.random_range(0.0..3e5));
        let radius = Origin::new(centre).metres_to(place);
        for shape in [Shape::Circle { radius }, Shape::Box { width, height }] {
            let area = Area::new(centre, shape, 1.0);
            assert_eq!(area.metres_to(place), area.exact_metres_to(place), "{centre:?} {place:?}");
            inside += usize::from(area.metres_to(place).is_some());
        }
    }
    assert!(inside > 25_000, "{inside}");
}
