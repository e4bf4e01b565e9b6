use ebbcache_protocol::quoting::{UnbalancedQuotes, quote, split_words};

#[track_caller]
fn check(line: &str, words: &[&str]) {
    let words = words.iter().map(|word| word.as_bytes().to_vec()).collect();
    assert_eq!(split_words(line.as_bytes()), Ok(words));
}

#[test]
fn words_are_split_at_spaces_outside_quotes() {
    check(" \t\r\n", &[]);
    check(r#" a  "b c"	'' d"e f" "#, &["a", "b c", "", "de f"]);
    check("\x0ba\x0bb \x0cc", &["a\x0bb", "c"]);
}

#[test]
fn each_kind_of_quote_has_its_own_escapes() {
    check(r#""\x4g\q\x41\a\b\n\"\\'""#, &["x4gqA\x07\x08\n\"\\'"]);
    check(r#"'a\'b\n"' c\n"#, &[r#"a'b\n""#, r"c\n"]);
}

#[test]
fn a_quote_must_close_at_the_end_of_its_word() {
    for line in [r#""a"#, "'a", r#""a"b"#, "'a''b'", r#""a\""#, r#""a\"#, r"'a\\'"] {
        assert_eq!(split_words(line.as_bytes()), Err(UnbalancedQuotes), "{line}");
    }
}

#[test]
fn quoting_is_printable_and_reversible() {
    assert_eq!(quote(b"a \"\\'\r\n\t\x07\x08\0\x7f\xff"), r#""a \"\\'\r\n\t\a\b\x00\x7f\xff""#);
    let every_byte: Vec<u8> = (0..=255).collect();
    assert_eq!(split_words(quote(&every_byte).as_bytes()), Ok(vec![every_byte]));
}
