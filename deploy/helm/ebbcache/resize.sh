#!/bin/sh
# Takes the StatefulSet NAME to the node list NODES, so that no slot ever has two owners. Helm runs
# it before it changes anything itself. It may be interrupted, and run again for any other list.
#
# A pod reads the list from the ConfigMap whenever it starts. Nodes come and go only at the list's
# end, and a longer list only takes slots from those before. So no two pods share a slot as long as
# each one's list names every pod that is serving, which holds after every step below.
set -eu
trap 'exit 1' TERM

# shellcheck disable=SC2153 # NODES comes from the Job
wanted=$(echo "$NODES" | awk '{ print NF }')
present=$(kubectl get statefulset "$NAME" --ignore-not-found -o 'jsonpath={.spec.replicas}')
# Argo CD runs this before the first install too.
[ -n "$present" ] || exit 0
saved=$(kubectl get configmap "$NAME" --ignore-not-found -o 'jsonpath={.data.nodes\.conf}')
if [ -z "$saved" ]; then
    echo "cluster.enabled cannot change: install a new release instead" >&2
    exit 1
fi
first=$(echo "$saved" | awk '{ print $2 }')
if [ "$first" != "${NODES%% *}" ]; then
    domain=$(echo "$first" | cut -d : -f 1 | cut -d . -f 5-)
    echo "clusterDomain cannot change: set it to \"$domain\", or install a new release" >&2
    exit 1
fi
unfinished=$(kubectl get configmap "$NAME" -o 'jsonpath={.metadata.annotations.resizing}')
if [ "$present" = "$wanted" ] && [ "$saved" = "cluster-nodes $NODES" ] && [ -z "$unfinished" ]; then
    exit 0
fi
listed=$(echo "$saved" | awk '{ print NF - 1 }')
staying=$((present < wanted ? present : wanted))
staying=$((listed < staying ? listed : staying))

# A volume counts too: a node that came back to its snapshot would serve old values.
others_are_gone() {
    generations='jsonpath={.metadata.generation} {.status.observedGeneration}'
    generations=$(kubectl get statefulset "$NAME" -o "$generations") || return
    [ "${generations% *}" = "${generations#* }" ] || return
    names=$(kubectl get pods,persistentvolumeclaims --selector "$SELECTOR" -o name) || return
    echo "$names" | awk -F- -v staying="$staying" 'NF && $NF >= staying { exit 1 }'
}

# The pod applies its own copy of the ConfigMap, which may lag. Once that is the new list, so is
# what the pod would read at a restart.
applies_list() {
    applied=$(kubectl exec "$NAME-$1" --container ebbcache -- ebbcache /etc/ebbcache.conf \
        --include /etc/ebbcache/cluster/nodes.conf --reload cluster-nodes) || return
    [ "$applied" = "$NODES" ]
}

echo "Stopping all but $staying nodes"
kubectl annotate configmap "$NAME" --overwrite resizing=yes
kubectl scale statefulset "$NAME" --current-replicas "$present" --replicas "$staying"
until others_are_gone; do sleep 1; done

echo "Saving the list of $wanted nodes"
kubectl patch configmap "$NAME" --patch "{\"data\": {\"nodes.conf\": \"cluster-nodes $NODES\"}}"

# In rounds, so that a node that is down does not keep the list from the others.
waiting=$(seq 0 $((staying - 1)))
while [ -n "$waiting" ]; do
    echo "Applying it on nodes" "$waiting" | xargs
    waiting=$(for ordinal in $waiting; do applies_list "$ordinal" || echo "$ordinal"; done)
    [ -z "$waiting" ] || sleep 1
done

echo "Running $wanted nodes"
kubectl scale statefulset "$NAME" --current-replicas "$staying" --replicas "$wanted"
kubectl annotate configmap "$NAME" resizing-
