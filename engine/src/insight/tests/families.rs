//! The families that are found in the names that frameworks and people give their keys.

use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use super::{MIB, is_hit, limited};
use crate::insight::MissReason;
use crate::testing::TestCache;

const LOWER: &str = "abcdefghijklmnopqrstuvwxyz";
const HEX: &str = "0123456789abcdef";

/// Fills in each `<kind>` of a template. `<user>` is one of `users` names that look like words.
fn name_from(template: &str, users: u64, rng: &mut SmallRng) -> String {
    let text = |rng: &mut SmallRng, alphabet: &str, len| -> String {
        (0..len).map(|_| char::from(*alphabet.as_bytes().choose(rng).unwrap())).collect()
    };
    let letters_and_digits = format!("{LOWER}{}0123456789", LOWER.to_uppercase());
    let pieces = template.split(['<', '>']).enumerate().map(|(at, piece)| match piece {
        _ if at % 2 == 0 => piece.into(),
        "n" => rng.random_range(0..100_000).to_string(),
        "md5" => text(rng, HEX, 32),
        "uuid" => [8, 4, 4, 4, 12].map(|len| text(rng, HEX, len)).join("-"),
        "token" => text(rng, &letters_and_digits, 40),
        "base64url" => text(rng, &(letters_and_digits.clone() + "-_"), 22),
        "lower" => text(rng, LOWER, 12),
        "user" => text(&mut SmallRng::seed_from_u64(rng.random_range(0..users)), LOWER, 6),
        other => panic!("{other}"),
    });
    pieces.collect()
}

/// Stores and reads `each` keys of every template, and gives the rows, with what they count.
fn families_of(templates: &[&str], each: usize, users: u64) -> Vec<String> {
    let (mut cache, mut rng) = (limited(0, "noeviction"), SmallRng::seed_from_u64(5));
    for template in templates.iter().cycle().take(each * templates.len()) {
        let name = name_from(template, users, &mut rng);
        cache.run(&["SET", &name, "v"]);
        is_hit(&mut cache, &name);
    }
    let rows = cache.engine.keyspace.estimates().prefixes();
    let (keys, hits) =
        rows.iter().fold((0, 0), |sum, it| (sum.0 + it.keys, sum.1 + it.lookups.hits));
    assert_eq!(
        (keys, hits),
        (cache.integer("DBSIZE") as u64, (each * templates.len()) as u64),
        "{templates:?}"
    );
    let mut names: Vec<_> =
        rows.into_iter().map(|it| String::from_utf8(it.prefix).unwrap()).collect();
    names.sort();
    names
}

const SCHEMES: [(&str, &str); 34] = [
    (":1:product:<n>", ":1:product:*"),
    (":1:django.contrib.sessions.cache<md5>", ":1:django.contrib.sessions.*"),
    (":1:template.cache.sidebar.<md5>", ":1:template.cache.sidebar.*"),
    ("shop:1:price:<n>", "shop:*:price:*"),
    ("<n>:profile", "*:profile"),
    ("<uuid>:cart", "*:cart"),
    ("views/products/show:<md5>/products/<n>-<n>", "views/products/show:*/products/*"),
    ("_session_id:2::<md5>", "_session_id:*"),
    ("laravel_database_laravel_cache_<token>", "laravel_database_laravel_cache_*"),
    ("laravel_cache:users.<n>.posts", "laravel_cache:users.*.posts"),
    ("bull:emails:<n>", "bull:emails:*"),
    ("bull:emails:<n>:lock", "bull:emails:*:lock"),
    ("spring:session:sessions:<uuid>", "spring:session:sessions:*"),
    ("spring:session:sessions:expires:<uuid>", "spring:session:sessions:expires:*"),
    ("books::<n>", "books:*"),
    ("celery-task-meta-<uuid>", "celery-task-meta-*"),
    ("sess:<base64url>", "sess:*"),
    ("csrf:<lower>", "csrf:*"),
    ("{account:<n>}:orders", "{account:*}:orders"),
    ("{<uuid>}.queue", "{*}.queue"),
    ("/api/v2/items/<n>", "/api/v2/items/*"),
    ("stats.daily.<n>.visits", "stats.daily.*.visits"),
    ("item<n>", "item*"),
    ("reset:<user>.<user>@example.com", "reset:*"),
    ("<user>@example.com:inbox", "*:inbox"),
    ("invite:<user>%40example.com:code", "invite:*:code"),
    ("rate:10.0.<n>.<n>", "rate:*"),
    ("member:<user>", "member:*"),
    ("member:<user>:friends", "member:*:friends"),
    ("<user>:settings", "*:settings"),
    ("seen_<user>_today", "seen_*_today"),
    ("App\\Models\\Order:<n>", "App\\Models\\Order:*"),
    ("città:<n>", "città:*"),
    ("<md5>", "*"),
];

