# promtool test rules alerts.test.yml
# Each story names all the alerts that fire at a moment, so it also shows that no other does.

rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  # A node that restarts is no news. One that stays away is a warning, as the others lead.
  - interval: 1m
    input_series:
      - { series: 'up{job="tercet",instance="a"}', values: 1 0 0 1 1 0+0x10 }
      - { series: 'up{job="tercet",instance="b"}', values: 1+0x15 }
      - { series: 'up{job="other",instance="z"}', values: 0+0x15 }
      - { series: 'tercet_nodes{job="tercet",instance="b"}', values: 3+0x15 }
      - { series: 'tercet_nodes_in_contact{job="tercet",instance="b"}', values: 3 2 2 3 3 2+0x10 }
      - { series: 'tercet_replica_leader{job="tercet",instance="b",shard="1"}', values: 1+0x15 }
      - { series: 'tercet_replica_leader{job="tercet",instance="c",shard="1"}', values: 0+0x15 }
    promql_expr_test:
      - { expr: &firing 'count by (alertname) (ALERTS{alertstate="firing"})', eval_time: 2m }
      - expr: *firing
        eval_time: 11m
        exp_samples:
          - { labels: '{alertname="TercetNodeUnreachable"}', value: 1 }
          - { labels: '{alertname="TercetNodeOutOfContact"}', value: 1 }

  # A healthy cluster does not cover for another.
  - interval: 1m
    input_series:
      - { series: 'tercet_replica_leader{job="tercet-eu",instance="a",shard="1"}', values: 1 0+0x3 }
      - { series: 'tercet_replica_leader{job="tercet-us",instance="b",shard="1"}', values: 1+0x4 }
      - { series: 'up{job="tercet-us",instance="b"}', values: 1+0x4 }
      - { series: 'up{job="asia/tercet",instance="c"}', values: 1 0+0x3 }
    promql_expr_test:
      - { expr: *firing, eval_time: 1m }
      - expr: *firing
        eval_time: 3m
        exp_samples:
          - { labels: '{alertname="TercetShardWithoutLeader"}', value: 1 }
          - { labels: '{alertname="TercetClusterUnreachable"}', value: 1 }

  # Of each pair of replicas or nodes, the first is in trouble.
  - interval: 1m
    input_series:
      - { series: 'tercet_replica_current{job="t",instance="a",shard="1"}', values: 0+0x20 }
      - { series: 'tercet_replica_current{job="t",instance="b",shard="1"}', values: 0+0x10 1+0x9 }
      - { series: 'tercet_replica_damaged{job="t",instance="a",shard="1"}', values: 1+0x20 }
      - { series: 'tercet_replica_damaged{job="t",instance="b",shard="1"}', values: 1 0+0x19 }
      - { series: 'tercet_replica_stalled{job="t",instance="a",shard="1"}', values: 1+0x20 }
      - { series: 'tercet_replica_stalled{job="t",instance="b",shard="1"}', values: 0+0x19 1 }
      - { series: 'tercet_replica_mended_total{job="t",instance="a",shard="1"}', values: 0 2+0x19 }
      - { series: 'tercet_replica_mended_total{job="t",instance="b",shard="1"}', values: 2+0x20 }
      - { series: 'tercet_replica_term{job="t",instance="a",shard="1"}', values: 1+1x20 }
      - { series: 'tercet_replica_term{job="t",instance="a",shard="2"}', values: 0+0x10 50+0x9 }
      - { series: 'tercet_metrics_complete{job="t",instance="a"}', values: 0+0x20 }
      - { series: 'tercet_metrics_complete{job="t",instance="b"}', values: 1+0x19 0 }
      - { series: 'tercet_disk_full{job="t",instance="a"}', values: 1+0x20 }
      - { series: 'tercet_disk_full{job="t",instance="b"}', values: 0+0x20 }
      - series: 'tercet_certificate_expiry_timestamp_seconds{job="t",instance="a",gate="peers"}'
        values: 1728000+0x20 # Day 20.
      - series: 'tercet_certificate_expiry_timestamp_seconds{job="t",instance="b",gate="peers"}'
        values: 2592000+0x20 # Day 30, at which cert-manager renews.
    promql_expr_test:
      - expr: &where 'count by (alertname, instance) (ALERTS{alertstate="firing"})'
        eval_time: 20m
        exp_samples:
          - { labels: '{alertname="TercetReplicaBehind",instance="a"}', value: 1 }
          - { labels: '{alertname="TercetReplicaDamaged",instance="a"}', value: 1 }
          - { labels: '{alertname="TercetDiskStalled",instance="a"}', value: 1 }
          - { labels: '{alertname="TercetDiskRotting",instance="a"}', value: 1 }
          - { labels: '{alertname="TercetFrequentElections"}', value: 1 }
          - { labels: '{alertname="TercetMetricsIncomplete",instance="a"}', value: 1 }
          - { labels: '{alertname="TercetDiskFull",instance="a"}', value: 1 }
          - { labels: '{alertname="TercetCertificateExpiring",instance="a"}', value: 1 }

  # One disk lasts 17 hours, and the other a week.
  - interval: 1m
    input_series:
      - { series: 'tercet_disk_free_bytes{job="t",instance="a"}', values: 10000-10x70 }
      - { series: 'tercet_disk_free_bytes{job="t",instance="b"}', values: 10000-1x70 }
    promql_expr_test:
      - expr: *where
        eval_time: 70m
        exp_samples: [{ labels: '{alertname="TercetDiskFilling",instance="a"}', value: 1 }]

  # An operation that never succeeds counts too. A caller's own mistakes do not.
  - interval: 1m
    input_series:
      - { series: 'tercet_request_failures_total{job="t",operation="send",kind="BUSY"}', values: 0+10x20 }
      - { series: 'tercet_request_duration_seconds_count{job="t",operation="send"}', values: 0+100x20 }
      - { series: 'tercet_request_failures_total{job="t",operation="produce",kind="DISK_FULL"}', values: 0+1x20 }
      - { series: 'tercet_request_failures_total{job="t",operation="peek",kind="BUSY"}', values: 0+1x20 }
      - { series: 'tercet_request_duration_seconds_count{job="t",operation="peek"}', values: 0+100x20 }
      - { series: 'tercet_request_failures_total{job="t",operation="settle",kind="LOCK_LOST"}', values: 0+50x20 }
      - { series: 'tercet_request_duration_seconds_bucket{job="t",operation="send",le="1.0"}', values: 0+90x20 }
      - { series: 'tercet_request_duration_seconds_bucket{job="t",operation="send",le="2.5"}', values: 0+100x20 }
      - { series: 'tercet_request_duration_seconds_bucket{job="t",operation="send",le="+Inf"}', values: 0+100x20 }
    promql_expr_test:
      - expr: count by (alertname, operation) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - { labels: '{alertname="TercetRequestsFailing",operation="send"}', value: 1 }
          - { labels: '{alertname="TercetRequestsFailing",operation="produce"}', value: 1 }
          - { labels: '{alertname="TercetWritesSlow",operation="send"}', value: 1 }

  # Two replicas make one alert, and what the cut-off node c reports makes none.
  - interval: 1m
    input_series:
      - { series: 'tercet_ready{job="t",instance="a"}', values: 1+0x15 }
      - { series: 'tercet_ready{job="t",instance="b"}', values: 1+0x15 }
      - { series: 'tercet_ready{job="t",instance="c"}', values: 0+0x15 }
      - { series: 'tercet_group_lag_seconds{job="t",instance="a",hub="h",group="slow"}', values: 1000+0x15 }
      - { series: 'tercet_group_lag_seconds{job="t",instance="b",hub="h",group="slow"}', values: 1000+0x15 }
      - { series: 'tercet_group_lag_seconds{job="t",instance="a",hub="h",group="fine"}', values: 500+0x15 }
      - { series: 'tercet_group_lag_seconds{job="t",instance="b",hub="h",group="fine"}', values: 500+0x15 }
      - { series: 'tercet_group_lag_seconds{job="t",instance="c",hub="h",group="fine"}', values: 1000+0x15 }
      - { series: 'tercet_capture_stuck{job="t",instance="a",hub="slow"}', values: 1+0x15 }
      - { series: 'tercet_capture_stuck{job="t",instance="c",hub="fine"}', values: 1+0x15 }
      - { series: 'tercet_webhook_stuck{job="t",instance="a",entity="slow"}', values: 1+0x15 }
      - { series: 'tercet_queue_oldest_message_age_seconds{job="t",instance="a",entity="slow"}', values: 4000+0x15 }
      - { series: 'tercet_queue_oldest_message_age_seconds{job="t",instance="c",entity="fine"}', values: 4000+0x15 }
      - { series: 'tercet_queue_dead_letters{job="t",instance="a",entity="slow"}', values: 0+0x9 1+0x5 }
      - { series: 'tercet_queue_dead_letters{job="t",instance="a",entity="fine"}', values: 7+0x15 }
    promql_expr_test:
      - expr: count by (alertname, hub, group, entity) (ALERTS{alertstate="firing"})
        eval_time: 15m
        exp_samples:
          - { labels: '{alertname="TercetGroupBehind",hub="h",group="slow"}', value: 1 }
          - { labels: '{alertname="TercetCaptureStuck",hub="slow"}', value: 1 }
          - { labels: '{alertname="TercetWebhookStuck",entity="slow"}', value: 1 }
          - { labels: '{alertname="TercetMessagesWaiting",entity="slow"}', value: 1 }
          - { labels: '{alertname="TercetNewDeadLetters",entity="slow"}', value: 1 }
