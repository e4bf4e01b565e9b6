//! The types that a key can hold.
//!
//! Code that depends on the type matches on `Kind` with no wildcard, so that a new type fails to
//! compile wherever it is not handled.

/// Derives every list of the kinds from one, so that none can miss a kind.
macro_rules! kinds {
    ($($kind:ident = $name:literal,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Kind {
            $($kind,)*
        }

        impl Kind {
            pub const ALL: [Self; [$($name),*].len()] = [$(Self::$kind),*];

            /// As `TYPE` says it.
            pub fn name(self) -> &'static str {
                [$($name),*][self as usize]
            }

            /// The inverse of `kind as u8`.
            #[inline(always)]
            pub fn from_code(code: u8) -> Option<Self> {
                match code {
                    $(_ if code == Self::$kind as u8 => Some(Self::$kind),)*
                    _ => None,
                }
            }
        }
    };
}

kinds! {
    String = "string",
    List = "list",
    Set = "set",
    SortedSet = "zset",
    Hash = "hash",
    Stream = "stream",
}

impl Kind {
    /// Whether a value of it may be stored compressed.
    #[inline(always)]
    pub fn is_compressible(self) -> bool {
        self == Self::String || self == Self::Hash
    }
}
