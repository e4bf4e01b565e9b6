//! Whole files: writes a cut of the keyspace as RDB, and fills the keyspace from RDB, on as many
//! threads as it is given. Which file, and when, is the server's business.

mod body;
pub mod commands;
mod fitting;
mod lacking;
mod load;
mod save;
#[cfg(test)]
mod tests;

pub use load::{LoadError, LoadOptions, LoadProgress, Source};
pub use save::{FieldTtls, SaveOptions, SaveProgress, discard, save, save_empty};

/// The names and values at the head of a file.
pub type Aux = Vec<(Vec<u8>, Vec<u8>)>;

/// More would only queue for the file.
const THREADS_MAX: usize = 8;

/// Runs `work` on this thread and on up to `threads - 1` others. Gives the first error.
fn on_threads<E: Send>(threads: usize, work: impl Fn() -> Result<(), E> + Sync) -> Result<(), E> {
    std::thread::scope(|scope| {
        let spawn =
            |_| std::thread::Builder::new().name("snapshot".into()).spawn_scoped(scope, &work);
        let helpers: Vec<_> = (1..threads).flat_map(spawn).collect();
        let own = work();
        helpers.into_iter().map(|it| it.join().expect("a panic aborts")).fold(own, Result::and)
    })
}
