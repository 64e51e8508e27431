# For `promtool test rules`.
rule_files: [../../../deploy/monitoring/alerts.yaml]
tests:
  - interval: 1m
    input_series:
      - {series: 'fleetwright_findings{cluster="a",code="claim-churn",severity="error"}', values: 2+0x20}
      - {series: 'fleetwright_findings{cluster="b",code="claim-churn",severity="error"}', values: 1+0x20}
      - {series: 'fleetwright_findings{cluster="b",code="near-limit",severity="warning"}', values: 1+0x20}
      - {series: 'fleetwright_pool_usage{cluster="a",pool="web",resource="cpu"}', values: 95+0x20}
      - {series: 'fleetwright_pool_limit{cluster="a",pool="web",resource="cpu"}', values: 100+0x20}
      - {series: 'fleetwright_pool_usage{cluster="a",pool="fenced",resource="cpu"}', values: 8+0x20}
      - {series: 'fleetwright_pool_limit{cluster="a",pool="fenced",resource="cpu"}', values: 0+0x20}
      - {series: 'fleetwright_pool_usage{cluster="a",pool="static",resource="nodes"}', values: 2+0x20}
      - {series: 'fleetwright_pool_limit{cluster="a",pool="static",resource="nodes"}', values: 2+0x20}
      - {series: 'fleetwright_pool_replicas{cluster="a",pool="static"}', values: 2+0x20}
    promql_expr_test:
      - expr: count by (alertname, code, pool) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="FleetwrightAbsent"}', value: 1}
          - {labels: '{alertname="FleetwrightProvisioningFailing",code="claim-churn"}', value: 1}
          - {labels: '{alertname="FleetwrightPoolNearLimit",pool="web"}', value: 1}
