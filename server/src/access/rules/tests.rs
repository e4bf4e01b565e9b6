use ebbcache_protocol::glob;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::pattern::Pattern;
use super::*;

const RULES: &str = "on off nopass resetpass reset >a <a >b ~* ~a* %R~* %W~* %R~a %W~a ~ ~a) &* &a \
    resetkeys resetchannels +@all -@all +@read -@READ +get -get +get|x +config -config|set ( ) (+get \
    ~b) clearselectors +@stream -debug db=2,1 alldbs resetdbs skip-sanitize-payload";

fn rules() -> impl Strategy<Value = Vec<&'static str>> {
    prop::collection::vec(prop::sample::select(RULES.split(' ').collect::<Vec<_>>()), 0..8)
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 2000, ..Default::default() })]

    #[test]
    fn a_printed_user_reads_back_the_same(rules in rules()) {
        if let Ok(user) = User::new(NewChannels::None).with_rules(&rules, NewChannels::None) {
            let line = user.line(b"name");
            let printed: Vec<_> = words(&line).skip(2).collect();
            for channels in [NewChannels::None, NewChannels::All] {
                prop_assert_eq!(&User::new(channels).with_rules(&printed, channels)?, &user);
            }
        }
    }

    #[test]
    fn shortcuts_agree_with_the_glob(pattern in r"[ab*?\[\]\\]{0,4}", name in r"[ab*\\]{0,4}") {
        let (pattern, name) = (pattern.as_bytes(), name.as_bytes());
        prop_assert_eq!(Pattern::new(pattern).matches(name), glob::matches(pattern, name));
    }
}
