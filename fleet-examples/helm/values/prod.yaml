pools:
  general:
    cpuLimit: 2000
