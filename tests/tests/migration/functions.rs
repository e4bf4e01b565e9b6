//! Function libraries, and the replies about them, against running servers.

use ebbcache_tests::bytes;

use super::*;

const LIBRARY: &str = "#!lua name=jobs
    local PREFIX = 'a text that is long enough for Redis to compress, and to compress again: '
    redis.register_function{
        function_name = 'Label', description = 'Labels a key.', flags = {'ALLOW-STALE', 'no-writes'},
        callback = function(keys, args) return {PREFIX .. keys[1], args} end,
    }";

fn facts(server: &Server) -> Vec<Frame> {
    wait_until("the load ends", || server.client().info_number("loading") == 0);
    let requests = ["FUNCTION LIST WITHCODE", "FUNCTION STATS", "FCALL_RO label 1 k a b"];
    server.client().resp3().pipeline(requests)
}

#[test]
fn libraries_travel_both_ways_in_files_and_payloads() {
    for peer in [Product::Redis, Product::Valkey] {
        for (from, to) in [(peer, Product::Ebbcache), (Product::Ebbcache, peer)] {
            let (source, restored) = (Launch::new(from).start(), Launch::new(to).start());
            source.client().check(["FUNCTION", "LOAD", LIBRARY], "$4\r\njobs\r\n");
            let payload = bytes(source.client().call("FUNCTION DUMP"));
            restored.client().check([&b"FUNCTION"[..], b"RESTORE", &payload], OK);
            assert_eq!(facts(&restored), facts(&source), "a payload from {from:?} to {to:?}");
            source.client().check("SAVE", OK);
            let folder = folder_with(&fs::read(source.dir().join("dump.rdb")).unwrap());
            let started = launch_in(&folder, to, &[]).start();
            assert_eq!(facts(&started), facts(&source), "a file from {from:?} to {to:?}");
        }
    }
}

#[test]
fn replies_and_errors_are_those_of_redis() {
    let words = |line: &str| Vec::from_iter(line.split(' ').map(String::from));
    let load = |source: &str| [words("FUNCTION LOAD REPLACE"), vec![source.into()]].concat();
    let heads = "x|#!|#!\n|#!lua\n|#!js name=a\n|#!lua name=a b\n|#!lua name=a NAME=b\n|\
        #!lua name=a-b\n|#!lua name=\n|#!lua name=\"a\n|#!LUA Name=\"a\"\r\n";
    let code =
        "(|x = 1|return math|return _G|redis.call('ping')|redis.log(9, 'x')|local x = nil + 1";
    let registrations = "()|('f')|({}, f)|('f', 1)|('f', f, 1)|('a b', f)|('label', f)|(1, f)|{}|{f}|\
        {function_name = 'f'}|{function_name = f}|{callback = 1}|{description = f}|{flags = 1}|\
        {flags = {'x'}}|{flags = {{}}}|{x = 1}|{Function_Name = 'f', callback = f, description = 5}";
    let bodies = "error('x')|error({err = 'MINE x'})|return KEYS|return redis.call('incr', 'a', 'b')|\
        redis.register_function('g', type)|keys[1] = 1 return keys|redis.x = 1|return math.floor(2.5)";
    let commands = "FCALL|FCALL none x|FCALL label x|FCALL label -1|FCALL label 2 k|FCALL_RO f 0|\
        FUNCTION DELETE none|FUNCTION DELETE a|FUNCTION LIST|FUNCTION LIST LIBRARYNAME J* WITHCODE|\
        FUNCTION LIST LIBRARYNAME x|FUNCTION LIST LIBRARYNAME|FUNCTION LIST WITHCODE WITHCODE|\
        FUNCTION LOAD x y|FUNCTION LOAD REPLACE|FUNCTION RESTORE x|FUNCTION RESTORE x y|\
        FUNCTION RESTORE x y z|FUNCTION KILL|FUNCTION STATS|FUNCTION FLUSH x|FUNCTION FLUSH x y|\
        FUNCTION FLUSH SYNC|FUNCTION LIST";
    let head = "#!lua name=a\nlocal function f() end";
    let mut requests = vec![load(LIBRARY)];
    requests.extend(heads.split('|').map(load));
    requests.extend(code.split('|').map(|it| load(&format!("{head} {it}"))));
    for arguments in registrations.split('|') {
        requests.push(load(&format!("{head} redis.register_function{arguments}")));
        requests.push(words("FUNCTION LIST LIBRARYNAME a"));
    }
    for body in bodies.split('|') {
        let function = format!("function(keys)\n{body} end");
        requests.push(load(&format!("{head} redis.register_function('f', {function})")));
        requests.push(words("FCALL F 1 k"));
    }
    requests.extend(commands.split('|').map(words));
    let servers = [Product::Ebbcache, Product::Redis].map(|product| Launch::new(product).start());
    for version in ["2", "3"] {
        let mut clients = servers.each_ref().map(Server::client);
        clients.iter_mut().for_each(|client| _ = client.call(["HELLO", version]));
        for request in &requests {
            let [ours, theirs] = clients.each_mut().map(|client| client.call(request.clone()));
            assert_eq!(ours, theirs, "{request:?}");
        }
    }
}
