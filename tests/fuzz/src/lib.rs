//! What the fuzz targets share.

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

/// Numbers at the edges of the types that hold them.
#[rustfmt::skip]
pub const EDGES: [&str; 28] = [
    "0", "-1", "-0", "255", "65535", "65536", "1048575", "2147483647", "2147483648", "-2147483648",
    "4294967295", "4294967296", "281474976710655", "9007199254740993", "9223372036854775",
    "4611686018427387904", "9223372036854775807", "-9223372036854775807", "-9223372036854775808",
    "9223372036854775808", "18446744073709551615", "0.5", "1e308", "5e-324", "1e4932", "inf",
    "-inf", "nan",
];
