# A repository that is laid out for kustomize already. This file is all that Fleetwright adds.
apiVersion: fleetwright.dev/v1
kind: Fleet
name: acme

clusters:
  - {name: dev-1, labels: {env: dev}}
  - {name: prod-1, labels: {env: prod}}
  - {name: prod-2, labels: {env: prod}}

policies:
  - path: overlays/${{ cluster.name }}
