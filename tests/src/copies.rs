//! Whether a replica holds what its primary holds.

use std::thread;
use std::time::Duration;

use crate::generate::items;
use crate::{Client, Contents, Frame, Server, contents_of, text, wait_until};

/// What has a short life is gone on one server a moment before the other, so a difference must last.
const ATTEMPTS: usize = 30;
const PAUSE: Duration = Duration::from_millis(100);

/// Each server notes these of a stream for itself.
const LOCAL: [&str; 3] = ["seen-time", "active-time", "iids-duplicates"];

fn replication_fields<const N: usize>(client: &mut Client, names: [&str; N]) -> [String; N] {
    let info = client.text("INFO replication");
    let value = |name| info.lines().find_map(|it| it.strip_prefix(name)?.strip_prefix(':'));
    names.map(|name| value(name).unwrap_or_default().to_owned())
}

/// Whether the replica is linked, and has applied all that the primary has logged.
pub fn is_in_step(primary: &mut Client, replica: &mut Client) -> bool {
    let [id, offset] = replication_fields(primary, ["master_replid", "master_repl_offset"]);
    replication_fields(replica, ["master_link_status", "master_replid", "slave_repl_offset"])
        == ["up".to_owned(), id, offset]
}

/// Waits for the replica to catch up, and names the first difference if there is one.
/// `ignore` may first remove parts of each fact about a key.
pub fn compare_copy(
    primary: &Server,
    replica: &Server,
    databases: &[&'static str],
    ignore: fn(&mut Frame),
) -> Result<(), String> {
    let mut clients = (primary.client(), replica.client());
    let mut difference = String::new();
    for _ in 0..ATTEMPTS {
        wait_until("the replica is in step", || is_in_step(&mut clients.0, &mut clients.1));
        let [original, copy] =
            [primary, replica].map(|it| replicated_contents(it, databases, ignore));
        let mut keys = original.keys().chain(copy.keys());
        let Some(key) = keys.find(|key| original.get(key) != copy.get(key)) else { return Ok(()) };
        let show = |contents: &Contents| contents.get(key).map_or("nothing".into(), |it| plain(it));
        difference = format!(
            "{} in database {}\n  primary, {}: {}\n  replica, {}: {}",
            key.1.escape_ascii(),
            key.0,
            primary.product(),
            show(&original),
            replica.product(),
            show(&copy),
        );
        thread::sleep(PAUSE);
    }
    Err(difference)
}

/// With the libraries of functions, as if they were a key.
fn replicated_contents(
    server: &Server,
    databases: &[&'static str],
    ignore: fn(&mut Frame),
) -> Contents {
    let mut contents = contents_of(server, databases);
    contents.values_mut().flatten().for_each(forget_local);
    contents.values_mut().flatten().for_each(ignore);
    let libraries = server.client().call("FUNCTION LIST WITHCODE");
    let mut code: Vec<_> = items(&libraries).iter().flat_map(|it| items(it).last()).collect();
    code.sort_by_key(|it| text(it));
    contents.insert(("any", b"FUNCTION LIST".into()), code.into_iter().cloned().collect());
    contents
}

fn forget_local(fact: &mut Frame) {
    match fact {
        Frame::Array(items) => items.iter_mut().for_each(forget_local),
        Frame::Map(fields) => {
            fields.retain(|(name, _)| !LOCAL.contains(&&*text(name)));
            fields.iter_mut().for_each(|(_, value)| forget_local(value));
        }
        _ => {}
    }
}

fn plain(facts: &[Frame]) -> String {
    let word = |fact: &Frame| match fact {
        Frame::Bulk(bytes) => format!("{:.200}", bytes.escape_ascii().to_string()),
        Frame::Integer(number) => number.to_string(),
        Frame::Array(items) => format!("[{}]", plain(items)),
        Frame::Map(fields) => {
            plain(&fields.iter().cloned().flat_map(<[_; 2]>::from).collect::<Vec<_>>())
        }
        other => format!("{other:?}"),
    };
    facts.iter().map(word).collect::<Vec<_>>().join(" ")
}
