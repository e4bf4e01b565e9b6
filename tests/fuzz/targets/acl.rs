//! Any rules make a user or an error, and a user's line in a file makes the same user again.
#![no_main]

use ebbcache::access::rules::{NewChannels, User, words};
use ebbcache_fuzz::spell;

/// Parts the rules, which may hold spaces as they may over the wire.
const SEPARATOR: u8 = b',';
const VOCABULARY: &str = "on off nopass resetpass reset resetkeys resetchannels allkeys \
    allchannels allcommands nocommands clearselectors sanitize-payload skip-sanitize-payload %R~ \
    %W~ %RW~ ~* &* +@ -@ all read write dangerous pubsub +get -get +config -config |get |set \
    +select|0 ,( ), 2bb80d537b1da3e38bd30361aa855686bde0eacd7162fef6a25fe97bf527a25b";

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let text = spell(input, &VOCABULARY.split(' ').collect::<Vec<_>>());
    let rules: Vec<_> = text.split(|&byte| byte == SEPARATOR).collect();
    let Ok(user) = User::new(NewChannels::None).with_rules(&rules, NewChannels::None) else {
        return;
    };
    let line = user.line(b"name");
    assert!(!line.iter().any(|byte| b"\0\r\n".contains(byte)), "{}", line.escape_ascii());
    let printed: Vec<_> = words(&line).skip(2).collect();
    for channels in [NewChannels::None, NewChannels::All] {
        let again = User::new(channels).with_rules(&printed, channels).ok();
        assert_eq!(again.as_ref(), Some(&user), "{}", line.escape_ascii());
    }
});
