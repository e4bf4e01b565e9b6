//! When memory for clients is tight, large requests wait their turn and small ones do not.

use std::thread;

use ebbcache_tests::{Client, Frame, Server, wait_until};

use super::{MIB, OK, PONG, holding, start_with_budget, unfinished_set};

fn wait_for_waiters(viewer: &mut Client, count: u64) {
    wait_until("they wait", || viewer.info_number("clients_waiting_for_memory") == count);
}

/// Stores values of a kilobyte, and gives a request for all of them with its reply.
fn store_many(client: &mut Client, count: usize) -> (String, Frame) {
    let value = |index: usize| format!("{index:04}").repeat(250);
    client.pipeline((0..count).map(|index| format!("SET k{index} {}", value(index))));
    let keys: String = (0..count).map(|index| format!(" k{index}")).collect();
    (
        format!("MGET{keys}"),
        Frame::Array((0..count).map(|it| Frame::Bulk(value(it).into())).collect()),
    )
}

/// Has many clients do `work` at once, which together would take many times the budget.
fn check_all_are_served(server: &Server, count: usize, work: impl Fn(usize, &mut Client) + Sync) {
    let (mut viewer, work) = (server.client(), &work);
    thread::scope(|scope| {
        for index in 0..count {
            scope.spawn(move || work(index, &mut server.client()));
        }
    });
    assert_eq!(viewer.info_number("evicted_clients"), 0);
    wait_until("nothing is charged", || viewer.info_number("mem_clients_charged") == 0);
}

#[test]
fn overlapping_large_values_are_all_stored() {
    let server = start_with_budget("4mb");
    check_all_are_served(&server, 20, |index, client| {
        let (key, value) = (format!("k{index}"), format!("{index:02}").repeat(MIB / 2));
        client.check(["SET", &key, &value], OK);
        assert!(client.text(["GET", &key]) == value);
    });
}

#[test]
fn overlapping_transactions_and_requests_of_many_words_do_not_deadlock() {
    let server = start_with_budget("8mb");
    let element = "e".repeat(1000);
    check_all_are_served(&server, 12, |index, client| {
        if index % 2 == 0 {
            let words = ["RPUSH", "list"].into_iter().chain([&*element; 2000]);
            client.integer(words.collect::<Vec<_>>());
        } else {
            client.check("MULTI", OK);
            client.pipeline((0..2000).map(|_| ["RPUSH", "list", &element]));
            assert!(matches!(client.call("EXEC"), Frame::Array(replies) if replies.len() == 2000));
        }
    });
    server.client().check("LLEN list", ":24000\r\n");
}

#[test]
fn overlapping_large_replies_are_all_sent_and_never_resident_together() {
    let server = start_with_budget("8mb");
    let (request, expected) = store_many(&mut server.client(), 5000);
    let resident = server.resident_bytes();
    check_all_are_served(&server, 20, |_, client| assert!(client.call(&*request) == expected));
    let grown = server.peak_resident_bytes() - resident;
    assert!(grown < 16 * MIB, "{} MiB", grown / MIB);
}

#[test]
fn small_requests_go_on_while_large_ones_wait_for_a_holder_to_finish() {
    let server = start_with_budget("4mb");
    let [mut viewer, mut reader, mut popper, mut transaction] = [(); 4].map(|()| server.client());
    let (request, expected) = store_many(&mut viewer, 1500);
    let element = "e".repeat(MIB + MIB / 2);
    viewer.check(["RPUSH", "list", &element], ":1\r\n");
    transaction.pipeline(["MULTI", "GET missing", &request, "INCR once"]);
    let mut holder = holding(&server, &mut viewer, 3 * MIB);

    reader.send(&*request);
    popper.send("LPOP list");
    transaction.send("EXEC");
    wait_for_waiters(&mut viewer, 3);
    viewer.check("PING", PONG);
    viewer.check(["SET", "small", &"v".repeat(10_000)], OK);
    assert_eq!(viewer.text("GET small").len(), 10_000);
    viewer.check("LLEN list", ":1\r\n");

    holder.send_raw("\r\n");
    thread::scope(|scope| {
        scope.spawn(|| assert!(reader.read() == expected));
        scope.spawn(|| assert!(popper.read() == Frame::Bulk(element.into())));
        let Frame::Array(replies) = transaction.read() else { panic!("it was refused") };
        assert!(replies[1..] == [expected.clone(), Frame::Integer(1)]);
    });
}

#[test]
fn waiters_that_hang_up_or_are_killed_leave_the_line() {
    let server = start_with_budget("4mb");
    let [mut viewer, mut reader, mut writer, mut killed] = [(); 4].map(|()| server.client());
    let (request, _) = store_many(&mut viewer, 2000);
    let (id, mut holder) = (killed.integer("CLIENT ID"), holding(&server, &mut viewer, 3 * MIB));
    reader.send(&*request);
    killed.send(&*request);
    writer.send_raw(unfinished_set(2 * MIB, 40_000));
    wait_for_waiters(&mut viewer, 3);
    drop((reader, writer));
    viewer.check(format!("CLIENT KILL ID {id}"), ":1\r\n");
    wait_for_waiters(&mut viewer, 0);
    holder.send_raw("\r\n");
    holder.expect(OK);
}
