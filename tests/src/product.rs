//! The servers that can be started, and where their programs come from.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;
use std::{env, fmt};

const CRATE_DIR: &str = env!("CARGO_MANIFEST_DIR");

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Product {
    Ebbcache,
    Redis,
    Valkey,
}

impl Product {
    pub const ALL: [Self; 3] = [Self::Ebbcache, Self::Redis, Self::Valkey];

    pub fn name(self) -> &'static str {
        match self {
            Self::Ebbcache => "ebbcache",
            Self::Redis => "redis",
            Self::Valkey => "valkey",
        }
    }

    /// The server's program, built or installed on first use.
    ///
    /// `EBBCACHE_BIN` names an ebbcache to take instead of building one. `EBBCACHE_TOOLS` names the
    /// folder of the peers, by default `target/tools`. A peer's other programs, such as
    /// `redis-cli`, lie beside its server.
    pub fn binary(self) -> &'static Path {
        static BINARIES: [OnceLock<PathBuf>; 3] = [const { OnceLock::new() }; 3];
        BINARIES[self as usize].get_or_init(|| {
            let path = match self {
                Self::Ebbcache => env::var_os("EBBCACHE_BIN").map_or_else(build, PathBuf::from),
                Self::Redis | Self::Valkey => {
                    install_tool(self.name()).join(format!("bin/{self}-server"))
                }
            };
            // Servers run in folders of their own, where a relative path would lead nowhere.
            std::path::absolute(path).expect("a path that is not empty")
        })
    }

    /// Runs [`Self::binary`] without the `EBBCACHE_*` variables of the tests, which the server
    /// would take for its settings.
    pub fn command(self) -> Command {
        let mut command = Command::new(self.binary());
        let is_setting = |name: &OsStr| name.as_encoded_bytes().starts_with(b"EBBCACHE_");
        command.env_clear().envs(env::vars_os().filter(|(name, _)| !is_setting(name)));
        command
    }
}

impl fmt::Display for Product {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// Builds the server in the running program's own profile. Cargo builds a binary only for the
/// tests of its own package, so it could otherwise be missing or stale.
fn build() -> PathBuf {
    let program = env::current_exe().expect("find the running program");
    let profile_dir = program.parent().filter(|dir| dir.ends_with("deps")).and_then(Path::parent);
    let profile_dir = profile_dir.expect("outside cargo's target folder, set EBBCACHE_BIN");
    let profile = profile_dir.file_name().filter(|name| *name != "debug").unwrap_or("dev".as_ref());
    // Asking for the workspace's examples, though it has none, gives the libraries the features that
    // they have under `cargo test`, so none is built twice. Other profiles build what is shipped.
    let scope =
        if profile == "dev" { ["--workspace", "--examples"] } else { ["--package", "ebbcache"] };
    run(cargo()
        .current_dir(CRATE_DIR)
        .args(["build", "--quiet", "--bin", "ebbcache"])
        .args(scope)
        .arg("--profile")
        .arg(profile)
        .arg("--target-dir")
        .arg(profile_dir.parent().expect("a profile's folder lies in the target folder")));
    profile_dir.join("ebbcache")
}

/// Cargo, without the variables in which it described this package to the running test. `ring`'s
/// build script watches those, so it would be rebuilt here and again by the next `cargo test`.
fn cargo() -> Command {
    let describes_package = |name: &OsStr| {
        let name = name.as_encoded_bytes();
        name.starts_with(b"CARGO_PKG_") || name.starts_with(b"CARGO_MANIFEST_")
    };
    let mut cargo = Command::new(env!("CARGO"));
    cargo.env_clear().envs(env::vars_os().filter(|(name, _)| !describes_package(name)));
    cargo
}

/// Installs a part of what `tests/install-tools.sh` knows unless it is there, and gives its folder.
pub fn install_tool(name: &str) -> PathBuf {
    let default = || Path::new(CRATE_DIR).with_file_name("target").join("tools");
    let tools = env::var_os("EBBCACHE_TOOLS").map_or_else(default, PathBuf::from);
    run(Command::new(Path::new(CRATE_DIR).join("install-tools.sh")).arg(&tools).arg(name));
    std::path::absolute(tools.join(name)).expect("a path that is not empty")
}

fn run(command: &mut Command) {
    let status = command.status().unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
    assert!(status.success(), "{command:?} failed, for the reason printed above");
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_server_is_built_without_the_variables_of_this_package() {
        let cargo = cargo();
        let has = |wanted| cargo.get_envs().any(|(name, _)| name == wanted);
        assert_eq!(["PATH", "CARGO_PKG_NAME", "CARGO_MANIFEST_DIR"].map(has), [true, false, false]);
    }
}
