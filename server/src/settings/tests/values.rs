use ebbcache_engine::config::EventClasses;

use super::*;
use crate::settings::{table, unsupported};

fn set(name: &str, text: &str) -> Settings {
    Settings::clone(&defaults().with_changes(&[(name, text)]).unwrap())
}

#[track_caller]
fn check_refused(changes: &[(&str, &str)], name: &str, reason: &str) {
    let expected = format!("CONFIG SET failed (possibly related to argument '{name}') - {reason}");
    assert_eq!(defaults().with_changes(changes).unwrap_err().to_string(), expected);
}

#[test]
fn every_setting_accepts_its_own_default_and_has_one_meaning() {
    for (name, setting) in table::names() {
        let mut settings = defaults();
        setting.kind.set(&mut settings, &setting.kind.saved(&defaults())).unwrap();
        settings.inert.clear();
        assert_eq!(Settings { metrics_port_chosen: false, ..settings }, defaults(), "{name}");
        assert_eq!(unsupported::reason(name.as_bytes()), None, "{name}");
    }
}

#[test]
fn no_two_numbers_share_a_field() {
    for setting in table::SETTINGS.iter() {
        let mut changed = defaults();
        if ["7", "7mb"].iter().any(|text| setting.kind.set(&mut changed, text.as_bytes()).is_ok()) {
            for other in table::SETTINGS.iter().filter(|other| other.name != setting.name) {
                assert_eq!(other.kind.get(&changed), other.kind.get(&defaults()), "{}", other.name);
            }
        }
    }
}

#[test]
fn values_read_back_as_in_redis() {
    for (name, given, printed) in [
        ("maxmemory", "10gB", "10737418240"),
        ("maxmemory", "1g", "1000000000"),
        ("maxmemory", "3K", "3000"),
        ("maxmemory", "012b", "12"),
        ("maxmemory-policy", "ALLKEYS-LRU", "allkeys-lru"),
        ("protected-mode", "NO", "no"),
        ("repl-backlog-size", "1KB", "1024"),
        ("lazyfree-lazy-expire", "YES", "yes"),
        ("tls-ciphers", "DEFAULT:!MEDIUM", "DEFAULT:!MEDIUM"),
        ("hz", "0", "1"),
        ("hz", "1000", "500"),
        ("hash-max-ziplist-value", "1kb", "1024"),
        ("latency-tracking-info-percentiles", "50 99.99999999 1e1 0.5", "50 100 10 0.5"),
        ("latency-tracking-info-percentiles", "", ""),
        ("notify-keyspace-events", "KEA", "AKE"),
        ("notify-keyspace-events", "AKEmnoc", "AKEm"),
        ("notify-keyspace-events", "g$lshzxetd", "g$lshzxetd"),
        ("notify-keyspace-events", "g$lshzxetda", "A"),
        ("notify-keyspace-events", "VITScondatmEKexzhsl$", "$lshzxetdanocKEmSTIV"),
        (
            "client-output-buffer-limit",
            "replica 1 2 3 PUBSUB 1mb 1k 0",
            "normal 0 0 0 slave 1 2 3 pubsub 1048576 1000 0",
        ),
    ] {
        assert_eq!(value(&set(name, given), name), printed);
    }
}

#[test]
fn bad_values_get_redis_texts() {
    let limits = "client-output-buffer-limit";
    for (name, given, reason) in [
        ("timeout", "1kb", "argument couldn't be parsed into an integer"),
        ("maxmemory-samples", "65", "argument must be between 1 and 64 inclusive"),
        (
            "proto-max-bulk-len",
            "18446744073709551615",
            "argument must be between 1048576 and 2146435072 inclusive",
        ),
        ("protected-mode", "on", "argument must be 'yes' or 'no'"),
        (
            "loglevel",
            "info",
            "argument(s) must be one of the following: debug, verbose, notice, warning, nothing",
        ),
        (
            "notify-keyspace-events",
            "q",
            "Invalid event class character. Use 'Ag$lshzxeKEtmdnocaSTIV'.",
        ),
        (limits, "normal 1", "Wrong number of arguments in buffer limit configuration."),
        (limits, "master 1 1 1", "Invalid client class specified in buffer limit configuration."),
        ("databases", "16", "can't set immutable config"),
        ("dir", "/", "can't set protected config"),
        ("dbfilename", "a.rdb", "can't set protected config"),
        ("requirepass-file", "a", "can't set immutable config"),
        ("activerehashing", "1", "argument must be 'yes' or 'no'"),
        ("list-compress-depth", "x", "argument couldn't be parsed into an integer"),
        ("appendfsync", "x", "argument(s) must be one of the following: everysec, always, no"),
        ("tls-protocols", "TLSv1.1", "\"TLSv1.1\" is not supported; choose from TLSv1.2, TLSv1.3"),
        ("tls-ciphers", "!MEDIUM", "the list leaves no cipher"),
    ] {
        check_refused(&[(name, given)], name, reason);
    }
}

#[test]
fn a_doubtful_size_never_lifts_the_memory_limit() {
    for given in ["", "gb", "1.5gb", "1t", "-1", "+5", " 1gb", "18446744073709551615gb"] {
        check_refused(&[("maxmemory", given)], "maxmemory", "argument must be a memory value");
    }
    for given in ["%", "0%", "101%", "12.5%", "306%"] {
        let reason = "percentage argument must be a whole number from 1 to 100";
        check_refused(&[("maxmemory", given)], "maxmemory", reason);
    }
}

#[test]
fn bad_names_are_reported_before_bad_values() {
    check_refused(&[("hz", "x"), ("HZ", "2")], "HZ", "duplicate parameter");
    let error = defaults().with_changes(&[("hz", "x"), ("nope", "1")]).unwrap_err();
    assert_eq!(error.to_string(), "Unknown option or number of arguments for CONFIG SET - 'nope'");
}

#[test]
fn get_lists_each_matching_name_once() {
    let found = set("lua-time-limit", "7").get(&["HZ", "hz", "LUA-T*", "b?sy*", "nope"]);
    let expected = [("HZ", "10"), ("busy-reply-threshold", "7"), ("lua-time-limit", "7")];
    assert_eq!(found, expected.map(|(name, text)| (name.as_bytes(), text.into())));
}

#[test]
fn a_share_is_of_the_cgroup_limit_if_there_is_one() {
    assert_eq!(defaults().engine.maxmemory, 0);
    assert_eq!(value(&set("maxmemory", "50%"), "maxmemory"), "4000");
    let contained =
        Settings::defaults_for(MachineMemory { cgroup_limit_bytes: Some(1000), ..BARE_METAL });
    assert_eq!(contained.engine.maxmemory, 650);
    for (given, bytes) in [("50%", 500), ("0", 0)] {
        assert_eq!(
            contained.with_changes(&[("maxmemory", given)]).unwrap().engine.maxmemory,
            bytes
        );
    }
}

#[test]
fn the_engine_gets_events_only_if_they_have_a_channel() {
    let events = |letters| set("notify-keyspace-events", letters).engine.events;
    assert_eq!(events("A"), EventClasses::empty());
    assert_eq!(events("Ext"), EventClasses::EXPIRED | EventClasses::STREAM);
    assert_eq!(events("KAmnoc"), EventClasses::all());
    assert!(!events("KA").intersects(EventClasses::MISS | EventClasses::NEW));
}
