//! Why a rule was refused. The texts are Redis's, and none repeats a password.

use std::fmt;

use crate::settings::text::spelled;

pub const COMMAND_RULES_MAX: usize = 1024;
const SHOWN_BYTES_MAX: usize = 256;
const KEYWORDS: &str = "on off nopass resetpass reset allkeys resetkeys allchannels resetchannels \
    allcommands nocommands alldbs resetdbs clearselectors sanitize-payload skip-sanitize-payload";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    Syntax,
    UnknownName,
    FirstArgumentOfSubcommand,
    KeyAfterAll,
    ChannelAfterAll,
    DatabaseOutOfRange,
    NoSuchPassword,
    BadHash,
    UnmatchedParenthesis,
    TooManyCommandRules,
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Syntax => "Syntax error",
            Self::UnknownName => "Unknown command or category name in ACL",
            Self::FirstArgumentOfSubcommand => {
                "Allowing first-arg of a subcommand is not supported"
            }
            Self::KeyAfterAll => {
                "Adding a pattern after the * pattern (or the 'allkeys' flag) is not valid and \
                 does not have any effect. Try 'resetkeys' to start with an empty list of patterns"
            }
            Self::ChannelAfterAll => {
                "Adding a pattern after the * pattern (or the 'allchannels' flag) is not valid and \
                 does not have any effect. Try 'resetchannels' to start with an empty list of \
                 channels"
            }
            Self::DatabaseOutOfRange => "The provided database ID is out of range",
            Self::NoSuchPassword => {
                "The password you are trying to remove from the user does not exist"
            }
            Self::BadHash => {
                "The password hash must be exactly 64 characters and contain only lowercase \
                 hexadecimal characters"
            }
            Self::UnmatchedParenthesis => "Unmatched parenthesis in acl selector",
            Self::TooManyCommandRules => {
                return write!(f, "A selector has at most {COMMAND_RULES_MAX} command rules");
            }
        })
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RuleError {
    /// Among the words given, from 1.
    position: usize,
    /// The rule, unless it holds a password.
    shown: Vec<u8>,
    pub cause: Cause,
}

impl RuleError {
    pub(super) fn new(position: usize, rule: &[u8], cause: Cause) -> Self {
        let is_secret = |word: &[u8]| matches!(word.first(), Some(b'>' | b'<' | b'#' | b'!'));
        let has_secret = rule.split(|&it| it == b'(' || !it.is_ascii_graphic()).any(is_secret);
        let shown = if has_secret { b"(redacted)" } else { rule };
        Self { position, shown: shown[..shown.len().min(SHOWN_BYTES_MAX)].into(), cause }
    }

    /// Whether the word is a slip for a rule, and so is not a password or a part of one.
    fn resembles_rule(&self) -> bool {
        let word = String::from_utf8_lossy(&self.shown).to_lowercase();
        let visible: String = word.chars().filter(char::is_ascii_graphic).collect();
        let is_near = |rule: &str| strsim::osa_distance(&visible, rule) <= rule.len() / 4;
        KEYWORDS.split(' ').any(is_near)
            || ["db=", "%r", "%w", "+@"].iter().any(|it| visible.starts_with(it))
    }

    /// As `ACL SETUSER` replies.
    pub fn reply(&self) -> Vec<u8> {
        let (before, after) = match self.cause {
            Cause::UnmatchedParenthesis => {
                (format!("ERR {} starting at '", self.cause), "'.".into())
            }
            cause => ("ERR Error in ACL SETUSER modifier '".into(), format!("': {cause}")),
        };
        [before.as_bytes(), &self.shown, after.as_bytes()].concat()
    }
}

/// For a log. A word that is nothing like a rule goes by its position: it may be the rest of a
/// password that has a space in it.
impl fmt::Display for RuleError {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { position, shown, cause } = self;
        let may_be_secret = matches!(cause, Cause::Syntax | Cause::BadHash | Cause::NoSuchPassword);
        if !may_be_secret || self.resembles_rule() {
            return write!(f, "rule {}: {cause}", spelled(shown));
        }
        write!(f, "rule {position}: {cause}")?;
        let is_invisible = |it: &char| {
            it.is_whitespace() || matches!(it, '\u{200b}'..='\u{200f}' | '\u{2060}' | '\u{feff}')
        };
        match String::from_utf8_lossy(shown).chars().filter(|it| *it != ' ').find(is_invisible) {
            Some(it) => write!(f, "; it holds {}", spelled(it.to_string().as_bytes())),
            None => Ok(()),
        }
    }
}

impl std::error::Error for RuleError {}
