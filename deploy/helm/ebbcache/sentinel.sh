#!/bin/sh
# Finds out who the primary is, for the chart and for compose.sentinel.yaml.
#
#   sentinel.sh node   writes CONFIG, a file that makes the server SELF the primary or its replica
#   sentinel.sh watch  writes CONFIG for the Sentinel SELF, and runs that
#
# NODES and SENTINELS list the hosts. The password is REDISCLI_AUTH or is in PASSWORD_FILE. With
# TLS_DIR, everything speaks TLS. DATA_DIR is the server's folder, and LOG_MANIFEST is the manifest
# of its append-only file, if it keeps one.
#
# In a cluster, each position is a group of its own. In place of NODES there is then NODE_PATTERN, a
# host with # for its ordinal, and POSITION_SIZE. A Sentinel watches the first POSITIONS positions.
set -eu
trap 'exit 1' TERM
umask 077

GROUP=ebbcache
FAILOVER_PATIENCE_SECONDS=120
[ -z "${PASSWORD_FILE-}" ] || REDISCLI_AUTH=$(tr -d '\r' <"$PASSWORD_FILE")
export REDISCLI_AUTH
# Every byte is escaped, so any password survives a config file.
password=\"$(printf %s "$REDISCLI_AUTH" | od -An -v -tx1 | tr -d ' \n' | sed 's/../\\x&/g')\"

# Prints nothing if HOST PORT does not answer the command.
ask() {
    host=$1 port=$2
    shift 2
    if [ -n "${TLS_DIR-}" ]; then
        set -- --tls --cacert "$TLS_DIR/ca.crt" --cert "$TLS_DIR/tls.crt" --key "$TLS_DIR/tls.key" "$@"
    fi
    timeout 3 redis-cli -h "$host" -p "$port" "$@" 2>/dev/null | tr -d '\r'
}

choose_position() {
    GROUP=position-$1
    NODES=$(for ordinal in $(seq $(($1 * POSITION_SIZE)) $((($1 + 1) * POSITION_SIZE - 1))); do
        echo "${NODE_PATTERN%#*}$ordinal${NODE_PATTERN#*#}"
    done | xargs)
}

others() {
    for host in $1; do [ "$host" = "$SELF" ] || echo "$host"; done
}

# A line "EPOCH PRIMARY SENTINEL" for each Sentinel that answers. Each failover raises the epoch.
opinions() {
    for sentinel in $(others "$SENTINELS"); do
        epoch=$(ask "$sentinel" 26379 SENTINEL MASTER "$GROUP" | sed -n '/^config-epoch$/{n;p;}')
        [ -n "$epoch" ] || continue
        primary=$(ask "$sentinel" 26379 SENTINEL GET-MASTER-ADDR-BY-NAME "$GROUP" | sed -n 1p)
        [ -z "$primary" ] || echo "$epoch $primary $sentinel"
    done
}

# Of the lines with the highest number, the first.
latest() {
    awk 'NR == 1 || $1 > most { most = $1; line = $0 } END { print line }'
}

has_data() {
    [ ! -f "${LOG_MANIFEST-}" ] || return 0
    set -- "$DATA_DIR"/dump.rdb.stale-*
    [ -f "$DATA_DIR/dump.rdb" ] && [ ! -e "$1" ]
}

another_has_data() {
    for node in $(others "$NODES"); do ask "$node" 6379 INFO; done |
        grep -Eq '^(db[0-9]+:|loading:1|number_of_libraries:[1-9])'
}

