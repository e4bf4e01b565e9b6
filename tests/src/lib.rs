//! Starts servers and talks to them, for the black-box tests and the benchmark. Linux only.
//!
//! ```no_run
//! use ebbcache_tests::Server;
//!
//! let server = Server::start(&["--maxmemory", "10mb"]);
//! let mut client = server.client();
//! client.check("SET k v", "+OK\r\n");
//! client.check(["GET", "k"], "$1\r\nv\r\n");
//! assert_eq!(client.info_number("keyspace_hits"), 1);
//! ```
//!
//! Whatever goes wrong is a panic that says what was expected, and every wait has a deadline.

mod client;
mod contents;
mod copies;
pub mod generate;
mod http;
mod nodes;
pub mod os;
mod port;
mod product;
mod request;
mod seeds;
mod server;
mod tls;
mod wait;

pub use client::{Client, elements, text};
pub use contents::{Contents, bytes, contents_of, sorted_texts};
pub use copies::{compare_copy, is_in_step};
pub use ebbcache_protocol::Frame;
pub use http::{HttpResponse, http_get};
pub use nodes::Nodes;
pub use port::Port;
pub use product::{Product, install_tool};
pub use request::{Request, noise};
pub use seeds::seeds_or;
pub use server::{Exit, Launch, Server};
pub use tls::{Certificates, tls_session};
pub use wait::{TIMEOUT, wait_until};
