image:
  repository: ""          # a released chart names its own image. From a checkout: where you pushed yours
  tag: ""                 # default: the chart's appVersion
  pullSecrets: []

hub: ""                   # required: the hub's https:// URL
cluster: ""               # required: this cluster's name in the fleet

token: ""                 # from `fleetwright agents add`
existingSecret: ""        # instead of `token`: a Secret of yours, with the key `token`

hubCA: ""                 # PEM, if the system does not trust the hub's certificate
proxy: ""                 # the URL of a proxy on the way to the hub

readOnly: false           # refuse every write but a dry run

resources:
  requests: {cpu: 10m, memory: 32Mi}
  limits: {memory: 128Mi}

# The agent must outlive a broken pool, or nothing could roll that back.
avoidKarpenterNodes: true
priorityClassName: ""
nodeSelector: {}
tolerations:
  - {key: CriticalAddonsOnly, operator: Exists}
