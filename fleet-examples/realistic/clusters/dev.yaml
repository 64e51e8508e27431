name: dev-eu
labels: {env: dev, cloud: aws, region: eu-west-1}
