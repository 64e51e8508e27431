# yaml-language-server: $schema=../../schemas/fleet.schema.json
apiVersion: fleetwright.dev/v1
kind: Fleet
name: small
mode: manage

# Manifests read these as ${{ values.cpuLimit }}.
values:
  cpuLimit: 100
  image: al2023@v20260101
  capacityTypes: [spot, on-demand]

# Each name is also a kubeconfig context.
clusters:
  - name: dev
    labels: {env: dev}
  - name: staging
    labels: {env: staging}
    values: {cpuLimit: 200}
  - name: prod
    labels: {env: prod}

policies:
  - path: policies

overrides:
  - clusters: env=prod
    values:
      cpuLimit: 1000
      capacityTypes: [on-demand]
