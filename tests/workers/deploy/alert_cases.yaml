# Unit tests for promtool. Each alert is not firing at the first eval_time, and is firing at the second.
rule_files: [../../../deploy/prometheus/alerts.yaml]
tests:
  - interval: 1m
    input_series:
      - {series: 'lexgan_lag_seconds{replica="a"}', values: 0x5 90x10}
    promql_expr_test:
      - expr: &LexganLag count(ALERTS{alertname="LexganLag", alertstate="firing"})
        eval_time: 5m
      - {expr: *LexganLag, eval_time: 12m, exp_samples: [{value: 1}]}
  - interval: 1m
    input_series:
      - {series: 'lexgan_healthy{replica="a"}', values: 1x5 0x10}
    promql_expr_test:
      - expr: &LexganNoProgress count(ALERTS{alertname="LexganNoProgress", alertstate="firing"})
        eval_time: 5m
      - {expr: *LexganNoProgress, eval_time: 10m, exp_samples: [{value: 1}]}
  - interval: 1m
    input_series:
      - {series: 'lexgan_healthy{replica="a"}', values: 1x5 stale}
    promql_expr_test:
      - expr: &LexganNoProgress count(ALERTS{alertname="LexganNoProgress", alertstate="firing"})
        eval_time: 5m
      - {expr: *LexganNoProgress, eval_time: 15m, exp_samples: [{value: 1}]}
  - interval: 1m
    input_series:
      - {series: 'lexgan_records_total{replica="a"}', values: 0+10000x60}
      - {series: 'lexgan_dead_total{replica="a"}', values: 0+1x30 31+100x30}
    promql_expr_test:
      - expr: &LexganDeadLetters count(ALERTS{alertname="LexganDeadLetters", alertstate="firing"})
        eval_time: 30m
      - {expr: *LexganDeadLetters, eval_time: 50m, exp_samples: [{value: 1}]}
  - interval: 1m
    input_series:
      - {series: 'lexgan_expired_total{replica="a"}', values: _x6 7x10}
    promql_expr_test:
      - expr: &LexganPostsExpired count(ALERTS{alertname="LexganPostsExpired", alertstate="firing"})
        eval_time: 5m
      - {expr: *LexganPostsExpired, eval_time: 10m, exp_samples: [{value: 1}]}
  - interval: 1m
    input_series:
      - {series: 'lexgan_drifting{replica="a", decision="flagged"}', values: 0x5 1x40}
    promql_expr_test:
      - expr: &LexganDrift count(ALERTS{alertname="LexganDrift", alertstate="firing"})
        eval_time: 30m
      - {expr: *LexganDrift, eval_time: 40m, exp_samples: [{value: 1}]}
  - interval: 1m
    input_series:
      - {series: 'lexgan_share{replica="a", decision="flagged"}', values: 0.01x5 0.84x10}
      - {series: 'lexgan_share_limit{replica="a", decision="flagged"}', values: 0.1x15}
    promql_expr_test:
      - expr: &LexganFlagRate count(ALERTS{alertname="LexganFlagRate", alertstate="firing"})
        eval_time: 5m
      - {expr: *LexganFlagRate, eval_time: 8m, exp_samples: [{value: 1}]}
  - interval: 1m
    input_series:
      - {series: 'lexgan_webhook_delay_seconds', values: 0+60x10}
    promql_expr_test:
      - expr: &LexganWebhookDelayed count(ALERTS{alertname="LexganWebhookDelayed", alertstate="firing"})
        eval_time: 5m
      - {expr: *LexganWebhookDelayed, eval_time: 6m, exp_samples: [{value: 1}]}
  - interval: 1m
    input_series:
      - {series: 'lexgan_webhook_undelivered_events', values: 0x5 1x5}
    promql_expr_test:
      - expr: &LexganWebhookRefused count(ALERTS{alertname="LexganWebhookRefused", alertstate="firing"})
        eval_time: 5m
      - {expr: *LexganWebhookRefused, eval_time: 6m, exp_samples: [{value: 1}]}
  - interval: 1m
    input_series:
      - {series: 'lexgan_chore_failures_total{chore="deletion"}', values: 0 1x10 2+20x30}
    promql_expr_test:
      - expr: &LexganChoreFailing count(ALERTS{alertname="LexganChoreFailing", alertstate="firing"})
        eval_time: 20m
      - {expr: *LexganChoreFailing, eval_time: 30m, exp_samples: [{value: 1}]}
  - interval: 1m
    input_series:
      - {series: 'lexgan_retraining_failed', values: 0x5 1x10}
    promql_expr_test:
      - expr: &LexganRetrainingFailed count(ALERTS{alertname="LexganRetrainingFailed", alertstate="firing"})
        eval_time: 5m
      - {expr: *LexganRetrainingFailed, eval_time: 10m, exp_samples: [{value: 1}]}
  - interval: 1m
    input_series:
      - {series: 'lexgan_retraining_timestamp_seconds', values: 0x6000}
    promql_expr_test:
      - expr: &LexganRetrainingOverdue count(ALERTS{alertname="LexganRetrainingOverdue", alertstate="firing"})
        eval_time: 95h
      - {expr: *LexganRetrainingOverdue, eval_time: 97h, exp_samples: [{value: 1}]}
