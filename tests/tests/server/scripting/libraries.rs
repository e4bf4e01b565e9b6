//! `cjson`, `cmsgpack`, `struct`, `bit` and `math.random`.

use ebbcache_tests::Server;

use super::{check_errors, check_texts, eval};

/// An expression for the bytes of another in hexadecimal.
fn hex(expression: &str) -> String {
    format!("(({expression}):gsub('.', function(byte) return bit.tohex(byte:byte(), 2) end))")
}

#[test]
fn json_is_encoded_and_decoded() {
    let server = Server::start(&[]);
    check_texts(
        &mut server.client(),
        &[
            ("cjson.encode({1.5, 1e14, -7, true, {}, cjson.null})", "[1.5,1e+14,-7,true,{},null]"),
            (r#"cjson.encode({['a/"'] = '\0\n\127é'})"#, r#"{"a\/\"":"\u0000\n\u007fé"}"#),
            ("cjson.encode({[1] = 1, [3] = 3})", "[1,null,3]"),
            ("cjson.encode_sparse_array(true) and cjson.encode({[30] = 1})", r#"{"30":1}"#),
            (r#"cjson.decode(' {"a": [1, {"b": -2.5e1}]} ').a[2].b"#, "-25"),
            (r#"cjson.decode([["\u00e9\ud83d\ude00\t"]])"#, "é😀\t"),
            ("cjson.encode(cjson.decode('[0x10, +1, 01, null]'))", "[16,1,1,null]"),
            ("cjson.decode_array_with_array_mt(true) and cjson.encode(cjson.decode('[]'))", "[]"),
            ("cjson.new().encode_number_precision(2) and cjson.encode(0.125)", "0.125"),
        ],
    );
}

#[test]
fn bad_input_to_a_library_is_explained() {
    let server = Server::start(&[]);
    let mut client = server.client();
    for (source, error) in [
        ("cjson.decode('')", "Expected value but found T_END at character 1"),
        ("cjson.decode('[1,]')", "Expected value but found T_ARR_END at character 4"),
        ("cjson.decode('1 1')", "Expected the end but found T_NUMBER at character 3"),
        (
            r#"cjson.decode([["a\ud800"]])"#,
            "Expected value but found invalid unicode escape code at character 3",
        ),
        ("cjson.encode({[30] = 1})", "Cannot serialise table: excessively sparse array"),
        ("cjson.encode(0/0)", "Cannot serialise number: must not be NaN or Inf"),
        (r"cmsgpack.unpack('\221\255\255\255\255')", "Missing bytes in input."),
        (r"cmsgpack.unpack('\193')", "Bad data format in input."),
        ("struct.unpack('i', 'a')", "bad argument #2 to 'unpack' (data string too short)"),
        ("struct.pack('i99999999999', 1)", "integral size overflow"),
        ("bit.band('x')", "bad argument #1 to 'band' (number expected, got string)"),
    ] {
        check_errors(&mut client, &[(source, &format!("ERR user_script:1: {error}"))]);
    }
}

#[test]
fn msgpack_uses_the_shortest_form_and_reads_it_back() {
    let server = Server::start(&[]);
    let mut client = server.client();
    for (value, packed) in [
        ("127", "7f"),
        ("256", "cd0100"),
        ("2^32", "cf0000000100000000"),
        ("-32", "e0"),
        ("-128", "d080"),
        ("-32769", "d2ffff7fff"),
        ("1.5", "ca3fc00000"),
        ("0.1", "cb3fb999999999999a"),
        ("{1, 'a', false}", "9301a161c2"),
        ("{a = {}}", "81a16190"),
    ] {
        let repacked = format!("cmsgpack.pack(cmsgpack.unpack(cmsgpack.pack({value})))");
        check_texts(&mut client, &[(&hex(&repacked), packed)]);
    }
    let limited = r"return {cmsgpack.unpack_limit('\1\2\3', 1, 1)}";
    assert_eq!(eval(&mut client, limited), "*2\r\n:2\r\n:2\r\n");
}

#[test]
fn records_are_packed_and_unpacked() {
    let server = Server::start(&[]);
    check_texts(
        &mut server.client(),
        &[
            (
                &hex("struct.pack('>bH<i3!4 xfsc2', -1, 2, 3, 2.5, 'a', 'bcd')"),
                "ff000203000000000000204061006263",
            ),
            (r"table.concat({struct.unpack('>Bc0sh', '\2abcd\0\255\254')}, ' ')", "ab cd -2 9"),
            ("struct.size('!bdi')", "20"),
        ],
    );
}

#[test]
fn bits_wrap_at_32_and_a_seed_gives_redis_sequence() {
    let server = Server::start(&[]);
    check_texts(
        &mut server.client(),
        &[
            ("bit.tobit(2^40 + 5)", "5"),
            ("bit.bxor(1, 2, bit.bnot(0))", "-4"),
            ("bit.rshift(-8, 1) .. bit.arshift(-8, 1)", "2147483644-4"),
            ("bit.rol(1, 33) .. ' ' .. bit.bswap(1)", "2 16777216"),
            ("bit.tohex(65535, -2^31)", "0000FFFF"),
            (
                "math.randomseed(10) or math.random() .. ' ' .. math.random(100)",
                "0.87885112309775 80",
            ),
        ],
    );
}
