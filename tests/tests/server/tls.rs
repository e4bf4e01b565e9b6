//! The TLS port.

use std::fs;
use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::sync::Arc;

use ebbcache_tests::{
    Certificates, Client, Frame, Launch, Product, Server, TIMEOUT, tls_session, wait_until,
};
use rustls::{
    CipherSuite, ClientConfig, ClientConnection, HandshakeKind, ProtocolVersion, StreamOwned,
};
use socket2::SockRef;

type Stream = StreamOwned<ClientConnection, TcpStream>;

fn launch(flags: &[&str]) -> Launch {
    Launch::new(Product::Ebbcache).tls().flags(&["--threads", "2"]).flags(flags)
}

fn trusted(server: &Server) -> Arc<ClientConfig> {
    server.certificates().client(Some(server.certificates()))
}

fn connect(server: &Server, client: &Arc<ClientConfig>) -> Stream {
    let socket = TcpStream::connect(server.tls_address()).unwrap();
    socket.set_read_timeout(Some(TIMEOUT)).unwrap();
    StreamOwned::new(tls_session(client), socket)
}

fn ping(stream: &mut Stream) -> io::Result<()> {
    let mut reply = [0; 7];
    stream.write_all(b"PING\r\n")?;
    stream.read_exact(&mut reply)?;
    assert_eq!(&reply, b"+PONG\r\n");
    Ok(())
}

fn served(server: &Server, client: &Arc<ClientConfig>) -> io::Result<Stream> {
    let mut stream = connect(server, client);
    ping(&mut stream).map(|()| stream)
}

#[test]
fn a_slow_reader_gets_every_byte_and_then_a_clean_close() {
    let server = launch(&[]).start();
    let mut stream = connect(&server, &trusted(&server));
    SockRef::from(&stream.sock).set_recv_buffer_size(64 << 10).unwrap();
    let value = format!("$3000000\r\n{}\r\n", "0123456789".repeat(300_000));
    write!(stream, "*3\r\n$3\r\nSET\r\n$1\r\nk\r\n{value}GET k\r\nGET k\r\nGET k\r\nQUIT\r\n")
        .unwrap();
    let replies = io::read_to_string(stream).unwrap();
    assert!(replies == format!("+OK\r\n{}+OK\r\n", value.repeat(3)), "{} bytes", replies.len());
}

#[test]
fn requests_are_answered_after_a_half_close_without_notice() {
    let server = launch(&[]).start();
    let mut stream = connect(&server, &trusted(&server));
    stream.write_all(b"SET k v\r\nGET k\r\nSET k cut").unwrap();
    stream.sock.shutdown(Shutdown::Write).unwrap();
    assert_eq!(io::read_to_string(stream).unwrap(), "+OK\r\n$1\r\nv\r\n");
    server.client().check("GET k", "$1\r\nv\r\n");
}

#[test]
fn client_certificates_are_required_optional_or_not_asked_for() {
    let (server, elsewhere) = (launch(&[]).start(), tempfile::tempdir().unwrap());
    let (ours, foreign) = (server.certificates(), Certificates::create_in(elsewhere.path()));
    for (mode, expected) in
        [("yes", [true, false, false]), ("optional", [true, true, false]), ("no", [true; 3])]
    {
        server.client().check(["CONFIG", "SET", "tls-auth-clients", mode], "+OK\r\n");
        let identities = [Some(ours), None, Some(&foreign)];
        let outcomes = identities.map(|identity| served(&server, &ours.client(identity)).is_ok());
        assert_eq!(outcomes, expected, "{mode}");
    }
    let folder = elsewhere.path().to_str().unwrap();
    let change = ["CONFIG", "SET", "tls-auth-clients", "yes", "tls-ca-cert-dir", folder];
    server.client().check(change, "+OK\r\n");
    served(&server, &ours.client(Some(&foreign))).unwrap();
}

