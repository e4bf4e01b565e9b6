# A primary, two replicas and three Sentinels, for clients on the network "ebbcache-sentinel":
#   export REDISCLI_AUTH=$(openssl rand -hex 24)
#   docker compose -f deploy/compose.sentinel.yaml up --detach
# The addresses are fixed, because a stopped container's name no longer resolves, and Sentinel
# stalls while it looks for one.
name: ebbcache-sentinel

x-confined: &confined
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-script: &script
  <<: *confined
  image: valkey/valkey:9.1-alpine
  entrypoint: [sh, /sentinel.sh]

x-script-file: &script-file ./helm/ebbcache/sentinel.sh:/sentinel.sh:ro

x-hosts: &hosts
  REDISCLI_AUTH: ${REDISCLI_AUTH:?set it to the password that the cache should have}
  NODES: 172.29.63.11 172.29.63.12 172.29.63.13
  SENTINELS: 172.29.63.21 172.29.63.22 172.29.63.23

x-node: &node
  <<: *confined
  build:
    context: ..
    dockerfile: deploy/Dockerfile
  restart: unless-stopped
  command: [--include=/data/role.conf]
  environment:
    EBBCACHE_REQUIREPASS: ${REDISCLI_AUTH}
    EBBCACHE_MAXMEMORY_POLICY: allkeys-adaptive
  mem_limit: 1g
  stop_grace_period: 2m

# Runs before a node, and asks the Sentinels for its role.
x-role: &role
  <<: *script
  command: [node]
  user: "65534:65534"
  depends_on: [sentinel1, sentinel2, sentinel3]

x-role-variables: &role-variables
  <<: *hosts
  DATA_DIR: /node
  CONFIG: /node/role.conf

x-sentinel: &sentinel
  <<: *script
  command: [watch]
  user: valkey
  restart: unless-stopped

x-sentinel-variables: &sentinel-variables
  <<: *hosts
  CONFIG: /data/sentinel.conf
  DOWN_AFTER_MS: "5000"

services:
  node1:
    <<: *node
    depends_on: { role1: { condition: service_completed_successfully } }
    networks: { default: { ipv4_address: 172.29.63.11 } }
    volumes: ["node1:/data"]
  role1:
    <<: *role
    environment: { <<: *role-variables, SELF: 172.29.63.11 }
    volumes: [*script-file, "node1:/node"]
  sentinel1:
    <<: *sentinel
    environment: { <<: *sentinel-variables, SELF: 172.29.63.21 }
    networks: { default: { ipv4_address: 172.29.63.21 } }
    volumes: [*script-file, "sentinel1:/data"]

  node2:
    <<: *node
    depends_on: { role2: { condition: service_completed_successfully } }
    networks: { default: { ipv4_address: 172.29.63.12 } }
    volumes: ["node2:/data"]
  role2:
    <<: *role
    environment: { <<: *role-variables, SELF: 172.29.63.12 }
    volumes: [*script-file, "node2:/node"]
  sentinel2:
    <<: *sentinel
    environment: { <<: *sentinel-variables, SELF: 172.29.63.22 }
    networks: { default: { ipv4_address: 172.29.63.22 } }
    volumes: [*script-file, "sentinel2:/data"]

  node3:
    <<: *node
    depends_on: { role3: { condition: service_completed_successfully } }
    networks: { default: { ipv4_address: 172.29.63.13 } }
    volumes: ["node3:/data"]
  role3:
    <<: *role
    environment: { <<: *role-variables, SELF: 172.29.63.13 }
    volumes: [*script-file, "node3:/node"]
  sentinel3:
    <<: *sentinel
    environment: { <<: *sentinel-variables, SELF: 172.29.63.23 }
    networks: { default: { ipv4_address: 172.29.63.23 } }
    volumes: [*script-file, "sentinel3:/data"]

networks:
  default:
    name: ebbcache-sentinel
    ipam:
      # Other containers get addresses from the upper half.
      config: [{ subnet: 172.29.63.0/24, ip_range: 172.29.63.128/25 }]

volumes: { node1: {}, node2: {}, node3: {}, sentinel1: {}, sentinel2: {}, sentinel3: {} }
