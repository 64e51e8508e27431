# Prometheus rules for a hub. docs/reference/metrics.md describes the metrics.
groups:
  - name: fleetwright
    rules:
      - alert: FleetwrightAbsent
        expr: absent(fleetwright_build_info)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No Fleetwright hub is being scraped, so nothing is watching the fleet.
      - alert: FleetwrightProvisioningFailing
        # One alert for each code, however many clusters have it.
        expr: count by (code) (fleetwright_findings{severity="error"} > 0)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.code }} in {{ $value }} cluster(s). `fleetwright status` has the evidence and the fix."
      - alert: FleetwrightClusterUnknown
        expr: fleetwright_cluster_health{health="unknown"} == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Some or all of {{ $labels.cluster }} cannot be read.
      - alert: FleetwrightConfigDrift
        expr: fleetwright_cluster_sync_state{state="drifted"} == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.cluster }} was changed outside Git. `fleetwright drift` shows what, and by which client."
      - alert: FleetwrightChangeStopped
        expr: sum by (cluster) (fleetwright_changes{state=~"held|blocked|invalid|failed"}) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: A change to {{ $labels.cluster }} cannot land. `fleetwright plan` says why.
      - alert: FleetwrightPoolNearLimit
        expr: |
          fleetwright_pool_usage / (fleetwright_pool_limit > 0) >= 0.9
            unless on (cluster, pool) fleetwright_pool_replicas
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Pool {{ $labels.pool }} of {{ $labels.cluster }} uses {{ $value | humanizePercentage }} of its {{ $labels.resource }} limit.
      - alert: FleetwrightSourceDown
        expr: fleetwright_source_up == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The hub cannot read the repository or its fleet.yaml, so commits are not delivered.
      - alert: FleetwrightStoreDown
        expr: fleetwright_store_up == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The hub is not storing history. Its disk may be full.
      - alert: FleetwrightAlertsUndelivered
        expr: increase(fleetwright_alert_attempts_total{result!="delivered"}[15m]) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The hub's alerts are not reaching {{ $labels.receiver }}.
