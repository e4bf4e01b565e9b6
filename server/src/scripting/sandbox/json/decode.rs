//! `cjson.decode`. Unless told otherwise it also reads the numbers that C's `strtod` does.

use ebbcache_protocol::number::parse_f64;

use super::options::{DEPTH_MAX, Name, Options};
use crate::scripting::lua::{Frame, Kept, Outcome, Raised, Result, Return, Stack};

#[derive(Clone, Copy, PartialEq)]
enum Token {
    /// It has been pushed.
    Scalar(Scalar),
    Punctuation(u8),
    End,
    Invalid(Problem),
}

#[derive(Clone, Copy, PartialEq)]
enum Scalar {
    String,
    Number,
    Boolean,
    Null,
}

#[derive(Clone, Copy, PartialEq)]
enum Problem {
    Token,
    Number,
    OpenString,
    Escape,
    UnicodeEscape,
}

const STRING: Token = Token::Scalar(Scalar::String);

impl Token {
    fn name(self) -> &'static str {
        match self {
            Self::Scalar(Scalar::String) => "T_STRING",
            Self::Scalar(Scalar::Number) => "T_NUMBER",
            Self::Scalar(Scalar::Boolean) => "T_BOOLEAN",
            Self::Scalar(Scalar::Null) => "T_NULL",
            Self::Punctuation(b'{') => "T_OBJ_BEGIN",
            Self::Punctuation(b'}') => "T_OBJ_END",
            Self::Punctuation(b'[') => "T_ARR_BEGIN",
            Self::Punctuation(b']') => "T_ARR_END",
            Self::Punctuation(b':') => "T_COLON",
            Self::Punctuation(_) => "T_COMMA",
            Self::End => "T_END",
            Self::Invalid(Problem::Token) => "invalid token",
            Self::Invalid(Problem::Number) => "invalid number",
            Self::Invalid(Problem::OpenString) => "unexpected end of string",
            Self::Invalid(Problem::Escape) => "invalid escape code",
            Self::Invalid(Problem::UnicodeEscape) => "invalid unicode escape code",
        }
    }
}

struct Parser<'p, 'f> {
    lua: &'p mut Stack<'f>,
    options: Options,
    input: &'f [u8],
    at: usize,
    /// Where the last token starts, or where it went wrong.
    blamed: usize,
}

pub fn decode(lua: &mut Frame) -> Outcome {
    let (options, input) = (Options::for_one_argument(lua)?, lua.bytes(1)?);
    if let [0, _, ..] | [_, 0, ..] = input {
        return Err(lua.fail(format_args!("JSON parser does not support UTF-16 or UTF-32")));
    }
    let mut parser = Parser { lua, options, input, at: 0, blamed: 0 };
    let first = parser.token()?;
    parser.value(first, 0)?;
    let last = parser.token()?;
    parser.expect(last, Token::End, "the end").map(|()| Return::Values(1))
}

/// The grammar.
impl Parser<'_, '_> {
    #[cold]
    fn unexpected(&self, found: Token, wanted: &str) -> Raised {
        let (found, at) = (found.name(), self.blamed + 1);
        self.lua.fail(format_args!("Expected {wanted} but found {found} at character {at}"))
    }

    #[inline]
    fn expect(&self, found: Token, wanted: Token, description: &str) -> Result {
        if found == wanted { Ok(()) } else { Err(self.unexpected(found, description)) }
    }

    fn value(&mut self, first: Token, depth: i32) -> Result {
        let is_too_deep = depth >= self.options[Name::DecodeDepth].min(DEPTH_MAX);
        match first {
            Token::Scalar(_) => Ok(()),
            Token::Punctuation(b'{' | b'[') if is_too_deep => Err(self.lua.fail(format_args!(
                "Found too many nested data structures ({}) at character {}",
                depth + 1,
                self.at
            ))),
            Token::Punctuation(b'{') => self.object(depth + 1),
            Token::Punctuation(b'[') => self.array(depth + 1),
            _ => Err(self.unexpected(first, "value")),
        }
    }

