apiVersion: fleetwright.dev/v1
kind: Fleet
name: acme
values: {cpuLimit: 100, image: v20260101}
clusters:
  - {name: dev, labels: {env: dev, region: eu}}
  - {name: staging, labels: {env: staging, region: eu}}
  - {name: prod-eu, labels: {env: prod, region: eu}}
  - {name: prod-us, labels: {env: prod, region: us}}
  - {name: prod-ap, labels: {env: prod, region: ap}}
clusterFiles: [edge.json]
policies:
  - path: policies
  - {path: shared-arm.yaml, clusters: "env=prod,region=us"}
  - {path: gpu.yaml, clusters: "env=prod,region=ap"}
overrides:
  - clusters: env=prod
    values: {cpuLimit: 800, image: v20260101}
  - clusters: env=prod,region=ap
    values: {image: v20260101}
  - clusters: env=edge
    values: {cpuLimit: 256}
rollout:
  waves:
    - {name: canary, clusters: "env in (dev,staging)"}
    - {name: prod, clusters: env=prod, approval: required}