#[test]
fn setting_the_same_path_loads_a_renewed_certificate_and_keeps_connections() {
    let server = launch(&["--tls-auto-reload-interval", "0"]).start();
    let before = trusted(&server);
    let mut open = served(&server, &before).unwrap();
    Certificates::create_in(server.dir());
    assert!(served(&server, &trusted(&server)).is_err());
    server.client().check("CONFIG SET tls-cert-file server.crt", "+OK\r\n");
    served(&server, &trusted(&server)).unwrap();
    assert!(served(&server, &before).is_err(), "an old session was resumed");
    ping(&mut open).unwrap();
}

#[test]
fn changed_files_are_taken_into_use_once_they_fit_each_other() {
    let server = launch(&["--tls-auto-reload-interval", "1"]).start();
    let (before, renewed) = (trusted(&server), tempfile::tempdir().unwrap());
    let mut open = served(&server, &before).unwrap();
    let certificates = Certificates::create_in(renewed.path());
    let link = |name| {
        let staged = server.dir().join("staged");
        std::os::unix::fs::symlink(renewed.path().join(name), &staged).unwrap();
        fs::rename(staged, server.dir().join(name)).unwrap();
    };

    link("server.crt");
    let complaint = "the old ones stay in use: tls-key-file is not the key of tls-cert-file";
    wait_until("it complains", || server.log().contains(complaint));
    served(&server, &before).unwrap();

    link("server.key");
    let old_identity = certificates.client(Some(server.certificates()));
    wait_until("it shows the new certificate", || served(&server, &old_identity).is_ok());

    link("ca.crt");
    let new_identity = certificates.client(Some(&certificates));
    wait_until("it trusts the new authority", || served(&server, &new_identity).is_ok());
    assert!(served(&server, &old_identity).is_err(), "an old session was resumed");
    ping(&mut open).unwrap();
}

#[test]
fn the_metrics_and_the_log_tell_of_the_certificate_that_expires_first() {
    let server = launch(&["--tls-auto-reload-interval", "1"]).metrics().start();
    let dates = || {
        let page = server.http_get("/metrics");
        ["expiry_timestamp", "lifetime"]
            .map(|name| page.metric(&format!("ebbcache_tls_certificate_{name}_seconds")).unwrap())
    };
    let old = tempfile::tempdir().unwrap();
    Certificates::create_valid(old.path(), 2001..2002);
    let read = |path| fs::read_to_string(path).unwrap();
    let (file, lasting) = (server.dir().join("server.crt"), dates());
    let leaf = read(file.clone());
    assert_eq!(lasting[0], 67_090_118_400.0, "the start of the year 4096");

    fs::write(&file, leaf.clone() + &read(old.path().join("ca.crt"))).unwrap();
    wait_until("it has the dates", || dates() == [1_009_843_200.0, 365.0 * 86_400.0]);
    wait_until("it warns", || server.log().contains("the TLS certificate has expired"));

    fs::write(&file, leaf).unwrap();
    wait_until("it has the later dates", || dates() == lasting);
}

#[test]
fn a_bad_file_is_an_error_and_the_old_certificate_stays() {
    let server = launch(&[]).start();
    let mut admin = server.client();
    fs::write(server.dir().join("cut"), "-----BEGIN CERTIFICATE-----\nAAAA").unwrap();
    for (change, cause) in [
        ("tls-cert-file gone", "No such file"),
        ("tls-cert-file cut", "damaged PEM"),
        ("tls-cert-file server.key", "no PEM certificate"),
        ("tls-cert-file .", "not a regular file"),
        ("tls-key-file server.crt", "no unencrypted PEM key"),
        ("tls-key-file client.key", "not the key of tls-cert-file"),
        ("tls-ca-cert-file \"\"", "needs a CA certificate"),
    ] {
        let reply = admin.call(format!("CONFIG SET hz 20 {change}"));
        assert!(matches!(&reply, Frame::Error(text) if text.contains(cause)), "{reply:?}");
        served(&server, &trusted(&server)).unwrap();
    }
    admin.check("CONFIG GET hz", "*2\r\n$2\r\nhz\r\n$2\r\n10\r\n");
    let exit = launch(&["--tls-key-file", ""]).try_start().unwrap_err();
    assert_eq!(exit.log, "ebbcache: command line: tls-port: tls-key-file is not set\n");
}

