//! The way in which settings are declared, in the engine and in the server alike.

mod declaration;
mod kinds;

pub use declaration::{Declaration, Field, Kind, Setting, at_start, live};
pub use kinds::*;

/// Declares a struct of settings: its fields, their defaults, and `declarations()`, which lists them.
///
/// ```text
/// /// Keys sampled for each one evicted.
/// pub eviction_samples: usize = 5 => live("maxmemory-samples", decimal(1..=64));
/// pub packing: Packing = Packing::default() => Packing::declarations();
/// pub field_events: bool = false;
/// ```
///
/// The first is a setting, whose comment is its text in `--help` and the manual. The second is a
/// group of settings, and the third is no setting. A struct written `Name(argument: Type)` gets
/// `defaults_for(argument)` in place of `Default`.
#[macro_export]
macro_rules! settings {
    ($(#[$meta:meta])* pub struct $name:ident $(($argument:ident: $given:ty))? {
        $($(#[doc = $help:literal])* $vis:vis $field:ident: $type:ty = $default:expr $(=> $declaration:expr)?;)*
    }) => {
        $(#[$meta])*
        pub struct $name {
            $($(#[doc = $help])* $vis $field: $type,)*
        }

        $crate::settings!(@defaults $name $(($argument: $given))? { $($field: $default,)* });

        impl $name {
            pub fn declarations() -> Vec<$crate::setting::Setting<Self>> {
                let mut all = Vec::new();
                $(
                    let _help = concat!($($help),*).trim_start();
                    $(all.extend($crate::setting::Declaration::<Self, $type>::declare(
                        $declaration,
                        $crate::setting::Field { read: |it| &it.$field, write: |it| &mut it.$field },
                        _help,
                    ));)?
                )*
                all
            }
        }
    };
    (@defaults $name:ident { $($fields:tt)* }) => {
        impl Default for $name {
            fn default() -> Self {
                Self { $($fields)* }
            }
        }
    };
    (@defaults $name:ident ($argument:ident: $given:ty) { $($fields:tt)* }) => {
        impl $name {
            fn defaults_for($argument: $given) -> Self {
                Self { $($fields)* }
            }
        }
    };
}
