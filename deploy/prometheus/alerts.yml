# A job is a cluster. The thresholds of the last group depend on your workload.

groups:
  - name: tercet-nodes
    rules:
      - alert: TercetClusterUnreachable
        expr: max by (job) (up{job=~".*tercet.*"}) == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: No node of {{ $labels.job }} can be scraped.

      - alert: TercetShardWithoutLeader
        expr: max by (job, shard) (tercet_replica_leader) == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: No node that is scraped leads shard {{ $labels.shard }}. Run `tercet status`.

      - alert: TercetNodeUnreachable
        expr: up{job=~".*tercet.*"} == 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} cannot be scraped."

      - alert: TercetNodeOutOfContact
        expr: max by (job) (tercet_nodes - tercet_nodes_in_contact) > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: A node of {{ $labels.job }} is down or cut off. Run `tercet status`.

      - alert: TercetReplicaBehind
        expr: tercet_replica_current == 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: Shard {{ $labels.shard }} on {{ $labels.instance }} has stopped or is behind.

      - alert: TercetFrequentElections
        expr: max by (job, shard) (changes(tercet_replica_term[15m])) > 10
        labels: { severity: warning }
        annotations:
          summary: Shard {{ $labels.shard }} keeps electing leaders. Check the network and the disks.

      - alert: TercetCertificateExpiring
        expr: min by (job, instance) (tercet_certificate_expiry_timestamp_seconds) - time() < 21 * 86400
        labels: { severity: warning }
        annotations:
          summary: A certificate of {{ $labels.instance }} expires within three weeks.

      - alert: TercetMetricsIncomplete
        expr: tercet_metrics_complete == 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} leaves entities out, so alerts about them may be missing."

  - name: tercet-disks
    rules:
      - alert: TercetDiskFull
        expr: tercet_disk_full == 1
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} is down to its reserve. Sends fail once a second zone is."

      - alert: TercetDiskFilling
        expr: predict_linear(tercet_disk_free_bytes[3h], 86400) < 0
        for: 1h
        labels: { severity: warning }
        annotations:
          summary: At this rate the disk of {{ $labels.instance }} is full within a day.

      - alert: TercetDiskStalled
        expr: max by (job, instance) (tercet_replica_stalled) == 1
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: The disk of {{ $labels.instance }} is too slow for it to lead.

      - alert: TercetDiskRotting
        expr: sum by (job, instance) (increase(tercet_replica_mended_total[1h])) > 0
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} has mended damaged data. Replace a disk that keeps doing that."

      - alert: TercetReplicaDamaged
        expr: tercet_replica_damaged == 1
        for: 10m
        labels: { severity: critical }
        annotations:
          summary: Shard {{ $labels.shard }} on {{ $labels.instance }} has damage that is not mended.

  # Each replica reports an entity, hence `max`. A node that is cut off goes on reporting what it
  # last knew, hence `tercet_ready`.
  - name: tercet-traffic
    rules:
      # Counts only the failures that are the cluster's fault.
      - alert: TercetRequestsFailing
        expr: >-
          sum by (job, operation) (rate(tercet_request_failures_total{
            kind=~"UNAVAILABLE|OUTCOME_UNKNOWN|STORAGE_FAULT|BUSY|DISK_FULL"}[5m]))
          > 0.05 * sum by (job, operation) (
            rate(tercet_request_duration_seconds_count[5m]) or rate(tercet_request_failures_total[5m]))
        for: 10m
        labels: { severity: critical }
        annotations:
          summary: More than 5% of `{{ $labels.operation }}` requests fail.

      - alert: TercetWritesSlow
        expr: >-
          histogram_quantile(0.99, sum by (job, operation, le) (
            rate(tercet_request_duration_seconds_bucket{operation=~"produce|send"}[5m]))) > 1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: More than 1% of `{{ $labels.operation }}` requests take over a second.

      - alert: TercetCaptureStuck
        expr: max by (job, hub) (tercet_capture_stuck and on (job, instance) tercet_ready == 1) == 1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: Hub {{ $labels.hub }} cannot write its capture files, and keeps its events until it can.

      - alert: TercetWebhookStuck
        expr: max by (job, entity) (tercet_webhook_stuck and on (job, instance) tercet_ready == 1) == 1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: The webhook of {{ $labels.entity }} takes no events. `tercet subscription show` says why.

      - alert: TercetGroupBehind
        expr: >-
          max by (job, hub, group) (tercet_group_lag_seconds and on (job, instance) tercet_ready == 1) > 900
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: Group {{ $labels.group }} of hub {{ $labels.hub }} is more than 15 minutes behind.

      - alert: TercetMessagesWaiting
        expr: >-
          max by (job, entity) (
            tercet_queue_oldest_message_age_seconds and on (job, instance) tercet_ready == 1) > 3600
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: A message has waited in {{ $labels.entity }} for more than an hour.

      - alert: TercetNewDeadLetters
        expr: >-
          max by (job, entity) (
            delta(tercet_queue_dead_letters[15m]) and on (job, instance) tercet_ready == 1) > 0
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.entity }} has new dead letters."
