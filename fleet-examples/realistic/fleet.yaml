# yaml-language-server: $schema=../../schemas/fleet.schema.json
apiVersion: fleetwright.dev/v1
kind: Fleet
name: acme

values:
  limits: {cpu: 200, memoryPerCpuGi: 8}
  consolidateAfter: 1m
  # A new image goes to dev first (see its override), and is then moved here.
  image: al2023@v20260101
  # One pool for each team. An override can change one team's entry, or set it to null.
  teams:
    search: {cpuLimit: 64, categories: [m, r]}
    ads: {cpuLimit: 32, categories: [c, m], arch: arm64}

clusterFiles:
  - clusters/*.yaml

policies:
  - path: policies/${{ cluster.labels.cloud }}
  - path: policies/aws-team-pool.yaml
    clusters: cloud=aws
    forEach: ${{ values.teams }}
  - path: policies/aws-gpu
    clusters: cloud=aws,gpu
  - path: policies/aws-static
    clusters: cloud=aws,env=prod

overrides:
  - clusters: env=dev
    values:
      limits: {cpu: 50}
      image: al2023@v20260201
      teams: {ads: null}

  - clusters: env=prod
    values:
      limits: {cpu: 2000}
      consolidateAfter: 15m
      teams:
        search: {cpuLimit: 512}
        ads: {cpuLimit: 256}
    patches:
      - path: patches/on-demand.yaml
      - path: patches/quiet-weekdays.yaml
        target: {kind: NodePool, labelSelector: acme.example/tier=shared}

  - clusters: cloud=aws,env=prod
    patches:
      - target: {kind: EC2NodeClass}
        patch:
          spec:
            detailedMonitoring: true

drift:
  heal: safe
  ignore:
    # A quota controller sets each team's limits in production.
    - {kind: NodePool, name: "team-*", clusters: env=prod, path: spec.limits}
    # The static pool is resized with `kubectl scale`.
    - {kind: NodePool, name: ingress, path: spec.replicas}
