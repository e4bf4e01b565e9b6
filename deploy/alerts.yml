# Prometheus rules for servers that are scraped as the job "ebbcache".
groups:
  - name: ebbcache
    rules:
      - record: instance:ebbcache_reads:rate5m
        expr: rate(ebbcache_keyspace_hits_total[5m]) + rate(ebbcache_keyspace_misses_total[5m])
      - record: instance:ebbcache_hit_ratio:rate5m
        expr: rate(ebbcache_keyspace_hits_total[5m]) / instance:ebbcache_reads:rate5m
      - record: instance:ebbcache_hit_ratio:rate6h
        expr: >-
          rate(ebbcache_keyspace_hits_total[6h])
          / (rate(ebbcache_keyspace_hits_total[6h]) + rate(ebbcache_keyspace_misses_total[6h]))

      - alert: EbbcacheDown
        expr: up{job="ebbcache"} == 0 or absent(up{job="ebbcache"})
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: A server does not answer scrapes, or there is none to scrape.

      - alert: EbbcacheWritesRefused
        # The series begins with the first refusals, which increase() alone would miss.
        expr: >-
          increase(ebbcache_errors_total{err="OOM"}[5m]) > 0
          or (ebbcache_errors_total{err="OOM"} unless ebbcache_errors_total{err="OOM"} offset 5m)
          and ignoring (err) ebbcache_uptime_in_seconds offset 5m
        labels: { severity: critical }
        annotations:
          summary: Writes get OOM errors. Add memory, or choose a maxmemory-policy that evicts.

      - alert: EbbcacheHitRatioFalling
        expr: >-
          instance:ebbcache_hit_ratio:rate6h - instance:ebbcache_hit_ratio:rate5m > 0.1
          and instance:ebbcache_reads:rate5m > 1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: The hit ratio is over 10 points below that of the last six hours. See why reads miss.

      - alert: EbbcacheEvictingYoungKeys
        expr: >-
          histogram_quantile(0.5, rate(ebbcache_evicted_key_age_seconds_bucket[5m])) < 60
          and rate(ebbcache_evicted_keys_total[5m]) > 1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: Most evicted keys are under a minute old. See what more memory would gain.

      - alert: EbbcacheExpiryLagging
        expr: histogram_quantile(0.99, rate(ebbcache_expiry_lag_seconds_bucket[5m])) > 1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: Expired keys hold memory for over a second. Add cores, or raise active-expire-effort.

      - alert: EbbcacheSnapshotsFailing
        expr: ebbcache_snapshot_last_failed == 1
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: The last snapshot failed. The server's log has the cause.

      - alert: EbbcacheAppendOnlyFileFailing
        expr: ebbcache_aof_write_failed == 1
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: The append-only file cannot be written, so writes are refused. Make room on its disk.

      - alert: EbbcacheAppendOnlyRewritesFailing
        expr: ebbcache_aof_rewrite_failures > 0 and ebbcache_aof_enabled == 1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: The append-only file cannot be rewritten. The server's log has the cause.

      - alert: EbbcacheReplicaLinkDown
        expr: ebbcache_master_link_up == 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: A replica does not follow its primary, so its keys grow stale. Its log has the cause.

      - alert: EbbcacheReplicaLagging
        expr: >-
          ebbcache_connected_slave_offset_bytes
          < on (instance, job) group_left () ebbcache_master_repl_offset offset 1m
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: A replica is over a minute behind, and a failover would lose those writes.

      - alert: EbbcacheFullCopiesRepeating
        expr: increase(ebbcache_replica_resyncs_full_total[30m]) > 5
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: Replicas keep needing full copies. Check their links, or raise repl-backlog-size.

      - alert: EbbcacheClusterSlotsUnserved
        expr: ebbcache_cluster_slots_fail > 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: No node is known to serve some slots, so requests for their keys fail.

      - alert: EbbcacheClusterLinkDown
        expr: min by (job, node) (ebbcache_cluster_link_up) == 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: A node does not answer others, so it misses their messages and cannot move slots.

      - alert: EbbcacheClusterListsDiffer
        expr: ebbcache_cluster_lists_differing > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: The nodes of a cluster have different lists. Give them all the same cluster-nodes.

      - alert: EbbcacheClusterSlotsWaiting
        expr: ebbcache_cluster_slots_waiting > 0
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: A node does not get the slots that its list gives it. CLUSTER INFO says why.

      - alert: EbbcacheCertificateExpiring
        # The last tenth of its life, but at most 14 days, so that short-lived ones stay quiet too.
        expr: >-
          ebbcache_tls_certificate_expiry_timestamp_seconds - time()
          < clamp_max(ebbcache_tls_certificate_lifetime_seconds / 10, 14 * 86400)
        labels: { severity: warning }
        annotations:
          summary: The TLS certificate is about to expire, or has. Put a new one in its file.
