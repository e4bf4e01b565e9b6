//! Keys' names, which may be any bytes, as text.

/// Printable ASCII, in which different names stay different. Other bytes, and the quote and
/// backslash that a label would need escaped, are written as in a URL.
pub fn name_as_label(name: &[u8]) -> String {
    const ESCAPED: &percent_encoding::AsciiSet =
        &percent_encoding::CONTROLS.add(b'%').add(b'"').add(b'\\');
    percent_encoding::percent_encode(name, ESCAPED).to_string()
}

/// Those that show as nothing, break a line, or turn the text around.
fn is_unseen(character: char) -> bool {
    character.is_control()
        || matches!(
            character,
            '\u{ad}' | '\u{61c}' | '\u{200b}' | '\u{200e}' | '\u{200f}' | '\u{feff}'
        )
        || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2060}'..='\u{206f}')
}

/// Text stays as it is. Other bytes are written as `redis-cli` takes them.
pub fn name_for_people(name: &[u8]) -> String {
    let mut text = String::new();
    for chunk in name.utf8_chunks() {
        for character in chunk.valid().chars() {
            match is_unseen(character) {
                true => text += &character.to_string().as_bytes().escape_ascii().to_string(),
                false => text.push(character),
            }
        }
        text += &chunk.invalid().escape_ascii().to_string();
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn people_see_text_as_text_and_all_else_escaped() {
        for text in ["città:東京:हिन्दी", "  two  spaces ", r#"App\User "100%""#] {
            assert_eq!(name_for_people(text.as_bytes()), text);
        }
        assert_eq!(name_for_people(b"a\n\xff\xe2\x80\xaeb"), r"a\n\xff\xe2\x80\xaeb");
    }
}
