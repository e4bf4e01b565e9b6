//! Compiles Lua 5.1 from the sources in the `lua-src` crate, through `lua.c`, which adapts them.

use std::path::{Path, PathBuf};
use std::{env, fs};

const ADAPTER: &str = "src/scripting/lua/lua.c";

fn main() {
    println!("cargo:rerun-if-changed={ADAPTER}");
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets it"));
    let mut build = cc::Build::new();
    build.file(ADAPTER).include(find_sources(&out.join("preprocessed"))).warnings(false);
    if env::var_os("CARGO_CFG_DEBUG_ASSERTIONS").is_some() {
        build.define("LUA_USE_APICHECK", None).opt_level(1);
    }
    build.compile("lua");
}

/// `lua-src` offers only to build its sources as they are. So it is made to run the preprocessor
/// alone, whose output begins with the quoted path of its input.
fn find_sources(scratch: &Path) -> PathBuf {
    let flags = env::var("CFLAGS").unwrap_or_default();
    // SAFETY: no other thread is running.
    unsafe { env::set_var("CFLAGS", format!("{flags} -E")) };
    let built = lua_src::Build::new().out_dir(scratch).build(lua_src::Lua51);
    // SAFETY: the build has ended, and so have any threads that it started.
    unsafe { env::set_var("CFLAGS", flags) };
    let mut outputs = fs::read_dir(built.lib_dir()).expect("it was made").flatten();
    let output = outputs.find(|it| it.file_name().to_string_lossy().ends_with("lapi.o"));
    let text = fs::read(output.expect("lapi.c was preprocessed").path()).expect("it is readable");
    let text = String::from_utf8_lossy(&text);
    let source = Path::new(text.split('"').nth(1).expect("it names its input"));
    source.parent().expect("the path is absolute").into()
}
