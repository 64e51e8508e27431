image: al2023@v20260101
pools:
  general:
    cpuLimit: 200
