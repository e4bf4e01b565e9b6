//! The parts of a pattern that match one byte each: a literal, `?` or a class.

/// Whether the pattern's first element matches `byte`, and the rest of the pattern.
#[inline]
pub fn match_byte(pattern: &[u8], byte: u8, fold: impl Fn(u8) -> u8) -> (bool, &[u8]) {
    match pattern {
        [] => (false, pattern),
        [b'?', rest @ ..] => (true, rest),
        [b'[', b'^', class @ ..] => {
            let (found, rest) = search_class(class, byte, fold);
            (!found, rest)
        }
        [b'[', class @ ..] => search_class(class, byte, fold),
        [b'\\', literal, rest @ ..] | [literal, rest @ ..] => (fold(*literal) == fold(byte), rest),
    }
}

/// Whether the class holds `byte`, and the pattern after the class.
fn search_class(mut class: &[u8], byte: u8, fold: impl Fn(u8) -> u8) -> (bool, &[u8]) {
    let mut found = false;
    loop {
        let (holds, rest) = match class {
            [] => return (found, class),
            [b'\\', literal, rest @ ..] => (*literal == byte, rest),
            [b']', rest @ ..] => return (found, rest),
            [from, b'-', to, rest @ ..] => {
                // Redis takes the ends in either order, and compares bytes as signed.
                let mut ends = [*from, *to];
                ends.sort_by_key(|end| end.cast_signed());
                let [low, high] = ends.map(|end| fold(end).cast_signed());
                ((low..=high).contains(&fold(byte).cast_signed()), rest)
            }
            [literal, rest @ ..] => (fold(*literal) == fold(byte), rest),
        };
        found |= holds;
        class = rest;
    }
}

/// The elements of a pattern, and its stars, each as it is written.
pub fn elements(mut pattern: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let rest = match_byte(pattern, 0, |byte| byte).1;
        pattern.split_off(..pattern.len() - rest.len()).filter(|element| !element.is_empty())
    })
}

/// The only byte that an element matches, unless it is `?` or a class.
pub fn literal(element: &[u8]) -> Option<u8> {
    match *element {
        [b'?' | b'[', ..] => None,
        _ => element.last().copied(),
    }
}
