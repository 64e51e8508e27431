- name: prod-eu
  context: arn:aws:eks:eu-west-1:111122223333:cluster/prod-eu
  labels: {env: prod, cloud: aws, region: eu-west-1}
- name: prod-us
  context: arn:aws:eks:us-east-1:111122223333:cluster/prod-us
  labels: {env: prod, cloud: aws, region: us-east-1, gpu: "true"}
  values:
    limits: {cpu: 4000}
    gpuLimit: 32
- name: prod-aks
  labels: {env: prod, cloud: azure, region: westeurope}
  mode: observe # Another tool still delivers to it.
