pools:
  batch:
    capacityTypes: [spot, on-demand]
    cpuLimit: 500
    taints:
      - {key: example.com/batch, effect: NoSchedule}