#[test]
fn each_scheme_is_one_family_by_itself_and_among_all_the_others() {
    for (template, family) in SCHEMES {
        assert_eq!(families_of(&[template], 120, 1000), [family]);
    }
    let mut all = SCHEMES.map(|(_, family)| family);
    all.sort();
    assert_eq!(families_of(&SCHEMES.map(|(template, _)| template), 50, 1000), all);
}

#[test]
fn users_who_look_like_words_name_no_family_be_they_few_or_have_they_many_keys() {
    assert_eq!(families_of(&["<user>:profile"], 50, 5), ["*:profile"]);
    let own_keys = ["user:<user>:cart", "user:<user>:prefs"];
    assert_eq!(families_of(&own_keys, 50, 5), ["user:*:cart", "user:*:prefs"]);
    assert_eq!(families_of(&["user:<user>:item:<n>"], 600, 30), ["user:*:item:*"]);
    assert_eq!(families_of(&["cart:<user>:<n>"], 1500, 200), ["cart:*"]);
    assert_eq!(
        families_of(&["reset:<user>@example.com:<n>", "key:<token>:<n>"], 50, 1),
        ["key:*", "reset:*"]
    );
}

#[test]
fn an_application_may_have_dozens_of_families_under_one_word() {
    let name =
        |n: u8| format!("app:kind{}{}:<n>", char::from(b'g' + n / 10), char::from(b'g' + n % 10));
    let templates = Vec::from_iter((0..50).map(name));
    assert_eq!(families_of(&Vec::from_iter(templates.iter().map(|it| &it[..])), 10, 0).len(), 50);
}

#[test]
fn any_bytes_give_a_short_name_that_the_key_begins_with_up_to_its_star() {
    let mut rng = SmallRng::seed_from_u64(6);
    let pieces: [&[u8]; 12] =
        [b":", b"/", b"{", b"}", b"-", b".", b"*", b"7", b"\xff", b"@", b"word", b"longerWord"];
    for _ in 0..150 {
        let mut cache = limited(0, "noeviction");
        let name = Vec::from_iter(
            (0..rng.random_range(0..90)).flat_map(|_| pieces.choose(&mut rng).unwrap().to_vec()),
        );
        (0..3).for_each(|n| {
            _ = cache.run(&[&b"SET"[..], &[&name[..], &[b':', b'0' + n]].concat(), b"v"])
        });
        for row in cache.engine.keyspace.estimates().prefixes() {
            let start = row.prefix.split(|&byte| byte == b'*').next().unwrap();
            let is_sound = row.prefix.len() <= 64 && [&name[..], b":"].concat().starts_with(start);
            assert!(is_sound, "{} for {}", row.prefix.escape_ascii(), name.escape_ascii());
        }
    }
}

fn misses_of(cache: &TestCache, family: &str) -> ([u64; 4], [f32; 4]) {
    let mut rows = cache.engine.keyspace.estimates().prefixes().into_iter();
    let row = rows.find(|row| row.prefix == family.as_bytes()).unwrap();
    (row.lookups.misses, row.per_second.misses)
}

#[test]
fn each_family_has_its_own_reasons_though_few_of_its_keys_are_remembered() {
    const EACH: usize = 12_000;
    let mut cache = limited(MIB, "allkeys-lru");
    for n in 0..EACH {
        cache.run(&["SET", &format!(":1:price:{n}"), "v", "PX", "1"]);
        cache.run(&["SET", &format!(":1:page:{n}"), "v"]);
        cache.run(&["DEL", &format!(":1:page:{n}")]);
    }
    cache.advance_ms(200);
    cache.maintain();
    for n in 0..EACH {
        ["price", "page", "ghost"]
            .iter()
            .for_each(|kind| _ = is_hit(&mut cache, &format!(":1:{kind}:{n}")));
    }
    let reasons = [MissReason::Expired, MissReason::Deleted, MissReason::Unknown];
    for (family, reason) in [":1:price:*", ":1:page:*", ":1:ghost:*"].into_iter().zip(reasons) {
        let (misses, _) = misses_of(&cache, family);
        assert!(
            misses[reason as usize] * 10 > misses.iter().sum::<u64>() * 9,
            "{family}: {misses:?}"
        );
    }
    let (total, _) = misses_of(&cache, ":1:price:*");
    cache.advance_ms(300_000);
    let (later, per_second) = misses_of(&cache, ":1:price:*");
    assert!(later == total && per_second.iter().all(|&rate| rate < 0.01), "{per_second:?}");
}
