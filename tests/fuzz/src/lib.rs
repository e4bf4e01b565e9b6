//! What the fuzz targets share.

use ebbcache_engine::dispatch::Flags;
use ebbcache_protocol::encode_request;

/// In an input, this byte and the next stand for one word of the target's vocabulary.
const ESCAPE: u8 = 0xFE;

/// Expands an input, so that one mutation can add a whole keyword. Any text can still be spelled:
/// a doubled escape stands for itself.
pub fn spell(mut input: &[u8], vocabulary: &[impl AsRef<[u8]>]) -> Vec<u8> {
    let mut text = Vec::new();
    loop {
        input = match input {
            [] => return text,
            [ESCAPE, byte @ ESCAPE, rest @ ..] | [byte @ (..ESCAPE | 0xFF), rest @ ..] => {
                text.push(*byte);
                rest
            }
            [ESCAPE, index, rest @ ..] => {
                text.extend(vocabulary[usize::from(*index) % vocabulary.len()].as_ref());
                rest
            }
            [ESCAPE] => &[],
        };
    }
}

/// The words of a log of changes, for `encode_lines`.
pub fn change_vocabulary() -> Vec<String> {
    const WORDS: &str =
        "\n|k|l|*|getack|px|pxat|fields|left|store|replace|$1\r\n|*1\r\n|\n#TS:1\r\n";
    let words = WORDS.split('|').chain(EDGES).map(|word| format!(" {word}"));
    let commands = ebbcache::REGISTRY.commands().iter().filter(|it| !it.name.contains('|'));
    let changes = commands.filter(|it| !it.is(Flags::READONLY));
    words.chain(changes.map(|command| format!("\n{}", command.name))).collect()
}

/// Each line becomes a request, unless it begins as one or as an annotation.
pub fn encode_lines(text: &[u8]) -> Vec<u8> {
    let mut stream = Vec::new();
    for line in text.split_inclusive(|&byte| byte == b'\n') {
        let words = line.trim_ascii().split(|&byte| byte == b' ');
        match line.trim_ascii_start() {
            [] => {}
            raw @ [b'*' | b'$' | b'#' | 0, ..] => stream.extend(raw),
            _ => encode_request(&mut stream, &words.collect::<Vec<_>>()),
        }
    }
    stream
}

/// Numbers at the edges of the types that hold them.
#[rustfmt::skip]
pub const EDGES: [&str; 28] = [
    "0", "-1", "-0", "255", "65535", "65536", "1048575", "2147483647", "2147483648", "-2147483648",
    "4294967295", "4294967296", "281474976710655", "9007199254740993", "9223372036854775",
    "4611686018427387904", "9223372036854775807", "-9223372036854775807", "-9223372036854775808",
    "9223372036854775808", "18446744073709551615", "0.5", "1e308", "5e-324", "1e4932", "inf",
    "-inf", "nan",
];
