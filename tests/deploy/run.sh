#!/bin/sh
# Tests all of deploy/ and the release workflow. Arguments go to pytest.
# It needs root, for containers and network namespaces, and installs the Debian packages it lacks.
set -eu
cd "$(dirname "$0")/../.."

EBBCACHE_TOOLS=$(realpath -m "${EBBCACHE_TOOLS:-target/tools}")
tests/install-tools.sh "$EBBCACHE_TOOLS"
export PATH="$EBBCACHE_TOOLS/bin:$PATH" PYTHONDONTWRITEBYTECODE=1

if [ ! -x "$EBBCACHE_TOOLS/bin/helm" ]; then
    micromamba create --quiet --yes --prefix "$EBBCACHE_TOOLS/deploy" --override-channels \
        --channel conda-forge actionlint=1.7.12 docker-compose=5.5.1 kubernetes-helm=4.2.0
    for program in actionlint docker-compose helm; do
        ln -sf "../deploy/bin/$program" "$EBBCACHE_TOOLS/bin"
    done
fi

packages="iproute2 mmdebstrap netavark openssl podman runc strace systemd"
# shellcheck disable=SC2086 # one argument for each package
if dpkg-query --show --showformat '${db:Status-Status}\n' $packages 2>&1 | grep -qvx installed; then
    apt-get -qq update
    DEBIAN_FRONTEND=noninteractive apt-get -qq install --no-install-recommends $packages
fi
tests/install-tools.sh "$EBBCACHE_TOOLS" base

if [ -z "${EBBCACHE_BIN-}" ]; then
    cargo build --locked --release --package ebbcache
    export EBBCACHE_BIN="${CARGO_TARGET_DIR:-target}/release/ebbcache"
fi

# In a network of its own, the real ports are free and "every interface" leads nowhere.
unset EBBCACHE_TOOLS
exec unshare --net sh -c 'ip link set lo up && exec "$@"' - \
    pytest -q --tb=short -p no:cacheprovider tests/deploy "$@"
