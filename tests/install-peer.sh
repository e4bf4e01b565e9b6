#!/bin/sh
# Installs Redis or Valkey from conda-forge into TOOLS/NAME, unless it is there already.
set -eu

name=${1-}
tools=${2-}
case $name in
    redis) package=redis-server=8.8.0 ;;
    old-redis) package=redis-server=6.2.6 ;;
    valkey) package=valkey-server=9.1.0 ;;
    *) tools= ;;
esac
if [ -z "$tools" ]; then
    echo "usage: $0 redis|old-redis|valkey TOOLS" >&2
    exit 2
fi

# Parallel tests ask at the same time: one installs while the others wait.
mkdir -p "$tools"
exec 9<"$tools"
flock 9
[ -x "$tools/$name/bin/${package%=*}" ] && exit 0

if ! command -v micromamba >/dev/null; then
    echo "Installing $package needs micromamba on the PATH. Install micromamba, or set" >&2
    echo "EBBCACHE_TOOLS to a folder that holds $name/bin/${package%=*}." >&2
    exit 1
fi
echo "Installing $package into $tools/$name" >&2
micromamba create --quiet --yes --prefix "$(realpath "$tools")/$name" \
    --override-channels --channel conda-forge "$package" >&2
