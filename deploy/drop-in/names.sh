#!/bin/sh
# Stands behind each of the drop-in image's program names that needs more than a link.
set -eu

case ${0##*/} in
    valkey-cli)
        [ -z "${VALKEYCLI_AUTH-}" ] || export REDISCLI_AUTH="$VALKEYCLI_AUTH"
        exec redis-cli "$@"
        ;;
    valkey-sentinel) exec redis-sentinel "$@" ;;
esac

for word; do
    [ "$word" != --sentinel ] || exec redis-sentinel "$@"
done
# Through a link, so that pidof finds the server under the name that started it.
exec "/usr/local/libexec/${0##*/}" "$@"
