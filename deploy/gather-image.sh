#!/bin/sh
# Lays out the files of the container images around BINARY. For the small one, root's are in
# OUT/system and the server's own in OUT/writable. OUT/drop-in has what the other adds to Debian.
# The small image keeps glibc, whose memcpy and memcmp are much faster than musl's, and which
# resolves names without further libraries from version 2.34 on.
set -eu

binary=${1:?usage: $0 BINARY OUT}
out=${2:?usage: $0 BINARY OUT}
here=$(dirname "$0")

for image in system drop-in; do
    install -D --strip "$binary" "$out/$image/usr/local/bin/ebbcache"
    install -D -m 644 "$here/../LICENSE" "$out/$image/usr/share/doc/ebbcache/copyright"
done

libraries=$(ldd "$binary" | grep -o '/[^ ]*')
for library in $libraries; do
    install -D "$library" "$out/system$library"
done
install -D -m 644 "$here/container.conf" "$out/system/usr/local/share/ebbcache/defaults.conf"
install -D -m 644 /dev/null "$out/system/etc/ebbcache.conf"
for package in libc6 libgcc-s1; do
    install -D -m 644 "/usr/share/doc/$package/copyright" "$out/system/usr/share/doc/$package/copyright"
done
install -d -m 700 "$out/writable/data"

added=$out/drop-in/usr/local
install -D -m 644 "$here/drop-in/defaults.conf" "$added/share/ebbcache/defaults.conf"
install -D "$here/drop-in/entrypoint.sh" "$added/bin/docker-entrypoint.sh"
install -D "$here/drop-in/names.sh" "$added/libexec/names.sh"
for name in redis-server valkey-server valkey-cli valkey-sentinel; do
    ln -sf ../libexec/names.sh "$added/bin/$name"
done
for name in redis-server valkey-server; do
    ln -sf ../bin/ebbcache "$added/libexec/$name"
done
for name in redis-benchmark redis-cli redis-sentinel valkey-benchmark; do
    ln -sf "/usr/bin/redis-${name#*-}" "$added/bin/$name"
done
