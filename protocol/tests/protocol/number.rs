//! The expected texts are Redis 8.8's, on x86-64.

use ebbcache_protocol::number::{DoubleText, LongDouble, parse_f64, parse_i64};
use rand::prelude::*;

const NOT_FLOATS: [&str; 20] = [
    "",
    " 1",
    "1 ",
    "1\0",
    ".",
    "-",
    "+-1",
    "1e",
    "1e+",
    "e1",
    "1_0",
    "1,5",
    "nan",
    "-NaN",
    "infin",
    "0x",
    "0x1p",
    "0x.p1",
    "1e99999999999999999999",
    "0x1p-99999999999999999999",
];

fn score_text(value: f64) -> String {
    String::from_utf8(DoubleText::new(value).as_bytes().to_vec()).unwrap()
}

fn long(text: &str) -> LongDouble {
    LongDouble::parse(text.as_bytes()).unwrap()
}

fn long_text(value: LongDouble) -> String {
    String::from_utf8(value.to_text().as_ref().to_vec()).unwrap()
}

#[test]
fn integers_have_one_spelling() {
    for value in [0, 7, -7, 10, i64::MAX, i64::MIN] {
        assert_eq!(parse_i64(value.to_string().as_bytes()), Some(value));
    }
    let too_large = ["9223372036854775808", "-9223372036854775809", "18446744073709551617"];
    for text in ["", "-", "-0", "+1", "01", " 1", "1 ", "1.0", "1/"].into_iter().chain(too_large) {
        assert_eq!(parse_i64(text.as_bytes()), None, "{text:?}");
    }
}

#[test]
fn scores_take_every_form_of_strtod() {
    for (text, value) in [
        ("+1", 1.0),
        (".5", 0.5),
        ("5.", 5.0),
        ("007", 7.0),
        ("-0", -0.0),
        ("0e999", 0.0),
        ("4e-324", 5e-324),
        ("0x10", 16.0),
        ("-0x1.8", -1.5),
        ("0X.8P+1", 1.0),
        ("+inf", f64::INFINITY),
        ("-Infinity", f64::NEG_INFINITY),
    ] {
        assert_eq!(parse_f64(text.as_bytes()).map(f64::to_bits), Some(value.to_bits()), "{text}");
        assert_eq!(long(text).to_f64().to_bits(), value.to_bits(), "{text}");
    }
}

#[test]
fn malformed_and_out_of_range_floats_are_refused() {
    for text in NOT_FLOATS.into_iter().chain(["1e400", "1e-400", "0x1p1024"]) {
        assert_eq!(parse_f64(text.as_bytes()), None, "{text:?}");
    }
    for text in NOT_FLOATS.into_iter().chain(["1e5000", "1e-5000", &"0".repeat(5120)]) {
        assert_eq!(LongDouble::parse(text.as_bytes()), None, "{text:?}");
    }
}

#[test]
fn scores_print_as_in_redis() {
    for (value, text) in [
        (-3.0, "-3"),
        (-0.0, "-0"),
        (0.1 + 0.2, "0.30000000000000004"),
        (4611686018427387904.0, "4611686018427387904"),
        (4611686018427388928.0, "4611686018427389000"),
        (9e18, "9e+18"),
        (1e23, "99999999999999990000000"),
        (1.2345678901234568e25, "1.2345678901234568e+25"),
        (1e-6, "0.000001"),
        (1e-7, "1e-7"),
        (0.00001234, "1.234e-5"),
        (0.00123456789012345, "0.00123456789012345"),
        (1234.12345678, "1234.12345678"),
        (12345.12345678, "1.234512345678e+4"),
        (5e-324, "5e-324"),
        (f64::MIN, "-1.7976931348623157e+308"),
        (f64::NEG_INFINITY, "-inf"),
        (-f64::NAN, "nan"),
    ] {
        assert_eq!(score_text(value), text);
    }
}

#[test]
fn every_score_reads_back_as_itself() {
    let mut random = StdRng::seed_from_u64(1);
    let powers_of_two = (1..2047).flat_map(|e: u64| [(e << 52) - 1, e << 52, (e << 52) + 1]);
    let subnormals = (0..52).map(|shift| 1 << shift);
    for bits in powers_of_two.chain(subnormals).chain((0..50_000).map(|_| random.random())) {
        let value = f64::from_bits(bits);
        let expected = Some(value).filter(|value| !value.is_nan());
        assert_eq!(parse_f64(score_text(value).as_bytes()), expected);
    }
}

#[test]
fn long_sums_print_as_incrbyfloat_does() {
    for (left, right, sum) in [
        ("0.1", "0.2", "0.3"),
        ("5.0e3", "2.0e2", "5200"),
        ("1.5", "-1.5", "0"),
        ("0", "-1e-20", "0"),
        ("0", "1e-4940", "0"),
        ("0", "-0.999999999999999999", "-1"),
        ("0", "123456.1234567", "123456.12345669999999842"),
        ("0", "0x1p-18", "0.00000381469726562"),
        ("0", "0x3p-18", "0.00001144409179688"),
        ("18446744073709551615", "1", "18446744073709551616"),
        ("0", "12345678901234567890123456", "12345678901234567890337792"),
    ] {
        assert_eq!(long_text(long(left).checked_add(long(right)).unwrap()), sum);
    }
}

#[test]
fn huge_long_doubles_print_in_full() {
    for exponent in (60..1024).step_by(7) {
        let expected = format!("{:.0}", 3.0 * 2f64.powi(exponent - 1));
        assert_eq!(long_text(long(&format!("0x1.8p{exponent}"))), expected);
    }
    assert_eq!(long(&long_text(long("-1e4932"))), long("-1e4932"));
}

#[test]
fn many_digits_offset_a_large_exponent() {
    let zeros = "0".repeat(5000);
    assert_eq!(long(&format!("0x.{zeros}1p33004")), long("0x1p13000"));
    assert_eq!(long(&format!("0.{zeros}1e5001")), long("1"));
}

#[test]
fn a_long_sum_must_be_finite() {
    assert!(long("-inf").is_infinite() && long("-inf") < LongDouble::ZERO);
    assert_eq!(long("inf").checked_add(LongDouble::ZERO), None);
    assert_eq!(long("inf").checked_add(long("-inf")), None);
    assert_eq!(long("1e4932").checked_add(long("1e4932")), None);
}

#[test]
fn long_doubles_hold_every_integer() {
    for value in [0, -1, i64::MAX, i64::MIN] {
        assert_eq!(
            long_text(LongDouble::parse(value.to_string().as_bytes()).unwrap()),
            value.to_string()
        );
    }
}

#[test]
fn padding_with_zeros_does_not_change_how_a_decimal_rounds() {
    let mut random = StdRng::seed_from_u64(2);
    for _ in 0..5000 {
        let digits = random.random::<u64>() >> random.random_range(0..64);
        let power = random.random_range(-20..20);
        let padded = format!("{digits}.{}e{power}", "0".repeat(20));
        assert_eq!(long(&format!("{digits}e{power}")), long(&padded), "{padded}");
    }
}
