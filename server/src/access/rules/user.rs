//! A user: whether it may log in, its passwords and its selectors.

use indexmap::IndexSet;
use sha2::{Digest, Sha256};
use subtle::{Choice, ConstantTimeEq};

use super::{Cause, NewChannels, RuleError, Selector, fits_in_word, words};

const USUAL_LINE_BYTES: usize = 256;

type PasswordHash = [u8; 32];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct User {
    enabled: bool,
    /// Any password will do.
    nopass: bool,
    /// Only kept and shown, since `RESTORE` checks every payload in full.
    skips_sanitizing: bool,
    passwords: IndexSet<PasswordHash>,
    /// Made by the rules outside parentheses.
    pub root: Selector,
    pub selectors: Vec<Selector>,
}

pub fn check_name(name: &[u8]) -> Result<(), &'static str> {
    match name {
        [] => Err("Usernames can't be empty"),
        _ if !fits_in_word(name) => Err("Usernames can't contain spaces or null characters"),
        _ => Ok(()),
    }
}

fn hash(password: &[u8]) -> PasswordHash {
    Sha256::digest(password).into()
}

fn parse_hash(text: &[u8]) -> Result<PasswordHash, Cause> {
    let hash = hex::FromHex::from_hex(text).ok();
    hash.filter(|_| !text.iter().any(u8::is_ascii_uppercase)).ok_or(Cause::BadHash)
}

fn parse_selector(rules: &[u8], channels: NewChannels) -> Result<Selector, Cause> {
    let mut selector = Selector::new(channels);
    for rule in words(rules) {
        // In a saved file it would end the selector early.
        if rule.ends_with(b")") {
            return Err(Cause::Syntax);
        }
        selector.apply(rule)?;
    }
    Ok(selector)
}

impl User {
    /// One that is off and may run nothing.
    pub fn new(channels: NewChannels) -> Self {
        Self {
            enabled: false,
            nopass: false,
            skips_sanitizing: false,
            passwords: IndexSet::new(),
            root: Selector::new(channels),
            selectors: Vec::new(),
        }
    }

    /// The default user, where no rule describes it.
    pub fn unrestricted(requirepass: &[u8]) -> Self {
        let user = Self::new(NewChannels::All).with_rules(&["on", "~*", "+@all"], NewChannels::All);
        user.expect("these are rules").with_only_password(requirepass)
    }

    /// An empty one stands for `nopass`.
    pub fn with_only_password(self, password: &[u8]) -> Self {
        let nopass = password.is_empty();
        Self { nopass, passwords: (!nopass).then(|| hash(password)).into_iter().collect(), ..self }
    }

    /// Applies rules in order. A selector may be one of them, or be spread over several.
    pub fn with_rules(
        mut self,
        rules: &[impl AsRef<[u8]>],
        channels: NewChannels,
    ) -> Result<Self, RuleError> {
        let mut rules = rules.iter().map(AsRef::as_ref).zip(1..);
        while let Some((first, position)) = rules.next() {
            let mut rule = first.to_vec();
            while rule.starts_with(b"(") && !rule.ends_with(b")") {
                let unmatched = || RuleError::new(position, first, Cause::UnmatchedParenthesis);
                rule.push(b' ');
                rule.extend(rules.next().ok_or_else(unmatched)?.0);
            }
            self.apply(&rule, channels).map_err(|cause| RuleError::new(position, &rule, cause))?;
        }
        Ok(self)
    }

    fn apply(&mut self, rule: &[u8], channels: NewChannels) -> Result<(), Cause> {
        match (rule, &rule.to_ascii_lowercase()[..]) {
            ([], _) => {}
            ([b'>', password @ ..], _) => self.add_password(hash(password)),
            ([b'#', text @ ..], _) => self.add_password(parse_hash(text)?),
            ([b'<', password @ ..], _) => self.remove_password(hash(password))?,
            ([b'!', text @ ..], _) => self.remove_password(parse_hash(text)?)?,
            ([b'(', rules @ .., b')'], _) => self.selectors.push(parse_selector(rules, channels)?),
            (_, b"on") => self.enabled = true,
            (_, b"off") => self.enabled = false,
            (_, b"nopass") => (self.nopass, self.passwords) = (true, IndexSet::new()),
            (_, b"resetpass") => (self.nopass, self.passwords) = (false, IndexSet::new()),
            (_, b"sanitize-payload") => self.skips_sanitizing = false,
            (_, b"skip-sanitize-payload") => self.skips_sanitizing = true,
            (_, b"clearselectors") => self.selectors.clear(),
            (_, b"reset") => *self = Self::new(channels),
            _ => self.root.apply(rule)?,
        }
        Ok(())
    }

    fn add_password(&mut self, hash: PasswordHash) {
        self.passwords.insert(hash);
        self.nopass = false;
    }

    fn remove_password(&mut self, hash: PasswordHash) -> Result<(), Cause> {
        self.passwords.shift_remove(&hash).then_some(()).ok_or(Cause::NoSuchPassword)
    }

    pub fn has_nopass(&self) -> bool {
        self.nopass
    }

    /// Whether anyone may be this user.
    pub fn is_open(&self) -> bool {
        self.enabled && self.nopass
    }

    /// Takes as long however near the guess is, and whichever password it matches.
    pub fn accepts(&self, password: &[u8]) -> bool {
        let given = hash(password);
        let found =
            self.passwords.iter().fold(Choice::from(0), |found, it| found | it.ct_eq(&given));
        self.enabled && (self.nopass || found.into())
    }

    pub fn flags(&self) -> Vec<&'static str> {
        let mut flags = Vec::with_capacity(3);
        flags.push(if self.enabled { "on" } else { "off" });
        flags.extend(self.nopass.then_some("nopass"));
        flags.push(if self.skips_sanitizing {
            "skip-sanitize-payload"
        } else {
            "sanitize-payload"
        });
        flags
    }

    /// In hexadecimal.
    pub fn password_hashes(&self) -> Vec<String> {
        self.passwords.iter().map(hex::encode).collect()
    }

    /// `user NAME RULES...`, as `ACL LIST` and files have it.
    pub fn line(&self, name: &[u8]) -> Vec<u8> {
        let mut line = Vec::with_capacity(USUAL_LINE_BYTES);
        line.extend_from_slice(b"user");
        let mut add = |word: &[&[u8]]| {
            line.push(b' ');
            word.iter().for_each(|part| line.extend_from_slice(part));
        };
        add(&[name]);
        self.flags().iter().for_each(|flag| add(&[flag.as_bytes()]));
        self.password_hashes().iter().for_each(|hash| add(&[b"#", hash.as_bytes()]));
        add(&[&self.root.rules()]);
        self.selectors.iter().for_each(|selector| add(&[b"(", &selector.rules(), b")"]));
        line
    }
}
