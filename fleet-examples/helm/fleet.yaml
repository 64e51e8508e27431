# A fleet whose pools are a Helm chart. It needs `helm` on the PATH.
apiVersion: fleetwright.dev/v1
kind: Fleet
name: acme

clusters:
  - name: dev-1
    labels: {env: dev}
  - name: prod-1
    labels: {env: prod}
  - name: prod-2
    labels: {env: prod}
    values:                            # a cluster's own values beat every file
      pools:
        general: {cpuLimit: 4000}

policies:
  - path: charts/pools
    releaseName: pools
    kubeVersion: "1.34"
    valueFiles:
      - values/all.yaml
      - values/${{ cluster.labels.env }}.yaml
      - {path: "values/${{ cluster.name }}.yaml", optional: true}
    values:
      clusterName: ${{ cluster.name }}
