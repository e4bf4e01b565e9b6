#!/bin/sh
# Runs the tests of the modules that hold `unsafe` code under valgrind; see docs/testing.md.
set -eu
cd "$(dirname "$0")/.."

logs=$(mktemp -d)
trap 'cat "$logs"/*.log; rm -r "$logs"' EXIT
# Threads that spin on a lock need fair scheduling.
export VALGRIND_OPTS="--quiet --fair-sched=yes --error-exitcode=1 --log-file=$logs/%p.log"

under_valgrind() {
    cargo test --locked --config 'target."cfg(unix)".runner = "valgrind"' "$@"
}
under_valgrind --package ebbcache-protocol --test protocol -- reply::
under_valgrind --package ebbcache-engine --features memcheck --lib -- memory:: table:: threads:: \
    value::hyperloglog:: compression::tests:: \
    --skip segments_of_unequal_depth # takes minutes

cargo build --locked --package ebbcache --features memcheck
cp "${CARGO_TARGET_DIR:-target}/debug/ebbcache" "$logs/ebbcache"
printf '#!/bin/sh\nexec valgrind %s "$@"\n' "$logs/ebbcache" > "$logs/server"
chmod +x "$logs/server"
# The test left out bounds the server's time and resident size, which valgrind multiplies.
EBBCACHE_BIN="$logs/server" cargo test --locked --package ebbcache-tests --test server -- scripting:: \
    crowds::requests_of_any_size --skip allocates_without_end

# The tests kill their servers, so only the logs tell of errors there.
[ -z "$(cat "$logs"/*.log)" ]
