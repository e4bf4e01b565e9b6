#!/bin/sh
# Installs the server from a git URL and from the packaged crates, and tries each outside the
# checkout. The first takes the last commit. Both are debug builds that reuse the dependencies.
set -eu
root=$(dirname "$(dirname "$(realpath "$0")")")
target=$(realpath -m "${CARGO_TARGET_DIR:-$root/target}")
tools=$(realpath -m "${EBBCACHE_TOOLS:-$root/target/tools}")
"$root/tests/install-peer.sh" redis "$tools"
export PATH="$tools/redis/bin:$PATH"
unset EBBCACHE_TOOLS EBBCACHE_BIN
scratch=$(mktemp -d)
server=
trap '[ -z "$server" ] || kill "$server"; rm -rf "$scratch"' EXIT
cd "$scratch"

# try NAME: the program in NAME/bin serves a script that fails and one that writes.
try() {
    "$1/bin/ebbcache" --dir "$1" --port 0 --metrics-port 0 --unixsocket socket --loglevel warning &
    server=$!
    timeout 30 sh -c "until '$1/bin/ebbcache' --unixsocket '$1/socket' --check-health 2>/dev/null
        do sleep 0.1; done"
    redis-cli -s "$1/socket" EVAL "redis.call('GET')" 0 | grep -q '^ERR Wrong number of args'
    redis-cli -s "$1/socket" EVAL "return redis.call('INCRBY', KEYS[1], 7)" 1 k | grep -qx 7
    kill "$server"
    wait "$server"
    server=
    echo "The server installed from $1 works"
}

cargo install --quiet --locked --debug --target-dir "$target" --root git --git "file://$root" ebbcache
try git

cargo package --quiet --locked --allow-dirty --no-verify --manifest-path "$root/Cargo.toml" \
    --workspace --exclude ebbcache-tests --target-dir packaged
for crate in packaged/package/*.crate; do
    name=$(basename "$crate" .crate)
    mkdir "${name%-*}"
    tar -xzf "$crate" --strip-components 1 -C "${name%-*}"
    cmp "$root/LICENSE" "${name%-*}/LICENSE"
    cmp "$root/README.md" "${name%-*}/README.md"
done
# The two libraries stand in for a registry's. The profile is the workspace's, for the reuse.
mkdir .cargo
cat >.cargo/config.toml <<'END'
[patch.crates-io]
ebbcache-engine.path = "ebbcache-engine"
ebbcache-protocol.path = "ebbcache-protocol"
END
sed -n '/^\[profile.dev\]/,$p' "$root/Cargo.toml" >>.cargo/config.toml
cargo update --quiet --manifest-path ebbcache/Cargo.toml ebbcache-engine ebbcache-protocol
cargo install --quiet --locked --debug --target-dir "$target" --root crates --path ebbcache
try crates
