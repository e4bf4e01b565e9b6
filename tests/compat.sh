#!/bin/sh
# Runs every test that needs Redis, a client library or an operator's tool, installing those first
# into EBBCACHE_TOOLS (by default target/tools). Arguments go to `cargo test`.
set -eu
cd "$(dirname "$0")/.."

EBBCACHE_TOOLS=$(realpath -m "${EBBCACHE_TOOLS:-target/tools}")
tests/install-tools.sh "$EBBCACHE_TOOLS"
export EBBCACHE_TOOLS PATH="$EBBCACHE_TOOLS/bin:$PATH" NODE_PATH="$EBBCACHE_TOOLS/node/node_modules"

targets=$(cargo metadata --no-deps --format-version 1 | python3 -c '
import json, sys
for package in json.load(sys.stdin)["packages"]:
    for target in package["targets"]:
        if target["kind"] == ["test"] and "peers" in target.get("required-features", []):
            print("--test=" + target["name"])
')
# shellcheck disable=SC2086 # one argument for each target
exec cargo test --locked --workspace --features peers --no-fail-fast $targets "$@"
