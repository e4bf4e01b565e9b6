//! Splits Lua 5.1 source into tokens. It is only given source that has compiled.

use memchr::memmem;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Token<'s> {
    /// Keywords too.
    Name(&'s [u8]),
    /// What stands between the quotes, with escapes left as they are.
    String(&'s [u8]),
    Number,
    Symbol(&'s [u8]),
}

pub struct Lexer<'s> {
    rest: &'s [u8],
}

fn is_in_name(byte: &u8) -> bool {
    byte.is_ascii_alphanumeric() || *byte == b'_'
}

impl<'s> Lexer<'s> {
    pub fn new(source: &'s [u8]) -> Self {
        Self { rest: source }
    }

    fn take(&mut self, count: usize) -> &'s [u8] {
        let taken;
        (taken, self.rest) = self.rest.split_at(count.min(self.rest.len()));
        taken
    }

    fn take_while(&mut self, accepts: impl Fn(&u8) -> bool) -> &'s [u8] {
        self.take(self.rest.iter().take_while(|byte| accepts(byte)).count())
    }

    /// `[[text]]`, `[=[text]=]` and so on.
    fn long_bracket(&mut self) -> Option<&'s [u8]> {
        let level = self.rest.strip_prefix(b"[")?.iter().take_while(|byte| **byte == b'=').count();
        if self.rest.get(level + 1) != Some(&b'[') {
            return None;
        }
        let closer = [b"]", &self.take(level + 2)[1..=level], b"]"].concat();
        let text = self.take(memmem::find(self.rest, &closer).unwrap_or(usize::MAX));
        self.take(closer.len());
        Some(text)
    }

    fn quoted(&mut self, quote: u8) -> Token<'s> {
        self.take(1);
        let mut len = 0;
        while let Some(&byte) = self.rest.get(len).filter(|byte| **byte != quote) {
            len += if byte == b'\\' { 2 } else { 1 };
        }
        let text = self.take(len);
        self.take(1);
        Token::String(text)
    }

    fn number(&mut self) -> Token<'s> {
        self.take_while(|byte| byte.is_ascii_digit() || *byte == b'.');
        if let [b'e' | b'E', b'+' | b'-', ..] = self.rest {
            self.take(2);
        }
        self.take_while(is_in_name);
        Token::Number
    }
}

impl<'s> Iterator for Lexer<'s> {
    type Item = Token<'s>;

    fn next(&mut self) -> Option<Token<'s>> {
        loop {
            self.take_while(|byte| matches!(byte, b' ' | b'\t'..=b'\r'));
            let Some(comment) = self.rest.strip_prefix(b"--") else { break };
            self.rest = comment;
            if self.long_bracket().is_none() {
                self.take_while(|byte| !matches!(byte, b'\n' | b'\r'));
            }
        }
        if let Some(text) = self.long_bracket() {
            return Some(Token::String(text));
        }
        Some(match *self.rest {
            [] => return None,
            [quote @ (b'"' | b'\''), ..] => self.quoted(quote),
            [b'0'..=b'9', ..] | [b'.', b'0'..=b'9', ..] => self.number(),
            [first, ..] if is_in_name(&first) => Token::Name(self.take_while(is_in_name)),
            [b'.', b'.', b'.', ..] => Token::Symbol(self.take(3)),
            [b'.', b'.', ..] | [b'=' | b'~' | b'<' | b'>', b'=', ..] => Token::Symbol(self.take(2)),
            _ => Token::Symbol(self.take(1)),
        })
    }
}
