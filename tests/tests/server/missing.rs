//! Commands that ebbcache lacks, and the small ones with which tools probe a server.

use ebbcache_tests::{Launch, Product, Server};

#[test]
fn missing_commands_are_counted_by_name_only_if_the_name_is_well_known() {
    let server = Launch::new(Product::Ebbcache).metrics().start();
    let mut client = server.client();
    client.pipeline([
        "CLIENT SETNAME canary",
        "JSON.GET k sesame",
        "json.get k",
        "EVAL return(redis.pcall([[vadd]],[[k]])) 0",
        "MODULE LOAD sesame",
        "sesame",
        "json.sesame",
        "CLIENT sesame",
        "CLIENT MAINT_NOTIFICATIONS ON",
    ]);
    let info = client.text("INFO missing");
    let expected = "# Missing total_missing_commands:7 missing_json.get:calls=2 \
        missing_module|load:calls=1 missing_other:calls=3 missing_vadd:calls=1";
    assert_eq!(info.split_whitespace().collect::<Vec<_>>().join(" "), expected);
    let page = server.http_get("/status.json").body;
    assert!(page.contains("lacks: other (3), json.get (2), module|load (1), vadd (1)."), "{page}");
    client.check("CONFIG RESETSTAT", "+OK\r\n");
    assert_eq!(client.text("INFO missing"), "# Missing\r\ntotal_missing_commands:0\r\n");
    let (metrics, log) = (server.http_get("/metrics").body, server.log());
    assert!(metrics.contains("ebbcache_commands_missing_total{cmd=\"json.get\"} 2"), "{metrics}");
    assert_eq!(log.matches("(name=canary lib-name=) sent JSON.GET,").count(), 1, "{log}");
    assert_eq!(log.matches("which ebbcache lacks").count(), 4, "{log}");
    assert!(!(log + &metrics).contains("sesame"));
}

#[test]
fn probes_get_true_answers() {
    let server = Server::start(&[]);
    let mut client = server.client();
    client.check("MODULE LIST", "*0\r\n");
    client.check("MEMORY PURGE", "+OK\r\n");
    assert!(client.text("LOLWUT VERSION 5").ends_with("Redis ver. 8.8.0\n"));
    assert!(client.text("MEMORY MALLOC-STATS").contains("mimalloc_version"));
    assert!(!client.text("MEMORY DOCTOR").contains("writes are refused"));
    client.check("CONFIG SET maxmemory 1", "+OK\r\n");
    assert!(client.text("MEMORY DOCTOR").contains("is left before writes are refused"));
    let info = format!("{:?}", client.call("COMMAND INFO dbsize"));
    assert!(info.contains("request_policy:all_shards") && info.contains("agg_sum"), "{info}");
}
