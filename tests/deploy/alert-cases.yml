# promtool test rules tests/deploy/alert-cases.yml
# In each case the instance "bad" must fire, and every other must stay quiet.
rule_files: [../../deploy/alerts.yml]
tests:
  - name: a server that stays down, but not one that restarts
    interval: 1m
    input_series:
      - series: up{job="ebbcache",instance="bad"}
        values: 1 1 0x10
      - series: up{job="ebbcache",instance="restarts"}
        values: 1 1 1 1 0 1x10
      - series: up{job="other",instance="other"}
        values: 0x12
    alert_rule_test:
      - { eval_time: 3m, alertname: EbbcacheDown, exp_alerts: [] }
      - eval_time: 4m
        alertname: EbbcacheDown
        exp_alerts:
          - exp_labels: { instance: bad, job: ebbcache, severity: critical }
            exp_annotations:
              summary: A server does not answer scrapes, or there is none to scrape.

  - name: no server at all
    interval: 1m
    input_series:
      - series: up{job="other",instance="other"}
        values: 1x5
    alert_rule_test:
      - { eval_time: 1m, alertname: EbbcacheDown, exp_alerts: [] }
      - eval_time: 3m
        alertname: EbbcacheDown
        exp_alerts:
          - exp_labels: { job: ebbcache, severity: critical }
            exp_annotations:
              summary: A server does not answer scrapes, or there is none to scrape.

  - name: the first burst of refusals and a later one, but not old ones
    interval: 1m
    input_series:
      - series: ebbcache_uptime_in_seconds{instance="bad"}
        values: 0+60x30
      - series: ebbcache_errors_total{instance="bad",err="OOM"}
        values: _x10 7x10 9x10
      - series: ebbcache_errors_total{instance="bad",err="WRONGTYPE"}
        values: 0+5x30
      - series: ebbcache_uptime_in_seconds{instance="newly-scraped"}
        values: _x10 9000+60x20
      - series: ebbcache_errors_total{instance="newly-scraped",err="OOM"}
        values: _x10 7x20
    alert_rule_test:
      - { eval_time: 9m, alertname: EbbcacheWritesRefused, exp_alerts: [] }
      - eval_time: 11m
        alertname: EbbcacheWritesRefused
        exp_alerts:
          - exp_labels: { instance: bad, err: OOM, severity: critical }
            exp_annotations:
              summary: Writes get OOM errors. Add memory, or choose a maxmemory-policy that evicts.
      - { eval_time: 19m, alertname: EbbcacheWritesRefused, exp_alerts: [] }
      - eval_time: 22m
        alertname: EbbcacheWritesRefused
        exp_alerts:
          - exp_labels: { instance: bad, err: OOM, severity: critical }
            exp_annotations:
              summary: Writes get OOM errors. Add memory, or choose a maxmemory-policy that evicts.

  - name: a fall in the hit ratio, but not a low one or an idle server's
    interval: 1m
    input_series:
      - series: ebbcache_keyspace_hits_total{instance="bad"}
        values: 0+900x60 54500+500x30
      - series: ebbcache_keyspace_misses_total{instance="bad"}
        values: 0+100x60 6500+500x30
      - series: ebbcache_keyspace_hits_total{instance="low"}
        values: 0+300x90
      - series: ebbcache_keyspace_misses_total{instance="low"}
        values: 0+700x90
      - series: ebbcache_keyspace_hits_total{instance="idle"}
        values: 0+900x60 54000x30
      - series: ebbcache_keyspace_misses_total{instance="idle"}
        values: 0+100x60 6002+2x30
    alert_rule_test:
      - { eval_time: 65m, alertname: EbbcacheHitRatioFalling, exp_alerts: [] }
      - eval_time: 80m
        alertname: EbbcacheHitRatioFalling
        exp_alerts:
          - exp_labels: { instance: bad, severity: warning }
            exp_annotations:
              summary: The hit ratio is over 10 points below that of the last six hours. See why reads miss.

  - name: eviction of young keys, but not of old ones or of a few
    interval: 1m
    input_series:
      - series: ebbcache_evicted_key_age_seconds_bucket{instance="bad",le="64"}
        values: 0+900x20
      - series: ebbcache_evicted_key_age_seconds_bucket{instance="bad",le="+Inf"}
        values: 0+1000x20
      - series: ebbcache_evicted_keys_total{instance="bad"}
        values: 0+1000x20
      - series: ebbcache_evicted_key_age_seconds_bucket{instance="old",le="64"}
        values: 0+100x20
      - series: ebbcache_evicted_key_age_seconds_bucket{instance="old",le="+Inf"}
        values: 0+1000x20
      - series: ebbcache_evicted_keys_total{instance="old"}
        values: 0+1000x20
      - series: ebbcache_evicted_key_age_seconds_bucket{instance="few",le="64"}
        values: 0+9x20
      - series: ebbcache_evicted_key_age_seconds_bucket{instance="few",le="+Inf"}
        values: 0+10x20
      - series: ebbcache_evicted_keys_total{instance="few"}
        values: 0+10x20
    alert_rule_test:
      - { eval_time: 9m, alertname: EbbcacheEvictingYoungKeys, exp_alerts: [] }
      - eval_time: 15m
        alertname: EbbcacheEvictingYoungKeys
        exp_alerts:
          - exp_labels: { instance: bad, severity: warning }
            exp_annotations:
              summary: Most evicted keys are under a minute old. See what more memory would gain.

  - name: late expiry, but not prompt expiry or none
    interval: 1m
    input_series:
      - series: ebbcache_expiry_lag_seconds_bucket{instance="bad",le="1.024"}
        values: 0+900x20
      - series: ebbcache_expiry_lag_seconds_bucket{instance="bad",le="+Inf"}
        values: 0+1000x20
      - series: ebbcache_expiry_lag_seconds_bucket{instance="prompt",le="0.128"}
        values: 0+1000x20
      - series: ebbcache_expiry_lag_seconds_bucket{instance="prompt",le="+Inf"}
        values: 0+1000x20
      - series: ebbcache_expiry_lag_seconds_bucket{instance="none",le="1.024"}
        values: 0+0x20
      - series: ebbcache_expiry_lag_seconds_bucket{instance="none",le="+Inf"}
        values: 0+0x20
    alert_rule_test:
      - { eval_time: 9m, alertname: EbbcacheExpiryLagging, exp_alerts: [] }
      - eval_time: 15m
        alertname: EbbcacheExpiryLagging
        exp_alerts:
          - exp_labels: { instance: bad, severity: warning }
            exp_annotations:
              summary: Expired keys hold memory for over a second. Add cores, or raise active-expire-effort.

  - name: a failed snapshot, until one succeeds
    interval: 1m
    input_series:
      - series: ebbcache_snapshot_last_failed{instance="bad"}
        values: 0 0 1x5 0x5
      - series: ebbcache_snapshot_last_failed{instance="retried"}
        values: 0x3 1 0x10
    alert_rule_test:
      - { eval_time: 3m, alertname: EbbcacheSnapshotsFailing, exp_alerts: [] }
      - eval_time: 4m
        alertname: EbbcacheSnapshotsFailing
        exp_alerts:
          - exp_labels: { instance: bad, severity: warning }
            exp_annotations:
              summary: The last snapshot failed. The server's log has the cause.
      - { eval_time: 10m, alertname: EbbcacheSnapshotsFailing, exp_alerts: [] }

  - name: an append-only file that cannot be written, until it can
    interval: 1m
    input_series:
      - series: ebbcache_aof_write_failed{instance="bad"}
        values: 0 0 1x5 0x5
      - series: ebbcache_aof_write_failed{instance="brief"}
        values: 0x2 1 0x10
    alert_rule_test:
      - { eval_time: 2m, alertname: EbbcacheAppendOnlyFileFailing, exp_alerts: [] }
      - eval_time: 3m
        alertname: EbbcacheAppendOnlyFileFailing
        exp_alerts:
          - exp_labels: { instance: bad, severity: critical }
            exp_annotations:
              summary: The append-only file cannot be written, so writes are refused. Make room on its disk.
      - { eval_time: 10m, alertname: EbbcacheAppendOnlyFileFailing, exp_alerts: [] }

  - name: rewrites that keep failing, while the file is on
    interval: 1m
    input_series:
      - series: ebbcache_aof_rewrite_failures{instance="bad"}
        values: 0+2x10
      - series: ebbcache_aof_enabled{instance="bad"}
        values: 1x10
      - series: ebbcache_aof_rewrite_failures{instance="off"}
        values: 1x10
      - series: ebbcache_aof_enabled{instance="off"}
        values: 0x10
    alert_rule_test:
      - { eval_time: 5m, alertname: EbbcacheAppendOnlyRewritesFailing, exp_alerts: [] }
      - eval_time: 6m
        alertname: EbbcacheAppendOnlyRewritesFailing
        exp_alerts:
          - exp_labels: { instance: bad, severity: warning }
            exp_annotations:
              summary: The append-only file cannot be rewritten. The server's log has the cause.

  - name: a link that stays down, but not one that a failover breaks
    interval: 1m
    input_series:
      - series: ebbcache_master_link_up{instance="bad"}
        values: 1 1 0x10
      - series: ebbcache_master_link_up{instance="fails-over"}
        values: 1x5 0 0 1x5
    alert_rule_test:
      - { eval_time: 6m, alertname: EbbcacheReplicaLinkDown, exp_alerts: [] }
      - eval_time: 7m
        alertname: EbbcacheReplicaLinkDown
        exp_alerts:
          - exp_labels: { instance: bad, severity: warning }
            exp_annotations:
              summary: A replica does not follow its primary, so its keys grow stale. Its log has the cause.

  - name: a replica that falls behind, but not a busy or an idle one
    interval: 1m
    input_series:
      - series: ebbcache_master_repl_offset{instance="bad"}
        values: 0+1000x20
      - series: ebbcache_connected_slave_offset_bytes{instance="bad",slave_ip="slow"}
        values: 0+500x20
      - series: ebbcache_connected_slave_offset_bytes{instance="bad",slave_ip="busy"}
        values: 0 900+1000x19
      - series: ebbcache_master_repl_offset{instance="idle"}
        values: 70x20
      - series: ebbcache_connected_slave_offset_bytes{instance="idle",slave_ip="idle"}
        values: 70x20
    alert_rule_test:
      - { eval_time: 7m, alertname: EbbcacheReplicaLagging, exp_alerts: [] }
      - eval_time: 8m
        alertname: EbbcacheReplicaLagging
        exp_alerts:
          - exp_labels: { instance: bad, slave_ip: slow, severity: warning }
            exp_annotations:
              summary: A replica is over a minute behind, and a failover would lose those writes.

  - name: one full copy after another, but not one for each new replica
    interval: 1m
    input_series:
      - series: ebbcache_replica_resyncs_full_total{instance="bad"}
        values: 0+1x30
      - series: ebbcache_replica_resyncs_full_total{instance="new"}
        values: 0 0 3x30
    alert_rule_test:
      - { eval_time: 5m, alertname: EbbcacheFullCopiesRepeating, exp_alerts: [] }
      - eval_time: 15m
        alertname: EbbcacheFullCopiesRepeating
        exp_alerts:
          - exp_labels: { instance: bad, severity: warning }
            exp_annotations:
              summary: Replicas keep needing full copies. Check their links, or raise repl-backlog-size.

  - name: slots that stay unserved, but not those of a failover
    interval: 30s
    input_series:
      - series: ebbcache_cluster_slots_fail{instance="bad"}
        values: 0 0 5461x10
      - series: ebbcache_cluster_slots_fail{instance="fails-over"}
        values: 0x2 5461 5461 0x10
    alert_rule_test:
      - { eval_time: 1m, alertname: EbbcacheClusterSlotsUnserved, exp_alerts: [] }
      - eval_time: 2m
        alertname: EbbcacheClusterSlotsUnserved
        exp_alerts:
          - exp_labels: { instance: bad, severity: critical }
            exp_annotations:
              summary: No node is known to serve some slots, so requests for their keys fail.

  - name: one alert for a node that stays out of reach, and none for one that restarts
    interval: 1m
    input_series:
      - series: ebbcache_cluster_link_up{instance="a",job="ebbcache",node="bad"}
        values: 1 1 0x10
      - series: ebbcache_cluster_link_up{instance="b",job="ebbcache",node="bad"}
        values: 1 1 0x10
      - series: ebbcache_cluster_link_up{instance="c",job="ebbcache",node="bad"}
        values: 1x12
      - series: ebbcache_cluster_link_up{instance="a",job="ebbcache",node="restarts"}
        values: 1x5 0 0 1x5
    alert_rule_test:
      - { eval_time: 6m, alertname: EbbcacheClusterLinkDown, exp_alerts: [] }
      - eval_time: 7m
        alertname: EbbcacheClusterLinkDown
        exp_alerts:
          - exp_labels: { job: ebbcache, node: bad, severity: warning }
            exp_annotations:
              summary: A node does not answer others, so it misses their messages and cannot move slots.

  - name: lists that stay different, but not a change that is on its way
    interval: 1m
    input_series:
      - series: ebbcache_cluster_lists_differing{instance="bad"}
        values: 0 0 1x20
      - series: ebbcache_cluster_lists_differing{instance="changes"}
        values: 0x12 3 2 2 1 1 0x5
    alert_rule_test:
      - { eval_time: 16m, alertname: EbbcacheClusterListsDiffer, exp_alerts: [] }
      - eval_time: 17m
        alertname: EbbcacheClusterListsDiffer
        exp_alerts:
          - exp_labels: { instance: bad, severity: warning }
            exp_annotations:
              summary: The nodes of a cluster have different lists. Give them all the same cluster-nodes.

  - name: slots that never arrive, but not a handover that takes some minutes
    interval: 1m
    input_series:
      - series: ebbcache_cluster_slots_waiting{instance="bad"}
        values: 0 0 4096x40
      - series: ebbcache_cluster_slots_waiting{instance="grows"}
        values: 0x20 4096x6 2048x6 0x5
    alert_rule_test:
      - { eval_time: 31m, alertname: EbbcacheClusterSlotsWaiting, exp_alerts: [] }
      - eval_time: 32m
        alertname: EbbcacheClusterSlotsWaiting
        exp_alerts:
          - exp_labels: { instance: bad, severity: warning }
            exp_annotations:
              summary: A node does not get the slots that its list gives it. CLUSTER INFO says why.

  - name: a certificate near its end, by the measure of its own life
    interval: 1m
    input_series:
      - series: ebbcache_tls_certificate_expiry_timestamp_seconds{instance="yearly"}
        values: 1209900x10
      - series: ebbcache_tls_certificate_lifetime_seconds{instance="yearly"}
        values: 31536000x10
      - series: ebbcache_tls_certificate_expiry_timestamp_seconds{instance="daily"}
        values: 28800x10
      - series: ebbcache_tls_certificate_lifetime_seconds{instance="daily"}
        values: 86400x10
    alert_rule_test:
      - { eval_time: 4m, alertname: EbbcacheCertificateExpiring, exp_alerts: [] }
      - eval_time: 6m
        alertname: EbbcacheCertificateExpiring
        exp_alerts:
          - exp_labels: { instance: yearly, severity: warning }
            exp_annotations:
              summary: The TLS certificate is about to expire, or has. Put a new one in its file.
