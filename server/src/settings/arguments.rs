//! The command line, in the form that `redis-server` takes.

use std::ffi::{OsStr, OsString};
use std::io;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{self, Path};

use super::environment::{self, Variables};
use super::errors::COMMAND_LINE;
use super::file::Loader;
use super::text;
use super::{LoadError, Settings, help};

/// What the command line asks for.
#[derive(Debug)]
pub enum Startup {
    Run(Settings),
    CheckHealth(Settings),
    /// Holds the name of the setting.
    Reload(Settings, Vec<u8>),
    Help(String),
    Version,
}

impl Settings {
    /// Reads `[redis.conf] [--name value ...]` and the environment. `args` leaves out the program's name.
    pub fn from_args(
        args: impl IntoIterator<Item = impl Into<OsString>>,
    ) -> Result<Startup, LoadError> {
        let args = args.into_iter().map(|arg| arg.into().into_vec()).collect();
        let variables = std::env::vars_os()
            .map(|(name, value)| (name.to_string_lossy().into_owned(), value.into_vec()));
        Self::default().with_args(args, variables.collect())
    }

    pub(super) fn with_args(self, args: Words, variables: Variables) -> Result<Startup, LoadError> {
        let (files, options) = group(args)?;
        for word in files.iter().chain(options.iter().map(|words| &words[0])) {
            match &word[..] {
                b"-h" | b"help" => return Ok(Startup::Help(help::usage())),
                b"-v" | b"version" => return Ok(Startup::Version),
                _ => {}
            }
        }
        let mut loader = Loader::new(self);
        for name in &files {
            load(&mut loader, Path::new(OsStr::from_bytes(name)))?;
        }
        environment::apply(&mut loader, variables)?;
        let is_action = |words: &&Words| matches!(&words[0][..], b"check-health" | b"reload");
        let (actions, options): (Vec<_>, Vec<_>) = options.iter().partition(is_action);
        for words in options {
            loader.apply(COMMAND_LINE, words)?;
        }
        match actions.into_iter().map(Vec::as_slice).collect::<Vec<_>>()[..] {
            [] => loader.finish_and_read_files().map(Startup::Run),
            // It may not know all of the server's options, so the rest need not make a whole.
            [[action]] if action == b"check-health" => Ok(Startup::CheckHealth(loader.settings)),
            [[action, name]] if action == b"reload" => {
                Ok(Startup::Reload(loader.finish_and_read_files()?, name.clone()))
            }
            _ => Err(LoadError {
                place: COMMAND_LINE.into(),
                cause: "expected one of --check-health and --reload NAME".into(),
            }),
        }
    }
}

type Words = Vec<Vec<u8>>;

/// The arguments before the first option, and each option as the words of a directive.
fn group(args: Words) -> Result<(Words, Vec<Words>), LoadError> {
    let (mut files, mut options) = (Vec::new(), Vec::<Words>::new());
    for arg in args {
        // A value may itself start with two dashes.
        let awaits_value = options.last().is_some_and(|words| match &words[..] {
            [name] => !matches!(
                &name.to_ascii_lowercase()[..],
                b"save" | b"help" | b"version" | b"check-health"
            ),
            _ => false,
        });
        match (arg.strip_prefix(b"--"), options.last_mut()) {
            (Some(option), _) if !awaits_value => options.push(option_words(option)?),
            (_, Some(words)) => words.push(arg),
            (_, None) => files.push(arg),
        }
    }
    Ok((files, options))
}

/// Splits `name`, `name=value` or `name value`, given as one argument.
fn option_words(option: &[u8]) -> Result<Words, LoadError> {
    let Some(end) = option.iter().position(|byte| b"= ".contains(byte)) else {
        return Ok(vec![option.into()]);
    };
    let (name, value) = (option[..end].to_vec(), &option[end + 1..]);
    if option[end] == b'=' {
        return Ok(vec![name, value.into()]);
    }
    let values = ebbcache_protocol::quoting::split_words(value)
        .map_err(|error| LoadError { place: COMMAND_LINE.into(), cause: error.to_string() })?;
    Ok([vec![name], values].concat())
}

fn load(loader: &mut Loader, path: &Path) -> Result<(), LoadError> {
    let from_stdin = path == "-";
    let source = if from_stdin { "standard input".into() } else { path.display().to_string() };
    let fail = |error: io::Error| LoadError { place: source.clone(), cause: error.to_string() };
    if from_stdin {
        return loader.apply_text(&source, &text::read(io::stdin()).map_err(fail)?);
    }
    if loader.settings.config_file.is_some() || path.as_os_str().as_bytes().starts_with(b"-") {
        return Err(fail(io::Error::other("expected one config file, then --name value")));
    }
    loader.settings.config_file = Some(path::absolute(path).map_err(fail)?);
    loader.apply_text(&source, &text::read_file(path).map_err(fail)?)
}
