use ebbcache_protocol::glob::{matches, matches_ignore_case};

#[track_caller]
fn check(pattern: &str, matching: &[&str], others: &[&str]) {
    for text in matching.iter().chain(others) {
        let matched = matches(pattern.as_bytes(), text.as_bytes());
        assert_eq!(matched, matching.contains(text), "{pattern:?} on {text:?}");
    }
}

#[test]
fn wildcards_match_bytes() {
    check("h?llo", &["hello"], &["hllo", "héllo", "Hello"]);
    check("h*llo", &["hllo", "hlllo", "hellollo"], &["hellox", "ello"]);
    check("*a*b**", &["ab", "xaxbx", "bab"], &["ba"]);
}

#[test]
fn classes_take_ranges_negation_and_escapes() {
    check("[ae]", &["a", "e"], &["b", "ae"]);
    check("[^a-c]", &["d", "^"], &["a", "b", "c"]);
    check("[c-a]", &["b"], &["d", "-"]);
    check(r"[\]]\*", &["]*"], &["]a"]);
}

#[test]
fn unfinished_patterns_mean_what_they_do_in_redis() {
    check("[ab", &["a"], &["[ab"]);
    check("[]", &[], &["]", "a", "[]"]);
    check("[^", &["a"], &["ab"]);
    check("[a-]", &["]", "_", "a"], &["-"]);
    check(r"a\", &[r"a\"], &["a"]);
}

#[test]
fn the_empty_text_matches_only_nothing_or_one_star() {
    check("", &[""], &["a"]);
    check("*", &["", "a"], &[]);
    check("**", &["a"], &[""]);
}

#[test]
fn case_can_be_ignored() {
    assert!(matches_ignore_case(b"MAX[L-N]*y", b"maxmemorY"));
    assert!(!matches_ignore_case(b"[^A]", b"a"));
}

#[test]
fn many_stars_take_neither_exponential_time_nor_stack() {
    let text = "a".repeat(100_000);
    assert!(!matches(("a*".repeat(50_000) + "b").as_bytes(), text.as_bytes()));
    assert!(matches("*a".repeat(50_000).as_bytes(), text.as_bytes()));
}

#[test]
fn retries_are_bounded_only_for_long_runs_against_long_texts() {
    let found = |run: usize, len: usize| {
        let (pattern, text) = (format!("*{}b", "a".repeat(run - 1)), "a".repeat(len - 1) + "b");
        matches(pattern.as_bytes(), text.as_bytes())
    };
    assert!(found(64, 100_000));
    assert!(found(1000, 4000));
    assert!(!found(50_000, 100_000));
    let class = format!("*[{}]", "b".repeat(100_000));
    assert!(!matches(class.as_bytes(), ("a".repeat(100_000) + "b").as_bytes()));
}
