//! The command line, in the form that `redis-server` takes.

use std::ffi::{OsStr, OsString};
use std::io;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{self, Path};

use super::environment::{self, Variables};
use super::errors::COMMAND_LINE;
use super::file::Loader;
use super::text;
use super::{LoadError, Problems, Settings, defaults, help};

/// What the command line asks for.
#[derive(Debug)]
pub enum Startup {
    Run(Settings),
    /// The settings have been found sound.
    CheckConfig(Settings),
    CheckHealth(Settings),
    /// Holds the name of the setting.
    Reload(Settings, Vec<u8>),
    /// Holds the URL of the server to check.
    Preflight(Settings, String),
    Help(String),
    Version,
}

impl Settings {
    /// Reads `[redis.conf] [--name value ...]` and the environment. `args` leaves out the program's name.
    pub fn from_args(
        args: impl IntoIterator<Item = impl Into<OsString>>,
    ) -> Result<Startup, Problems> {
        let args = args.into_iter().map(|arg| arg.into().into_vec()).collect();
        let variables = std::env::vars_os()
            .map(|(name, value)| (name.to_string_lossy().into_owned(), value.into_vec()));
        Self::default().with_args(args, variables.collect())
    }

    pub(super) fn with_args(self, args: Words, variables: Variables) -> Result<Startup, Problems> {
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
        environment::apply(&mut loader, variables);
        let (actions, options): (Vec<_>, Vec<_>) = options.iter().partition(|it| is_action(&it[0]));
        options.into_iter().for_each(|words| loader.apply(COMMAND_LINE, words));
        defaults::apply(loader.settings.defaults_file.clone(), &mut loader);
        match actions.into_iter().map(Vec::as_slice).collect::<Vec<_>>()[..] {
            [] => finish(loader, false).map(Startup::Run),
            [[action]] if action == b"check-config" => {
                finish(loader, true).map(Startup::CheckConfig)
            }
            // It may not know all of the server's options, so the rest need not make a whole.
            [[action]] if action == b"check-health" => {
                loader.problems.or(Startup::CheckHealth(loader.settings))
            }
            [[action, name]] if action == b"reload" => {
                Ok(Startup::Reload(finish(loader, false)?, name.clone()))
            }
            [[action, url]] if action == b"preflight" => {
                Ok(Startup::Preflight(finish(loader, false)?, String::from_utf8_lossy(url).into()))
            }
            _ => {
                let cause = "expected one of --check-config, --check-health, --preflight URL and \
                             --reload NAME";
                Err(LoadError { place: COMMAND_LINE.into(), cause: cause.into() }.into())
            }
        }
    }
}

/// What a server would come to later is looked at now if it `is_check`, or will not start anyway.
fn finish(loader: Loader, is_check: bool) -> Result<Settings, Problems> {
    let (settings, mut problems) = loader.finish_and_read_files();
    if is_check || !problems.is_empty() {
        problems.append(settings.load_users().err().unwrap_or_default());
    }
    if is_check {
        problems.append(settings.process.missing_folders());
    }
    problems.or(settings)
}

fn is_action(option: &[u8]) -> bool {
    matches!(option, b"check-config" | b"check-health" | b"preflight" | b"reload")
}

type Words = Vec<Vec<u8>>;

/// The arguments before the first option, and each option as the words of a directive.
fn group(args: Words) -> Result<(Words, Vec<Words>), LoadError> {
    let (mut files, mut options) = (Vec::new(), Vec::<Words>::new());
    for arg in args {
        // `--check-config redis.conf` is how other servers take it.
        if !arg.starts_with(b"--") && matches!(&options[..], [only] if *only == [b"check-config"]) {
            files.push(arg);
            continue;
        }
        // A value may itself start with two dashes.
        let awaits_value = options.last().is_some_and(|words| match &words[..] {
            [name] => !matches!(
                &name.to_ascii_lowercase()[..],
                b"save" | b"help" | b"version" | b"check-config" | b"check-health"
            ),
            _ => false,
        });
        match (arg.strip_prefix(b"--"), options.last_mut()) {
            (Some(option), _) if !awaits_value || is_action(option) => {
                options.push(option_words(option)?)
            }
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
    let name = text::without_login(path.as_os_str().as_bytes());
    let source = if from_stdin { "standard input".into() } else { String::from_utf8_lossy(&name) };
    let fail = |error: io::Error| LoadError { place: source.to_string(), cause: error.to_string() };
    if from_stdin {
        loader.apply_text(&source, &text::read(io::stdin()).map_err(fail)?);
        return Ok(());
    }
    if loader.settings.config_file.is_some() || path.as_os_str().as_bytes().starts_with(b"-") {
        return Err(fail(io::Error::other("expected one config file, then --name value")));
    }
    loader.settings.config_file = Some(path::absolute(path).map_err(fail)?);
    loader.apply_text(&source, &text::read_file(path).map_err(fail)?);
    Ok(())
}
