//! Makes requests from the syntax in the commands' declarations, so that none is left out.

use std::sync::LazyLock;

use ebbcache::syntax::{self, Argument, Shape};
use ebbcache_engine::command::FAMILIES;
use ebbcache_engine::dispatch::{Command, Registry};
use ebbcache_engine::testing::START_MS;
use ebbcache_fuzz::EDGES;

const KEY_GROUPS: [&str; 8] =
    ["String", "Bitmap", "HyperLogLog", "List", "Hash", "Set", "SortedSet", "Stream"];
#[rustfmt::skip]
const ODD_WORDS: [&str; 18] = [
    "", "*", "#", "-", "+", "(1", "[1", "(m5", "[m", "u8", "i64", "u63", "i1", "#3", "String*",
    "Hash*->1", "string", "HYLL\x01\0\0\0\0\0\0\0\0\0\0\0\x7f",
];
#[rustfmt::skip]
const STREAM_POSITIONS: [&str; 9] = [
    ">", "-", "+", "$", "(1", "1-*", "1-18446744073709551615", "18446744073709551615-*",
    "18446744073709551615-18446744073709551615",
];

static REGISTRY: LazyLock<Registry> = LazyLock::new(|| Registry::new(&[FAMILIES]));

static COMMANDS: LazyLock<Vec<(&Command, Vec<Argument>)>> = LazyLock::new(|| {
    let parsed = |command: &'static Command| (command, syntax::parse(command.syntax).unwrap());
    // The self-test is slow, and depends on neither arguments nor data.
    REGISTRY.commands().iter().filter(|it| it.name != "pfselftest").map(parsed).collect()
});

/// The fuzzer's input, a byte for each choice. Once it is spent, every choice is the first.
pub struct Choices<'a>(&'a [u8]);

impl Choices<'_> {
    pub fn is_spent(&self) -> bool {
        self.0.is_empty()
    }

    pub fn below(&mut self, end: usize) -> usize {
        assert!(end <= 256);
        self.0.split_off_first().map_or(0, |&byte| usize::from(byte) % end)
    }

    pub fn pick<T: Copy>(&mut self, options: &[T]) -> T {
        options[self.below(options.len())]
    }
}

pub struct Generator<'a> {
    pub choices: Choices<'a>,
    words: Vec<Vec<u8>>,
    group: String,
    /// The length that a `numkeys` or the like has promised for the lists after it.
    promised: Option<usize>,
    /// Inside a long list, whose words are numbered and take no choices.
    serial: Option<usize>,
}

impl<'a> Generator<'a> {
    pub fn new(input: &'a [u8]) -> Self {
        let (words, group) = Default::default();
        Self { choices: Choices(input), words, group, promised: None, serial: None }
    }

    pub fn request(&mut self) -> Vec<Vec<u8>> {
        let (command, arguments) = &COMMANDS[self.choices.below(COMMANDS.len())];
        self.words = command.name.split('|').map(Vec::from).collect();
        (self.group, self.promised) = (format!("{:?}", command.group), None);
        arguments.iter().for_each(|argument| self.argument(argument));
        match self.choices.below(32) {
            30 => self.words.truncate(1 + self.choices.below(8)),
            31 => self.value("stray"),
            _ => {}
        }
        std::mem::take(&mut self.words)
    }

    fn argument(&mut self, argument: &Argument) {
        let flags = argument.flag_names();
        if flags.contains(&"optional") && self.choices.below(3) != 1 {
            return;
        }
        let count = match self.promised {
            _ if !flags.contains(&"multiple") => 1,
            Some(count) => count,
            None => self.count(),
        };
        // `XREAD` takes as many IDs as keys.
        if flags.contains(&"multiple") && self.group == "Stream" {
            self.promised = Some(count);
        }
        let first_serial = (count > 4).then(|| self.choices.below(8) * 50);
        for index in 0..count {
            if index == 0 || flags.contains(&"multiple_token") {
                self.words.extend(argument.token.map(Vec::from));
            }
            self.serial = first_serial.map(|first| first + index).or(self.serial);
            self.shape(&argument.shape);
        }
        self.serial = self.serial.filter(|_| first_serial.is_none());
    }

    fn count(&mut self) -> usize {
        self.choices.pick(&[1, 1, 1, 1, 1, 2, 2, 2, 2, 3, 3, 3, 4, 12, 70, 300])
    }

    fn shape(&mut self, shape: &Shape) {
        match shape {
            Shape::Token => {}
            Shape::Value(name) => self.value(name),
            Shape::Block(parts) => parts.iter().for_each(|part| self.argument(part)),
            Shape::OneOf(parts) => {
                let chosen = self.choices.below(parts.len());
                self.argument(&parts[chosen]);
            }
        }
    }

    fn value(&mut self, name: &str) {
        let word = if let Some(serial) = self.serial {
            let is_text = serial >= 200 && matches!(name, "member" | "field" | "element");
            format!("{}{serial}", if is_text { "m" } else { "" }).into()
        } else if name.starts_with("num") && self.choices.below(8) != 7 {
            let count = self.count();
            self.promised.insert(count).to_string().into()
        } else if name.contains("key") && !name.starts_with("num")
            || matches!(name, "source" | "destination" | "src" | "dst")
        {
            self.key()
        } else if self.group == "Stream" && self.choices.below(8) != 7 {
            self.stream_word(name)
        } else {
            self.any_word()
        };
        self.words.push(word);
    }

    /// Mostly one of the command's own type.
    fn key(&mut self) -> Vec<u8> {
        let choice = self.choices.below(256);
        let is_own = choice < 200 && KEY_GROUPS.contains(&&*self.group);
        let group = if is_own { &self.group } else { KEY_GROUPS[choice / 2 % KEY_GROUPS.len()] };
        match choice {
            254 => Vec::new(),
            255 => vec![b'k'; 200],
            _ => format!("{group}{}", choice % 2).into(),
        }
    }

    fn stream_word(&mut self, name: &str) -> Vec<u8> {
        match name {
            "group" | "consumer" | "pid" | "iid" => self.choices.pick(&["a", "b", ""]).into(),
            "id" | "start" | "end" | "threshold" | "lastid" | "last-id" | "stream-id"
            | "max-deleted-id" => match self.choices.below(3) {
                0 => self.choices.pick(&STREAM_POSITIONS).into(),
                1 => self.choices.below(16).to_string().into(),
                _ => format!("{START_MS}-{}", self.choices.below(16)).into(),
            },
            _ => self.any_word(),
        }
    }

    fn any_word(&mut self) -> Vec<u8> {
        let choices = &mut self.choices;
        match choices.below(32) {
            small @ 0..16 => (small % 4).to_string().into(),
            16..20 => (choices.below(256) as i64 - 100).to_string().into(),
            20..24 => choices.pick(&EDGES).into(),
            24..28 => choices.pick(&ODD_WORDS).into(),
            28 => {
                (START_MS / choices.pick(&[1, 1000]) + choices.below(256) as u64).to_string().into()
            }
            29 => (0..choices.below(24)).map(|_| choices.below(256) as u8).collect(),
            _ => {
                let len = choices.pick(&[8, 64, 128, 256, 512, 2048, 8192, 32 << 10, 64 << 10]);
                vec![b'a' + choices.below(2) as u8; len + choices.below(8) - 4]
            }
        }
    }
}
