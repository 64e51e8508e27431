image:
  repository: ""          # a released chart names its own image. From a checkout: where you pushed yours
  tag: ""                 # default: the chart's appVersion. To pin it: VERSION@sha256:…
  pullSecrets: []

repo: ""                  # required: the fleet repository's URL
rev: ""
path: ""

# A Secret of yours, in the release's namespace. The chart makes none.
secret: fleetwright
# For each of these flags, the key of that Secret whose file it is given. Also: kubeconfig,
# git-token-file, git-ca-file, ssh-key, ssh-known-hosts, github-app-key, trusted-keys and
# webhook-secret-file.
secretFiles:
  tokens-file: tokens

# The operator's config file. A secret in it is `{file: ../secret/KEY}`.
config: {}

discovery:
  from: []                # argocd, cluster-api
  namespace: ""           # one, or several with commas. The hub may list every Secret there. For argocd, default: argocd
  allNamespaces: false    # whoever can write a Secret anywhere can then add a cluster
  selector: ""

# More than one needs a database.
replicas: 1
database:
  secretKey: ""           # the key of the Secret that holds a postgres:// URL
# A hub for each, with `replicas` replicas. They need a database.
shards: []                # {name: eu, selector: region=eu, host: eu.fleet.example.com}; no Ingress without a host
# Not used with a database: each replica then keeps its clone in an emptyDir.
volume:
  # auto: a claim if a key below is set or the cluster can bind one, and otherwise an emptyDir.
  # docs/guides/install.md has the rules.
  persistent: auto
  size: ""                # default: 5Gi
  storageClass: ""
  existingClaim: ""

listen:
  address: 0.0.0.0        # "[::]" for IPv6
  port: 8080
  probePort: 8081

ingress:
  host: ""                # no Ingress if empty
  className: ""
  tls: true               # false only where a load balancer in front of the Ingress terminates TLS
  tlsSecret: ""           # default: RELEASE-tls
  annotations: {}

serviceMonitor:
  tokenKey: ""            # the key of the Secret that holds a viewer's token alone; no monitor if empty
  labels: {}

serviceAccount:
  annotations: {}         # eks.amazonaws.com/role-arn, azure.workload.identity/client-id
podLabels: {}             # azure.workload.identity/use: "true"
podAnnotations: {}

# Enough for a few hundred clusters. docs/reference/performance.md has the figures.
resources:
  requests: {cpu: 100m, memory: 512Mi}
  limits: {memory: 1Gi}

# A bad commit must not be able to replace the node of the hub that would roll it back.
avoidKarpenterNodes: true
nodeSelector: {}
tolerations: []

extraArgs: []
extraEnv: []
