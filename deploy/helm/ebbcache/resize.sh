#!/bin/sh
# Takes the StatefulSet NAME to the node list NODES. Helm runs it before it changes anything itself.
# It may be interrupted, and run again for any other list.
#
# The nodes move the slots themselves. This gives each of them the list, and keeps those that leave
# running, and watched by the StatefulSet SENTINELS if there is one, until they have handed over.
set -eu
trap 'exit 1' TERM

refuse() {
    echo "$1" >&2
    exit 1
}

count_nodes() {
    echo "$1" | tr + ' ' | awk '{ print NF }'
}

present=$(kubectl get statefulset "$NAME" --ignore-not-found -o 'jsonpath={.spec.replicas}')
# Argo CD runs this before the first install too.
[ -n "$present" ] || exit 0
saved=$(kubectl get configmap "$NAME" --ignore-not-found -o 'jsonpath={.data.nodes\.conf}')
[ -n "$saved" ] || refuse "cluster.enabled cannot change: install a new release instead"
first=$(echo "$saved" | awk '{ print $2 }')
size=$(count_nodes "$first")
# shellcheck disable=SC2153 # NODES comes from the Job
if [ "$size" != "$(count_nodes "${NODES%% *}")" ]; then
    refuse "cluster.podsPerPosition cannot change: set it to $size, or install a new release"
elif [ "$first" != "${NODES%% *}" ]; then
    domain=$(echo "$first" | cut -d : -f 1 | cut -d . -f 5-)
    refuse "clusterDomain cannot change: set it to \"$domain\", or install a new release"
fi
wanted=$(count_nodes "$NODES")
unfinished=$(kubectl get configmap "$NAME" -o 'jsonpath={.metadata.annotations.resizing}')
if [ "$present" = "$wanted" ] && [ "$saved" = "cluster-nodes $NODES" ] && [ -z "$unfinished" ]; then
    exit 0
fi
most=$((present > wanted ? present : wanted))

# Prints nothing if the pod does not answer.
metrics() {
    wget -q -T 5 -O - "http://$NAME-$1.$(echo "${first%%:*}" | cut -d . -f 2-):9379/metrics" || true
}

has_metric() {
    metrics "$1" | grep -qx "ebbcache_cluster_$2"
}

is_settled() {
    has_metric "$1" "settled 1"
}

# The pod applies its own copy of the ConfigMap, which may lag. Once that is the new list, so is
# what the pod would read at a restart.
applies_list() {
    applied=$(kubectl exec "$NAME-$1" --container ebbcache -- ebbcache /etc/ebbcache.conf \
        --include /etc/ebbcache/cluster/nodes.conf --reload cluster-nodes) || return
    [ "$applied" = "$NODES" ]
}

# Of the ORDINALS, those for which the TEST fails.
failing() {
    for ordinal in $2; do "$1" "$ordinal" || echo "$ordinal"; done
}

# A change replaces the Sentinels, one at a time.
watch_nodes() {
    [ -z "${SENTINELS-}" ] || kubectl set env statefulset "$SENTINELS" "POSITIONS=$(($1 / size))"
}

# A rolling upgrade reaches this pod last.
while [ "$present" != 0 ]; do
    case $(metrics 0) in
        *ebbcache_cluster_settled*) break ;;
        *ebbcache_*) refuse "these nodes cannot move keys: upgrade them first, and then change replicas" ;;
    esac
    echo "Waiting for node 0"
    sleep 1
done

# The slots of a node that is down would begin empty once the list leaves it out.
until [ "$present" -le "$wanted" ] || has_metric 0 "slots_fail 0"; do
    echo "Waiting until every slot is served. To give up the nodes that leave, remove them with kubectl scale"
    sleep 1
done

echo "Saving the list of $wanted nodes"
kubectl annotate configmap "$NAME" --overwrite resizing=yes
kubectl patch configmap "$NAME" --patch "{\"data\": {\"nodes.conf\": \"cluster-nodes $NODES\"}}"
watch_nodes "$most"
kubectl scale statefulset "$NAME" --current-replicas "$present" --replicas "$most"

# In rounds, so that a node that is down does not keep the list from the others. One that leaves
# need never get it, if it has no slots.
staying=$(seq 0 $((wanted - 1)))
outdated=$staying leaving=$(seq "$wanted" $((most - 1)))
while :; do
    outdated=$(failing applies_list "$outdated")
    leaving=$(failing applies_list "$leaving")
    waiting=${outdated:-$(failing is_settled "$staying")}
    [ -n "$waiting" ] || break
    echo "Waiting for the ${outdated:+list to reach the }nodes" "$waiting" | xargs
    sleep 1
done

echo "Every slot is in its place. Running $wanted nodes"
kubectl scale statefulset "$NAME" --current-replicas "$most" --replicas "$wanted"
watch_nodes "$wanted"
kubectl annotate configmap "$NAME" resizing-
