#!/bin/sh
# The drop-in image's entry point. It takes a command as the official Redis and Valkey images do.
set -eu

as_redis="setpriv --reuid redis --regid redis --clear-groups"

case ${1-} in
    '' | -* | *.conf) set -- redis-server "$@" ;;
esac

case ${1##*/} in
    ebbcache | redis-server | redis-sentinel | valkey-server | valkey-sentinel)
        # shellcheck disable=SC2086 # several flags
        [ "${1##*/}" != valkey-server ] || set -- "$@" ${VALKEY_EXTRA_FLAGS-}
        # With all capabilities dropped, root cannot become anyone else.
        if [ "$(id -u)" = 0 ] && [ -z "${SKIP_DROP_PRIVS-}" ] && $as_redis true 2>/dev/null; then
            # A file that cannot be handed over may be a config that is mounted read-only.
            [ "$PWD" = / ] || find . ! -user redis -exec chown --no-dereference redis {} + || true
            # shellcheck disable=SC2086 # a command with its options
            set -- $as_redis "$@"
        fi
        ;;
esac

[ "$(umask)" != 0022 ] || umask 0077
exec "$@"
