use ebbcache_protocol::glob::{self, matches, matches_ignore_case};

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
fn long_runs_against_long_texts_get_the_right_answer() {
    let (hit, miss) = ("a".repeat(100_000) + "bc", "a".repeat(100_000) + "cc");
    for run in ["a".repeat(50_000), "a?".repeat(100), "a[ax]".repeat(64)] {
        check(&format!("*{run}bc"), &[&hit], &[&miss]);
        check(&format!("*{run}b*c"), &[&hit], &[&miss]);
        check(&format!("*{run}b*{run}"), &[&format!("{hit}{}", &hit[..50_000])], &[&hit]);
    }
    check(&format!("*[{}]c", "b".repeat(100_000)), &[&hit], &[&miss]);
    assert!(matches_ignore_case(format!("*{}B*", "A".repeat(50_000)).as_bytes(), hit.as_bytes()));
}

#[test]
fn only_a_long_run_with_wildcards_between_two_stars_is_refused() {
    let is_refused = |pattern: String| glob::check(pattern.as_bytes()).is_err();
    let (wild, literal) = ("a?".repeat(2048), "a".repeat(100_000));
    assert!(is_refused(format!("*{wild}b*")));
    assert!(!is_refused(format!("*{wild}*{wild}*")));
    assert!(!is_refused(format!("{wild}b*{literal}*{wild}b")));
}
