//! The values that are kept in Lua's registry, out of scripts' reach.

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kept {
    /// The compiled scripts and the libraries' functions, by number.
    Compiled = 1,
    /// The globals of a library while it loads.
    LoadingGlobals,
    /// The latest run's keys and arguments.
    KeyList,
    ArgumentList,
    // The rest are the strings of `NAMES`, interned once.
    Keys,
    Argv,
    Err,
    Ok,
    Counted,
    Double,
    BigNumber,
    Verbatim,
    Format,
    String,
    Map,
    Set,
    JsonArray,
    /// Lua makes these three where it could not catch a lack of memory.
    HandlerFailed,
    TooDeepToResume,
    NotSuspended,
}

impl Kept {
    pub(super) const NAMES: [(Self, &str); 16] = [
        (Self::Keys, "KEYS"),
        (Self::Argv, "ARGV"),
        (Self::Err, "err"),
        (Self::Ok, "ok"),
        (Self::Counted, "ignore_error_stats_update"),
        (Self::Double, "double"),
        (Self::BigNumber, "big_number"),
        (Self::Verbatim, "verbatim_string"),
        (Self::Format, "format"),
        (Self::String, "string"),
        (Self::Map, "map"),
        (Self::Set, "set"),
        (Self::JsonArray, "__is_cjson_array"),
        (Self::HandlerFailed, "error in error handling"),
        (Self::TooDeepToResume, "C stack overflow"),
        (Self::NotSuspended, "cannot resume non-suspended coroutine"),
    ];
}
