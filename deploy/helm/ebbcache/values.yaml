image:
  # Required: where you pushed the image of deploy/Dockerfile.
  repository: ""
  # Empty for the chart's appVersion.
  tag: ""
  pullSecrets: []

# The number of pods. More than one needs cluster.enabled or sentinel.enabled.
# Change it with helm upgrade, never with kubectl scale.
replicas: 1

# The DNS domain of Kubernetes, with which the names of cluster nodes and replicas end. Empty for
# names that end with .svc. With cluster.enabled or sentinel.enabled it cannot change after the install.
clusterDomain: cluster.local

cluster:
  # Clients must then be cluster clients. It cannot change after the install.
  enabled: false
  # With 2 or more, each share of the slots has a primary and replicas. That needs sentinel.enabled,
  # and replicas must be a multiple of it. It cannot change after the install.
  podsPerPosition: 1
  # Runs resize.sh before each upgrade and rollback. Any image with kubectl and BusyBox will do.
  resizeImage: alpine/kubectl:1.34.1
  resizeTimeoutSeconds: 900

sentinel:
  # Makes one pod the primary and the others its replicas, and adds three Sentinels. Clients must
  # then ask those for the primary "ebbcache". In a cluster they watch each position instead, and
  # clients need not know of them. It cannot change after the install.
  enabled: false
  # Any image with redis-sentinel, redis-cli and BusyBox will do.
  image: valkey/valkey:9.1-alpine
  # How long the primary may be silent before a replica takes its place.
  downAfterSeconds: 5

# One of the two is required.
auth:
  # A Secret of yours with the key "password".
  existingSecret: ""
  # Or a password of 16 characters or more, for which the chart makes a Secret. Use --set-file.
  password: ""

tls:
  # A Secret with tls.crt and tls.key. With one, port 6379 speaks only TLS.
  # With sentinel.enabled it needs ca.crt too, and in a cluster either that or the issuer in tls.crt.
  existingSecret: ""
  # Requires clients to show a certificate from the Secret's ca.crt.
  clientCertificates: false

# Server settings, such as maxmemory-policy: allkeys-lru. They become flags, so none may be secret.
# Where a pod's first address is IPv6, the probes need metrics-bind: "::".
settings: {}

# The limits decide the number of workers, and maxmemory, which is 70% of the memory.
resources:
  limits:
    cpu: 1
    memory: 1Gi

# Carries the cache over a pod's replacement. The volume is deleted with the release or its node.
persistence:
  enabled: false
  # Logs every write to the volume, so that a crash loses none. The volume then outlives the release.
  appendOnly: false
  # Empty for 2Gi, or 4Gi with appendOnly, which suits the default memory: a new snapshot or log is
  # written beside the last. It cannot change after the install.
  size: ""
  # Empty for the cluster's default.
  storageClass: ""

# Time to save a snapshot before the pod is killed.
terminationGracePeriodSeconds: 300

serviceMonitor:
  # Needs the Prometheus Operator.
  enabled: false
  interval: 15s
  labels: {}

podDisruptionBudget:
  enabled: true
  maxUnavailable: 1

# Empty for user and group 65534. Where the platform chooses those, as OpenShift does, give only
# runAsNonRoot: true. Unless you set them, fsGroup is runAsGroup and seccompProfile is RuntimeDefault.
podSecurityContext: {}
podAnnotations: {}
nodeSelector: {}
tolerations: []
# Empty to prefer a different machine for each pod.
affinity: {}
