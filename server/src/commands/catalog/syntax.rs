//! Reads a declaration's syntax into a tree.
//!
//! `TOKEN` stands for itself and `value` for the user's word; `[a]` is optional, `<a | b>` is a
//! choice, and `a b [a b ...]` repeats.

#[derive(Debug, PartialEq)]
pub struct Argument {
    /// The word that introduces it.
    pub token: Option<&'static str>,
    pub shape: Shape,
    optional: bool,
    multiple: bool,
    /// Whether the token is repeated along with it.
    multiple_token: bool,
}

#[derive(Debug, PartialEq)]
pub enum Shape {
    /// Nothing follows the token.
    Token,
    Value(&'static str),
    OneOf(Vec<Argument>),
    Block(Vec<Argument>),
}

type Words<'a> = &'a [&'static str];

impl Argument {
    fn new(shape: Shape) -> Self {
        Self { token: None, shape, optional: false, multiple: false, multiple_token: false }
    }

    pub fn parts(&self) -> &[Argument] {
        match &self.shape {
            Shape::OneOf(parts) | Shape::Block(parts) => parts,
            Shape::Token | Shape::Value(_) => &[],
        }
    }

    pub fn name(&self) -> String {
        match (&self.shape, self.token) {
            (Shape::Value(name), _) => name.to_string(),
            (_, Some(token)) => token.to_lowercase(),
            _ => self.parts().iter().map(Self::name).collect::<Vec<_>>().join("-"),
        }
    }

    pub fn flag_names(&self) -> Vec<&'static str> {
        let flags = [
            ("optional", self.optional),
            ("multiple", self.multiple),
            ("multiple_token", self.multiple_token),
        ];
        flags.into_iter().filter_map(|(name, set)| set.then_some(name)).collect()
    }
}

/// `None` if the notation is broken.
pub fn parse(syntax: &'static str) -> Option<Vec<Argument>> {
    let words = fold_repeats(split(syntax))?;
    let mut rest = &words[..];
    sequence(&mut rest).filter(|_| rest.is_empty())
}

fn split(syntax: &'static str) -> impl Iterator<Item = &'static str> {
    const BRACKETS: [char; 4] = ['[', ']', '<', '>'];
    let pieces = syntax.split_whitespace().flat_map(|word| word.split_inclusive(BRACKETS));
    let words = pieces.flat_map(|piece| {
        let (word, bracket) = piece.split_at(piece.trim_end_matches(BRACKETS).len());
        [word, bracket]
    });
    words.filter(|word| !word.is_empty())
}

/// Rewrites `a [ a ... ]` as `{ a }`.
fn fold_repeats(words: impl Iterator<Item = &'static str>) -> Option<Vec<&'static str>> {
    let (mut folded, mut opened) = (Vec::new(), Vec::new());
    for word in words {
        if word == "[" {
            opened.push(folded.len());
        } else if word == "]" {
            let open = opened.pop()?;
            if folded.pop_if(|last| *last == "...").is_some() {
                let repeated = folded.split_off(open + 1);
                folded.truncate(folded[..open].strip_suffix(&repeated[..])?.len());
                folded.extend([&["{"], &repeated[..], &["}"]].concat());
                continue;
            }
        }
        folded.push(word);
    }
    Some(folded)
}

fn sequence(words: &mut Words) -> Option<Vec<Argument>> {
    let mut arguments = Vec::new();
    while !matches!(words, [] | ["|" | "]" | ">" | "}", ..]) {
        arguments.push(match *words.split_off_first()? {
            "<" => bracketed(words, ">")?,
            "[" => Argument { optional: true, ..bracketed(words, "]")? },
            "{" => {
                let each = bracketed(words, "}")?;
                Argument { multiple: true, multiple_token: each.token.is_some(), ..each }
            }
            "..." => return None,
            name if name.contains(char::is_lowercase) => Argument::new(Shape::Value(name)),
            token => Argument { token: Some(token), ..Argument::new(Shape::Token) },
        });
    }
    Some(arguments)
}

fn bracketed(words: &mut Words, closer: &str) -> Option<Argument> {
    let mut choices = Vec::new();
    loop {
        choices.push(as_one(sequence(words)?)?);
        match *words.split_off_first()? {
            "|" => {}
            word if word != closer => return None,
            _ if choices.len() == 1 => return choices.pop(),
            _ => return Some(Argument::new(Shape::OneOf(choices))),
        }
    }
}

/// Makes one argument of a run of them. A token at its head introduces the rest.
fn as_one(mut run: Vec<Argument>) -> Option<Argument> {
    if run.len() <= 1 {
        return run.pop();
    }
    let introduces = run[0].shape == Shape::Token && !run[0].optional;
    let token = introduces.then(|| run.remove(0)).and_then(|head| head.token);
    let body = match &run[..] {
        [only] if only.token.is_none() && !only.optional => run.pop()?,
        _ => Argument::new(Shape::Block(run)),
    };
    Some(Argument { token, ..body })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::commands::REGISTRY;

    /// `TOKEN:` introduces; `?` is optional, `+` multiple, and `++` repeats the token too.
    fn sketch(arguments: &[Argument], between: &str) -> String {
        let one = |argument: &Argument| {
            let body = match &argument.shape {
                Shape::Token => String::new(),
                Shape::Value(name) => name.to_string(),
                Shape::OneOf(parts) => format!("({})", sketch(parts, "|")),
                Shape::Block(parts) => format!("({})", sketch(parts, " ")),
            };
            let token = argument.token.map_or(String::new(), |token| format!("{token}:"));
            let flags = argument.flag_names();
            let marks = flags.iter().map(|&flag| if flag == "optional" { '?' } else { '+' });
            token + &body + &marks.collect::<String>()
        };
        arguments.iter().map(one).collect::<Vec<_>>().join(between)
    }

    #[test]
    fn the_notation_becomes_a_tree() {
        for (syntax, tree) in [
            ("", ""),
            ("key [key ...] timeout", "key+ timeout"),
            ("key field value [field value ...]", "key (field value)+"),
            ("[section [section ...]]", "section?+"),
            ("[NX | EX seconds] <LEFT | RIGHT>", "(NX:|EX:seconds)? (LEFT:|RIGHT:)"),
            ("[LIMIT offset count]", "LIMIT:(offset count)?"),
            ("[WEIGHTS weight [weight ...]]", "WEIGHTS:weight?+"),
            ("[GET pattern [GET pattern ...]]", "GET:pattern?++"),
            ("[start [end [BYTE | BIT]]]", "(start (end (BYTE:|BIT:)?)?)?"),
            ("[A a | [B] c [A a | [B] c ...]]", "(A:a|(B:? c))?+"),
        ] {
            assert_eq!(sketch(&parse(syntax).unwrap(), " "), tree, "{syntax}");
        }
    }

    #[test]
    fn broken_notation_is_refused() {
        for syntax in ["[a", "a]", "<a]", "a | b", "[]", "a ...", "a [b ...]", "<a | >"] {
            assert_eq!(parse(syntax), None, "{syntax}");
        }
    }

    #[test]
    fn every_command_has_a_summary_and_a_sound_syntax() {
        let is_broken = |it: &&_| {
            let ebbcache_engine::dispatch::Command { summary, syntax, .. } = *it;
            summary.is_empty() || parse(syntax).is_none()
        };
        let broken: Vec<_> =
            REGISTRY.commands().iter().filter(is_broken).map(|it| it.name).collect();
        assert!(broken.is_empty(), "{broken:?}");
    }
}