    /// The first token of the next member, or `None` after the closing bracket.
    fn next_member(&mut self, closer: u8, is_first: bool, wanted: &str) -> Result<Option<Token>> {
        let token = self.token()?;
        if token == Token::Punctuation(closer) {
            return Ok(None);
        }
        if is_first {
            return Ok(Some(token));
        }
        self.expect(token, Token::Punctuation(b','), wanted)?;
        self.token().map(Some)
    }

    fn object(&mut self, depth: i32) -> Result {
        let (table, mut is_first) = (self.lua.push_table(0, 0)?, true);
        while let Some(key) = self.next_member(b'}', is_first, "comma or object end")? {
            self.expect(key, STRING, "object key string")?;
            let colon = self.token()?;
            self.expect(colon, Token::Punctuation(b':'), "colon")?;
            let first = self.token()?;
            self.value(first, depth)?;
            self.lua.store(table)?;
            is_first = false;
        }
        Ok(())
    }

    fn array(&mut self, depth: i32) -> Result {
        let (table, mut count) = (self.lua.push_table(0, 0)?, 0);
        if self.options[Name::MarkArrays] == 1 {
            let metatable = self.lua.push_table(0, 1)?;
            self.lua.push_kept(Kept::JsonArray)?;
            self.lua.push_boolean(true)?;
            self.lua.store(metatable)?;
            self.lua.set_metatable(table);
        }
        while let Some(first) = self.next_member(b']', count == 0, "comma or array end")? {
            self.value(first, depth)?;
            count += 1;
            self.lua.store_element(table, count)?;
        }
        Ok(())
    }
}