# An empty primary would empty its replicas, so it has one of them promoted instead.
node() {
    # Compose runs this at every "up", also beside a server that is running.
    [ -z "$(ask "$SELF" 6379 PING)" ] || return 0
    if [ -n "${NODE_PATTERN-}" ]; then
        pod=${SELF%%.*}
        choose_position $((${pod##*-} / POSITION_SIZE))
    fi
    give_up=
    while :; do
        # shellcheck disable=SC2046 # three words, or none
        set -- $(opinions | latest)
        if [ $# = 0 ]; then
            echo "Waiting for a Sentinel"
        elif [ "$2" != "$SELF" ] || has_data || ! another_has_data; then
            break
        elif [ "$(date +%s)" -ge "${give_up:=$(($(date +%s) + FAILOVER_PATIENCE_SECONDS))}" ]; then
            echo "No replica could be promoted, so this node starts empty"
            break
        else
            echo "Named as the primary, but empty. Failover: $(ask "$3" 26379 SENTINEL FAILOVER "$GROUP")"
        fi
        sleep 1
    done
    echo "The primary is $2"
    # The role that the last server remembered would outrank this answer.
    rm -f "$DATA_DIR/replication-6379.state"
    {
        printf '%s\n' "masterauth $password"
        echo "replica-announce-ip $SELF"
        [ -z "${TLS_DIR-}" ] || echo "tls-replication yes"
        [ "$2" = "$SELF" ] || echo "replicaof $2 6379"
    } >"$CONFIG"
}

remembered() {
    [ ! -f "$CONFIG" ] || awk -v group="$GROUP" '$3 != group { next }
        $2 == "monitor" { host = $4 } $2 == "config-epoch" { epoch = $4 }
        END { if (host) print epoch + 0, host }' "$CONFIG"
}

# For when every Sentinel is new: whom a replica follows, or else the first node.
presumed() {
    for node in $NODES; do ask "$node" 6379 INFO replication; done | sed -n 's/^master_host:/0 /p'
    echo "0 ${NODES%% *}"
}

describe_group() {
    # shellcheck disable=SC2046 # an epoch and a host
    set -- $({ opinions && remembered; } | latest)
    # shellcheck disable=SC2046
    [ $# != 0 ] || set -- $(presumed | latest)
    echo "The primary of $GROUP is $2" >&2
    printf 'sentinel %s\n' "current-epoch $1" "monitor $GROUP $2 6379 $quorum" \
        "config-epoch $GROUP $1" "auth-pass $GROUP $password" \
        "down-after-milliseconds $GROUP $DOWN_AFTER_MS" \
        "failover-timeout $GROUP $((3 * DOWN_AFTER_MS))"
    # Otherwise only the primary could name them, and it may be gone.
    for node in $NODES; do
        [ "$node" = "$2" ] || echo "sentinel known-replica $GROUP $node 6379"
    done
}

watch() {
    # For the chart's liveness probe.
    [ -z "${TLS_DIR-}" ] || cat "$TLS_DIR"/*.crt >"$CONFIG.certificates"
    quorum=$(($(echo "$SENTINELS" | wc -w) / 2 + 1))
    # So that one that is silent is waited for once, and not for each group.
    SENTINELS=$(for sentinel in $(others "$SENTINELS"); do
        [ -z "$(ask "$sentinel" 26379 PING)" ] || echo "$sentinel"
    done)
    {
        if [ -n "${TLS_DIR-}" ]; then
            printf '%s\n' "port 0" "tls-port 26379" "tls-replication yes" \
                "tls-auth-clients ${TLS_AUTH_CLIENTS:-no}" "tls-ca-cert-file $TLS_DIR/ca.crt" \
                "tls-cert-file $TLS_DIR/tls.crt" "tls-key-file $TLS_DIR/tls.key"
        fi
        printf '%s\n' "requirepass $password"
        printf 'sentinel %s\n' "resolve-hostnames yes" "announce-hostnames yes" "announce-ip $SELF" \
            "myid $(printf %s "$SELF" | sha1sum | cut -c 1-40)"
        for position in $(seq 0 $((${POSITIONS:-1} - 1))); do
            [ -z "${NODE_PATTERN-}" ] || choose_position "$position"
            describe_group
        done
    } >"$CONFIG.new"
    mv "$CONFIG.new" "$CONFIG"
    exec redis-sentinel "$CONFIG"
}

case $1 in
    node) node ;;
    watch) watch ;;
    *) exit 2 ;;
esac
