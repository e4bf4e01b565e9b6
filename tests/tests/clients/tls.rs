//! Clients built on OpenSSL, against the TLS port.

use ebbcache_tests::{Launch, Product};

use super::*;

#[test]
fn redis_cli_speaks_both_versions_with_a_client_certificate() {
    for version in ["TLSv1.2", "TLSv1.3"] {
        let server =
            Launch::new(Product::Ebbcache).tls().flags(&["--tls-protocols", version]).start();
        let mut command = bounded("redis-cli");
        command.current_dir(server.dir());
        command.args(["-h", "127.0.0.1", "-p", &server.tls_address().port().to_string()]);
        command.args("--tls --cacert ca.crt --cert client.crt --key client.key INCR n".split(' '));
        assert_eq!(run(command), "1\n");
    }
}

#[test]
fn redis_py() {
    let server = Launch::new(Product::Ebbcache).tls().start();
    run_suite_on(&server, "pytest", &[PYTEST, &["test_tls.py"]].concat(), |command| {
        command.env("EBBCACHE_TLS_PORT", server.tls_address().port().to_string());
        command.env("CERTIFICATES", server.dir());
    });
}
