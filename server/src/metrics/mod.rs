//! The metrics port: `/metrics`, `/healthz`, `/readyz` and the status page, served from the main
//! thread so that busy workers cannot delay them.

mod browsers;
pub mod metric;
mod scrape;
mod series;
mod status_page;

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use http_body_util::Full;
use hyper::body::{Bytes, Incoming};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Method, Request, Response, StatusCode};
use hyper_util::rt::{TokioIo, TokioTimer};
use socket2::Socket;
use tokio::net::TcpStream;
use tokio::sync::{Mutex, Semaphore};

use crate::figures::Sample;
use crate::listener::{self, Listener};
use crate::server::Server;
use crate::settings::Settings;

/// Further connections wait to be accepted.
const CONNECTIONS_MAX: usize = 16;
const HEAD_BYTES_MAX: usize = 16 << 10;
const HEAD_PATIENCE: Duration = Duration::from_secs(2);
const CONNECTION_PATIENCE: Duration = Duration::from_secs(10);
const PLAIN_TEXT: &str = "text/plain; version=0.0.4; charset=utf-8";

/// What outlasts a connection.
struct Shared {
    /// The last count of keys, which stands in for shards that a slow command holds.
    sampling: Arc<Mutex<()>>,
    recorder: status_page::Recorder,
}

/// `None` if metrics are off, or if their default port is taken.
pub fn bind(settings: &Settings) -> io::Result<Option<Listener>> {
    if settings.metrics_port == 0 {
        return Ok(None);
    }
    let address = SocketAddr::new(settings.metrics_bind.ip, settings.metrics_port);
    match listener::listen_on_tcp(address, settings.tcp_backlog) {
        Ok(listener) => {
            tracing::info!("serving metrics on http://{address}/metrics, and a status page on /");
            Ok(Some(listener))
        }
        Err(error) if error.kind() == io::ErrorKind::AddrInUse && !settings.metrics_port_chosen => {
            tracing::warn!("metrics are off: {error}. Choose another port with --metrics-port");
            Ok(None)
        }
        Err(error) => Err(io::Error::new(error.kind(), format!("metrics-port: {error}"))),
    }
}

pub async fn accept_scrapers(server: &'static Server, listener: Listener) {
    let shared = Shared { sampling: Arc::default(), recorder: status_page::Recorder::new(server) };
    let (slots, shared) = (Arc::new(Semaphore::new(CONNECTIONS_MAX)), Arc::new(shared));
    let keeper = Arc::clone(&shared);
    tokio::spawn(async move { keeper.recorder.keep(server).await });
    while let Ok(slot) = Arc::clone(&slots).acquire_owned().await {
        let serving = serve(server, listener.accept().await.0, Arc::clone(&shared));
        tokio::spawn(async move {
            if let Ok(Err(error)) = tokio::time::timeout(CONNECTION_PATIENCE, serving).await {
                tracing::debug!("a metrics connection failed: {error}");
            }
            drop(slot);
        });
    }
}

async fn serve(server: &'static Server, socket: Socket, shared: Arc<Shared>) -> io::Result<()> {
    let stream = TokioIo::new(TcpStream::from_std(socket.into())?);
    let service = service_fn(|request| respond(server, request, Arc::clone(&shared)));
    let mut http = http1::Builder::new();
    http.keep_alive(false).half_close(true).max_buf_size(HEAD_BYTES_MAX);
    http.timer(TokioTimer::new()).header_read_timeout(HEAD_PATIENCE);
    http.serve_connection(stream, service).await.map_err(io::Error::other)
}

async fn respond(
    server: &'static Server,
    request: Request<Incoming>,
    shared: Arc<Shared>,
) -> hyper::http::Result<Response<Full<Bytes>>> {
    let (status, media_type, body) = answer(server, &request, shared).await;
    let mut response = Response::builder().status(status);
    let headers = [("content-type", media_type), ("allow", "GET, HEAD")];
    for (name, value) in headers.into_iter().chain(browsers::HEADERS) {
        response = response.header(name, value);
    }
    response.body(Full::from(body))
}

/// The status, the media type and the body.
async fn answer(
    server: &'static Server,
    request: &Request<Incoming>,
    shared: Arc<Shared>,
) -> (StatusCode, &'static str, Bytes) {
    let plain = |status, text: &'static str| (status, PLAIN_TEXT, text.into());
    let reads = matches!(*request.method(), Method::GET | Method::HEAD);
    let is_own_host =
        browsers::is_for_own_host(request.headers(), &server.settings().metrics_hostnames);
    match request.uri().path() {
        _ if !reads => plain(StatusCode::METHOD_NOT_ALLOWED, "use GET\n"),
        "/metrics" => {
            let text = with_sample(server, &shared, is_own_host, scrape::render);
            (StatusCode::OK, PLAIN_TEXT, text.await)
        }
        "/status.json" => {
            let (timeline, now) = shared.recorder.up_to_now(server);
            let render =
                move |it: &Sample| status_page::render_report(it, &timeline, now, is_own_host);
            let report = with_sample(server, &shared, is_own_host, render);
            (StatusCode::OK, "application/json", report.await)
        }
        "/healthz" | "/readyz" if server.is_stopping() => {
            plain(StatusCode::SERVICE_UNAVAILABLE, "stopping\n")
        }
        "/readyz" if server.snapshots.is_loading() => {
            plain(StatusCode::SERVICE_UNAVAILABLE, "loading\n")
        }
        "/readyz" if !server.replication.following.is_ready() => {
            plain(StatusCode::SERVICE_UNAVAILABLE, "no sound copy of the data\n")
        }
        "/healthz" | "/readyz" => plain(StatusCode::OK, "ok\n"),
        path => match status_page::file(path) {
            Some((media_type, text)) => (StatusCode::OK, media_type, text.into()),
            None => plain(StatusCode::NOT_FOUND, "try /, /metrics, /healthz or /readyz\n"),
        },
    }
}

/// One at a time, and off this thread, since counting may wait for a shard.
async fn with_sample(
    server: &'static Server,
    shared: &Shared,
    may_have_names: bool,
    render: impl FnOnce(&Sample) -> String + Send + 'static,
) -> Bytes {
    let turn = Arc::clone(&shared.sampling).lock_owned().await;
    let work = move || {
        let (_turn, census) = (turn, server.engine.keyspace.census());
        let take = if may_have_names { Sample::for_http } else { Sample::new };
        render(&take(server, &census))
    };
    // It is cancelled only when the runtime ends, and this connection with it.
    tokio::task::spawn_blocking(work).await.unwrap_or_default().into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_taken_port_that_the_user_did_not_choose_only_turns_metrics_off() {
        let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let metrics_port = taken.local_addr().unwrap().port();
        assert!(bind(&Settings { metrics_port, ..Settings::default() }).unwrap().is_none());
    }
}