#[test]
fn versions_and_suites_follow_the_settings() {
    let server = launch(&["--tls-ciphersuites", "TLS_CHACHA20_POLY1305_SHA256"]).start();
    let negotiated = |change: &str| {
        server.client().check(format!("CONFIG SET {change}"), "+OK\r\n");
        let session = served(&server, &trusted(&server)).unwrap().conn;
        (session.protocol_version().unwrap(), session.negotiated_cipher_suite().unwrap().suite())
    };
    assert_eq!(
        negotiated("tls-ciphers ECDHE-ECDSA-AES128-GCM-SHA256:HIGH"),
        (ProtocolVersion::TLSv1_3, CipherSuite::TLS13_CHACHA20_POLY1305_SHA256)
    );
    assert_eq!(
        negotiated("tls-protocols TLSv1.2"),
        (ProtocolVersion::TLSv1_2, CipherSuite::TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384)
    );
    assert_eq!(
        negotiated("tls-prefer-server-ciphers yes"),
        (ProtocolVersion::TLSv1_2, CipherSuite::TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256)
    );
}

#[test]
fn a_session_is_resumed_while_it_is_cached() {
    let server = launch(&[]).start();
    for (change, expected) in [
        ("tls-session-caching no", HandshakeKind::Full),
        ("tls-session-caching yes", HandshakeKind::Resumed),
        ("tls-session-cache-timeout 0", HandshakeKind::Full),
    ] {
        server.client().check(format!("CONFIG SET {change}"), "+OK\r\n");
        let client = trusted(&server);
        served(&server, &client).unwrap();
        let kind = served(&server, &client).unwrap().conn.handshake_kind();
        assert_eq!(kind, Some(expected), "{change}");
    }
}

#[test]
fn a_handshake_takes_a_place_and_the_refusal_is_encrypted() {
    let server = launch(&["--maxclients", "2", "--tls-handshake-timeout", "3600"]).start();
    let mut admin = server.client();
    admin.check("PING", "+PONG\r\n");
    let mut silent = Client::connect(server.tls_address());
    wait_until("it is counted", || admin.info_number("connected_clients") == 2);
    let refusal = io::read_to_string(connect(&server, &trusted(&server))).unwrap();
    assert_eq!(refusal, "-ERR max number of clients reached\r\n");
    admin.check("CLIENT KILL TYPE normal", ":1\r\n");
    assert_eq!(silent.read_until_closed(), b"");
}

#[test]
fn a_handshake_that_stalls_or_is_clear_text_ends_with_nothing_run() {
    let server = launch(&["--tls-handshake-timeout", "1"]).start();
    let [mut silent, mut clear] = [(); 2].map(|()| Client::connect(server.tls_address()));
    clear.send("SET k v");
    const ALERT: u8 = 21;
    assert!(matches!(clear.read_until_closed()[..], [] | [ALERT, ..]));
    assert_eq!(silent.read_until_closed(), b"");
    let mut admin = server.client();
    admin.check("DBSIZE", ":0\r\n");
    wait_until("their places are free", || admin.info_number("connected_clients") == 1);
}

#[test]
fn a_handshake_can_be_killed_after_its_user_has_changed() {
    let server = launch(&["--tls-handshake-timeout", "3600"]).start();
    let (mut admin, mut silent) = (server.client(), Client::connect(server.tls_address()));
    wait_until("it is counted", || admin.info_number("connected_clients") == 2);
    admin.check("CONFIG SET requirepass secret", "+OK\r\n");
    assert!(silent.is_silent_for(std::time::Duration::from_millis(50)));
    admin.check("CLIENT KILL TYPE normal", ":1\r\n");
    assert_eq!(silent.read_until_closed(), b"");
}

#[test]
fn a_session_goes_on_after_a_move_to_another_worker() {
    let server = launch(&[]).start();
    let mut streams = [(); 2].map(|()| served(&server, &trusted(&server)).unwrap());
    let mut operator = server.client();
    operator.check("CONFIG SET active-threads 1", "+OK\r\n");
    wait_until("all are on the first worker", || {
        streams.iter_mut().for_each(|stream| ping(stream).unwrap());
        !operator.text("CLIENT LIST").contains("io-thread=1")
    });
    streams.iter_mut().for_each(|stream| ping(stream).unwrap());
}
