//! The thread of the links, and of all that follows from what they hear.

use std::io;
use std::sync::Arc;
use std::time::Instant;

use tokio::task::{AbortHandle, LocalSet, spawn_local};
use tokio::time::timeout;

use super::handover::{giver, taker};
use super::review::review;
use super::state::{Cluster, Link};
use super::{arbiter, link};
use crate::server::Server;

/// Comes before clients are accepted. The node tells others of its slots while it loads them.
pub fn start(server: &'static Server) -> io::Result<()> {
    let Some(cluster) = &server.cluster else { return Ok(()) };
    review(server);
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let work = async move || {
        spawn_local(arbiter::run(server, cluster));
        spawn_local(taker::run(server, cluster));
        spawn_local(giver::watch(server, cluster));
        tend(server, cluster).await
    };
    let run = move || LocalSet::new().block_on(&runtime, work());
    std::thread::Builder::new().name("cluster".into()).spawn(run).map(drop)
}

/// Comes once the data is loaded.
pub fn begin(server: &Server) {
    server.cluster.iter().for_each(|it| it.state.lock().began = Some(Instant::now()));
    review(server);
}

/// Reviews whenever something has happened or time has passed, and keeps a task for each link.
async fn tend(server: &'static Server, cluster: &'static Cluster) {
    let mut tasks = Vec::<(Arc<Link>, AbortHandle)>::new();
    loop {
        review(server);
        let links = cluster.links.read().clone();
        let is_gone = |(link, _): &mut (_, _)| !links.values().any(|it| Arc::ptr_eq(it, link));
        tasks.extract_if(.., is_gone).for_each(|(_, task)| task.abort());
        for (node, link) in links {
            if !tasks.iter().any(|it| Arc::ptr_eq(&it.0, &link)) {
                let shared = Arc::clone(&link);
                let keep = async move { link::keep(server, cluster, &node, &shared).await };
                tasks.push((link, spawn_local(keep).abort_handle()));
            }
        }
        _ = timeout(server.settings().cluster.heartbeat() / 2, cluster.stirred.notified()).await;
    }
}
