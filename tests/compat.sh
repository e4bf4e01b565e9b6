#!/bin/sh
# Runs the tests that need Redis, a client library or an operator's tool,
# installing those first into EBBCACHE_TOOLS (by default target/tools). Arguments go to cargo.
set -eu
cd "$(dirname "$0")/.."

EBBCACHE_TOOLS=$(realpath -m "${EBBCACHE_TOOLS:-target/tools}")
tests/install-tools.sh "$EBBCACHE_TOOLS"
export EBBCACHE_TOOLS PATH="$EBBCACHE_TOOLS/bin:$PATH" NODE_PATH="$EBBCACHE_TOOLS/node/node_modules"

exec cargo test --locked --workspace --features peers --no-fail-fast \
    --test clients --test differential --test migration --test replication "$@"
