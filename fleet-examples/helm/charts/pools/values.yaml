clusterName: ""
image: ""

# What each entry of `pools` starts from.
poolDefaults:
  capacityTypes: [on-demand]
  categories: [c, m, r]
  cpuLimit: 100
  taints: []

pools: {}
