# promtool test rules monitoring/alerts.test.yaml
rule_files: [alerts.yaml]
tests:
  - name: a change of leader and a quick rotation raise nothing
    interval: 1m
    input_series:
      - {series: 'marline_leader{pod="a"}', values: 1 1 0x20}
      - {series: 'marline_leader{pod="b"}', values: 0 0 0 1x19}
      - {series: 'marline_oldest_change_seconds{kind="Role"}', values: 0 60 120 0x19}
      - {series: 'marline_failing_objects{kind="Role",reason="Waiting"}', values: 0 1 1 0x19}
      - {series: marline_held_rotations, values: 0 1 1 0x19}
      - {series: marline_dead_published_values, values: 0 1 0x20}
    promql_expr_test:
      - {expr: 'count_over_time(ALERTS{alertstate="firing"}[20m])', eval_time: 20m, exp_samples: []}
  - name: each lasting fault raises its alert
    interval: 1m
    input_series:
      - {series: 'marline_oldest_change_seconds{kind="Role"}', values: 0+60x20}
      - {series: 'marline_failing_objects{kind="Role",reason="ReconcileError"}', values: 1x20}
      - {series: 'marline_broken_references{kind="KongPlugin"}', values: 1x20}
      - {series: 'marline_queue_depth{kind="Topic"}', values: 500x20}
      - {series: marline_held_rotations, values: 1x20}
      - {series: marline_dead_published_values, values: 1x20}
    promql_expr_test:
      - expr: 'count(count by (alertname) (ALERTS{alertstate="firing"}))'
        eval_time: 20m
        exp_samples: [{labels: "{}", value: 7}]
