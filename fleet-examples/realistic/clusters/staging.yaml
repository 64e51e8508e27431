- name: staging-eu
  labels: {env: staging, cloud: aws, region: eu-west-1, gpu: "true"}
  values: {gpuLimit: 2}
- name: staging-aks
  labels: {env: staging, cloud: azure, region: westeurope}
