mod containers;
mod defaults;
mod loading;
mod manual;
mod rewriting;
mod stock;
mod values;

use std::path::PathBuf;

use tempfile::TempDir;

use super::{MachineMemory, Settings, Startup};

const BARE_METAL: MachineMemory = MachineMemory { physical_bytes: 8000, cgroup_limit_bytes: None };

fn defaults() -> Settings {
    Settings::defaults_for(BARE_METAL)
}

fn start(args: &[&str]) -> Result<Settings, String> {
    start_with(&[], args)
}

fn start_with(variables: &[(&str, &str)], args: &[&str]) -> Result<Settings, String> {
    let variables = variables.iter().map(|&(name, value)| (name.into(), value.into())).collect();
    match defaults().with_args(args.iter().map(|arg| arg.as_bytes().into()).collect(), variables) {
        Ok(Startup::Run(settings)) => Ok(settings),
        Ok(other) => panic!("{other:?}"),
        Err(error) => Err(error.to_string()),
    }
}

fn value(settings: &Settings, name: &str) -> String {
    String::from_utf8(settings.get(&[name]).remove(0).1).unwrap()
}

/// A folder of config files, for which `DIR` stands in their text and in errors.
struct Folder(TempDir);

impl Folder {
    fn with(files: &[(&str, &str)]) -> Self {
        let folder = Self(TempDir::new().unwrap());
        for (name, text) in files {
            std::fs::write(folder.path(name), text.replace("DIR", folder.name())).unwrap();
        }
        folder
    }

    fn name(&self) -> &str {
        self.0.path().to_str().unwrap()
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap().replace(self.name(), "DIR")
    }

    /// Starts with the file called `main`.
    fn start(&self, options: &[&str]) -> Result<Settings, String> {
        start(&[&[self.path("main").to_str().unwrap()], options].concat())
            .map_err(|error| error.replace(self.name(), "DIR"))
    }
}
