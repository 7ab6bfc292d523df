# A series may be scraped through several Serve proxies, so the expressions deduplicate it with `max`.
groups:
  - name: lexgan
    rules:
      - alert: LexganLag
        expr: max(lexgan_lag_seconds) > 60
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Consumer lag exceeds 60 seconds. Add partitions and replicas.
      - alert: LexganNoProgress
        expr: min(lexgan_healthy) == 0 or absent(lexgan_healthy)
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: A replica is stalled, or no replica is running. Look for stream_interrupted in the log.
      - alert: LexganDeadLetters
        expr: >-
          sum(max by (replica) (rate(lexgan_dead_total[10m])))
          > 0.001 * sum(max by (replica) (rate(lexgan_records_total[10m])))
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Over 0.1% of records are dead-lettered. See the reason header of the dead letters.
      - alert: LexganPostsExpired
        # A new replica counts expired offsets before its first scrape, so increase() is 0 for it.
        # The second operand matches such a new, non-zero series.
        expr: >-
          max(increase(lexgan_expired_total[30m])) > 0
          or max(lexgan_expired_total unless lexgan_expired_total offset 30m) > 0
        labels: {severity: critical}
        annotations:
          summary: The broker deleted posts before they were consumed.
      - alert: LexganDrift
        expr: avg by (decision) (lexgan_drifting) > 0.5
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: The rate of {{ $labels.decision }} posts is outside the model's expected range.
      - alert: LexganFlagRate
        expr: max(lexgan_share{decision="flagged"} > lexgan_share_limit)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The model flags more posts than max_flag_rate. After a promotion, run lexgan models rollback.
      - alert: LexganWebhookDelayed
        expr: max(lexgan_webhook_delay_seconds) > 300
        labels: {severity: critical}
        annotations:
          summary: An event has waited five minutes for the webhook's receiver. Look for webhook_failed in the log.
      - alert: LexganWebhookRefused
        expr: max(lexgan_webhook_undelivered_events) > 0
        labels: {severity: warning}
        annotations:
          summary: The webhook's receiver refused events. Fix it, then run lexgan redeliver.
      - alert: LexganChoreFailing
        expr: max by (chore) (increase(lexgan_chore_failures_total[5m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The {{ $labels.chore }} background task is failing repeatedly. See the log for the error.
      - alert: LexganRetrainingFailed
        expr: max(lexgan_retraining_failed) == 1
        labels: {severity: warning}
        annotations:
          summary: The last run of lexgan retrain failed. The live model is unchanged.
      - alert: LexganRetrainingOverdue
        expr: time() - max(lexgan_retraining_timestamp_seconds) > 2 * 86400
        for: 2d
        labels: {severity: warning}
        annotations:
          summary: No run of lexgan retrain has finished for several days. It may be failing to start.
