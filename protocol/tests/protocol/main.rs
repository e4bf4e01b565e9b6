//! The public interface of the crate, in one program so that it is linked once.

mod glob;
mod loans;
mod number;
mod quoting;
mod reply;
mod request;