/// The tokens.
impl<'f> Parser<'_, 'f> {
    fn rest(&self) -> &'f [u8] {
        &self.input[self.at..]
    }

    fn eat(&mut self, word: &[u8]) -> bool {
        let found = self.rest().starts_with(word);
        self.at += if found { word.len() } else { 0 };
        found
    }

    #[inline(always)]
    fn token(&mut self) -> Result<Token> {
        while let [b' ' | b'\t' | b'\n' | b'\r', ..] = self.rest() {
            self.at += 1;
        }
        self.blamed = self.at;
        Ok(match *self.rest() {
            [] | [0, ..] => Token::End,
            [byte @ (b'{' | b'}' | b'[' | b']' | b':' | b','), ..] => {
                self.at += 1;
                Token::Punctuation(byte)
            }
            [b'"', ..] => self.string()?,
            [byte @ (b't' | b'f'), ..] if self.eat(b"true") || self.eat(b"false") => {
                self.lua.push_boolean(byte == b't')?;
                Token::Scalar(Scalar::Boolean)
            }
            [b'n', ..] if self.eat(b"null") => {
                self.lua.push_null()?;
                Token::Scalar(Scalar::Null)
            }
            [first, ..] => self.number(first)?,
        })
    }

    #[inline(never)]
    fn number(&mut self, first: u8) -> Result<Token> {
        let rest = self.rest();
        let unsigned = &rest[usize::from(matches!(first, b'-' | b'+'))..];
        let lenient = self.options[Name::DecodeInvalid] == 1;
        let is_standard = first != b'+'
            && matches!(unsigned, [b'0'..=b'9' | b'.', ..])
            && !matches!(unsigned, [b'0', b'0'..=b'9' | b'x' | b'X', ..]);
        let looks_like_one = first == b'-' || first.is_ascii_digit();
        let read = read_unsigned(unsigned).filter(|_| first != b'.' && (is_standard || lenient));
        let Some((magnitude, len)) = read else {
            let is_number = looks_like_one || (lenient && first == b'+');
            return Ok(Token::Invalid(if is_number { Problem::Number } else { Problem::Token }));
        };
        self.at += rest.len() - unsigned.len() + len;
        self.lua.push_number(if first == b'-' { -magnitude } else { magnitude })?;
        Ok(Token::Scalar(Scalar::Number))
    }

    #[inline(never)]
    fn string(&mut self) -> Result<Token> {
        self.at += 1;
        let mut plain = self.plain_text();
        if self.eat(b"\"") {
            return self.lua.push_bytes(plain).map(|_| STRING);
        }
        self.lua.begin_text();
        loop {
            self.lua.write(plain);
            let problem = match *self.rest() {
                [b'"', ..] => {
                    self.at += 1;
                    return self.lua.push_text().map(|_| STRING);
                }
                [b'\\', b'u', ..] => self.unicode_escape().err(),
                [b'\\', ..] => self.escape().err(),
                _ => Some(Problem::OpenString),
            };
            if let Some(problem) = problem {
                self.blamed = self.at;
                return Ok(Token::Invalid(problem));
            }
            plain = self.plain_text();
        }
    }

    /// Takes the part of a string that stands for itself.
    #[inline]
    fn plain_text(&mut self) -> &'f [u8] {
        let rest = self.rest();
        let len = memchr::memchr3(b'"', b'\\', 0, rest).unwrap_or(rest.len());
        self.at += len;
        &rest[..len]
    }

    fn escape(&mut self) -> Result<(), Problem> {
        self.lua.write(&[match self.rest().get(1) {
            Some(b'b') => 0x08,
            Some(b'f') => 0x0C,
            Some(b'n') => b'\n',
            Some(b'r') => b'\r',
            Some(b't') => b'\t',
            Some(&byte @ (b'"' | b'/' | b'\\')) => byte,
            _ => return Err(Problem::Escape),
        }]);
        self.at += 2;
        Ok(())
    }

    fn unicode_escape(&mut self) -> Result<(), Problem> {
        const LEN: usize = r"\u0000".len();
        let unit = |escape: &[u8]| {
            let append = |sum, digit: &u8| Some(sum << 4 | char::from(*digit).to_digit(16)? as u16);
            escape.strip_prefix(br"\u")?.iter().try_fold(0, append)
        };
        let units = self.rest().chunks_exact(LEN).map_while(unit);
        let Some(Ok(character)) = char::decode_utf16(units).next() else {
            return Err(Problem::UnicodeEscape);
        };
        self.lua.write(character.encode_utf8(&mut [0; 4]).as_bytes());
        self.at += LEN * character.len_utf16();
        Ok(())
    }
}

/// The longest number at the start of `text`, and its length.
fn read_unsigned(text: &[u8]) -> Option<(f64, usize)> {
    let run = |from: usize, accepts: fn(&u8) -> bool| {
        from + text[from..].iter().take_while(|byte| accepts(byte)).count()
    };
    if let [b'0', b'x' | b'X', digit, ..] = text
        && digit.is_ascii_hexdigit()
    {
        let len = run(2, u8::is_ascii_hexdigit);
        return Some((parse_f64(&text[..len])?, len));
    }
    let is_word = |word: &&str| {
        text.get(..word.len()).is_some_and(|start| start.eq_ignore_ascii_case(word.as_bytes()))
    };
    let mut len = run(0, u8::is_ascii_digit);
    if text.get(len) == Some(&b'.') {
        len = run(len + 1, u8::is_ascii_digit);
    }
    len = match text[len..] {
        _ if len == 0 => ["infinity", "inf", "nan"].into_iter().find(is_word)?.len(),
        [b'e' | b'E', b'0'..=b'9', ..] | [b'e' | b'E', b'+' | b'-', b'0'..=b'9', ..] => {
            run(len + 2, u8::is_ascii_digit)
        }
        _ => len,
    };
    Some((str::from_utf8(&text[..len]).ok()?.parse().ok()?, len))
}
