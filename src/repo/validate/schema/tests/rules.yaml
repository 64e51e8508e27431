# A sound object, and merge patches of the value at each JSON pointer. A patch under `refused` makes one mistake,
# and one under `refusedTwice` two. One under `refusedAsUpdate` is refused only as an edit of the sound object.
- releases: [aws-v1.14.1, azure-v1.14.2]
  object:
    apiVersion: karpenter.sh/v1
    kind: NodePool
    spec:
      disruption: {consolidateAfter: 1m}
      template:
        metadata: {labels: {team: web}}
        spec:
          nodeClassRef: {group: example.com, kind: MoonNodeClass, name: general}
          requirements: [{key: example.com/size, operator: Exists}]
  accepted:
    /spec: [{replicas: 1, limits: {nodes: 2}}, {replicas: 0, limits: {}}, {weight: 1, limits: {cpu: 1}}]
    /spec/disruption/budgets: [[{schedule: '@daily', duration: 1h}, {}]]
    /spec/template/metadata/labels: [{karpenter.sh/capacity-type: spot}, {example.com/karpenter.sh: a}, {node-role.kubernetes.io/web: a}]
    /spec/template/spec/requirements/0:
      - {key: karpenter.sh/capacity-type, operator: In, values: [spot], minValues: 1}
      - {operator: NotIn}
      - {operator: Gte, values: ['0']}
      - {minValues: 5}
  refused:
    /spec: [{replicas: 1, weight: 1}, {replicas: 1, limits: {nodes: 2, cpu: 1}}]
    /spec/disruption/budgets: [[{schedule: '@daily'}], [{}, {duration: 1h}]]
    /spec/template/metadata/labels: [{karpenter.sh/nodepool: a}, {karpenter.sh/team: a}, {my-karpenter.sh/a: a}, {kubernetes.io/hostname: a}]
    /spec/template/spec/nodeClassRef: [{group: ''}, {kind: ''}, {name: ''}]
    /spec/template/spec/requirements/0:
      - {key: karpenter.sh/nodepool}
      - {key: a.karpenter.sh/team}
      - {key: kubernetes.io/hostname}
      - {operator: In}
      - {operator: In, values: [], minValues: 1}
      - {operator: In, values: [a], minValues: 2}
      - {operator: Gt}
      - {operator: Lt, values: ['1', '2']}
      - {operator: Gte, values: ['-1']}
      - {operator: Lte, values: [4Gi]}
  refusedAsUpdate:
    /spec: [{replicas: 1}]
    /spec/template/spec/nodeClassRef: [{group: example.org}, {kind: SunNodeClass}]

- releases: [aws-v1.14.1]
  object:
    apiVersion: karpenter.sh/v1
    kind: NodePool
    spec:
      template:
        metadata: {labels: {team: web}}
        spec:
          nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: general}
          requirements: [{key: karpenter.k8s.aws/instance-tenancy, operator: Exists}]
  accepted:
    /spec/template/metadata/labels: [{karpenter.k8s.aws/ec2nodeclass: a}, {karpenter.azure.com/team: a}, {accelerator: a}]
  refused:
    /spec/template/metadata/labels: [{karpenter.k8s.aws/team: a}]
    /spec/template/spec/requirements/0/key: [karpenter.k8s.aws/instance-colour, karpenter.k8s.aws/instance-famly]

- releases: [azure-v1.14.2]
  object:
    apiVersion: karpenter.sh/v1
    kind: NodePool
    spec:
      template:
        metadata: {labels: {team: web}}
        spec:
          nodeClassRef: {group: karpenter.azure.com, kind: AKSNodeClass, name: general}
          requirements: [{key: karpenter.azure.com/sku-family, operator: Exists}]
  accepted:
    /spec/template/metadata/labels: [{karpenter.azure.com/aksnodeclass: a}, {kubernetes.azure.com/mode: user}]
  refused:
    /spec/template/metadata/labels: [{karpenter.azure.com/team: a}]
    /spec/template/spec/requirements/0/key: [karpenter.azure.com/sku-colour]

- releases: [aws-v1.14.1, azure-v1.14.2]
  object: &overlay
    apiVersion: karpenter.sh/v1alpha1
    kind: NodeOverlay
    spec: {price: '1', requirements: [{key: karpenter.sh/nodepool, operator: Exists}]}
  accepted:
    /spec: [{price: null, priceAdjustment: -10%}, {capacity: {example.com/fuse: 1}}]
    /spec/requirements/0: [{operator: NotIn, values: [a]}, {operator: Gt, values: ['1']}]
  refused:
    /spec: [{priceAdjustment: -10%}]
    /spec/capacity: [{cpu: 1}, {memory: 1}, {pods: 1}, {ephemeral-storage: 1}]
    /spec/requirements/0: [{operator: In}, {operator: NotIn, values: []}, {operator: Lt, values: [a]}, {key: karpenter.sh/team}, {key: kubernetes.io/hostname}]

- releases: [aws-v1.14.1]
  object: *overlay
  refused:
    /spec/requirements/0/key: [karpenter.k8s.aws/instance-colour, karpenter.k8s.aws/instance-tenancy]

- releases: [azure-v1.14.2]
  object: *overlay
  refused:
    /spec/requirements/0/key: [karpenter.azure.com/sku-colour]

- releases: [aws-v1.14.1]
  object:
    apiVersion: karpenter.k8s.aws/v1
    kind: EC2NodeClass
    spec:
      role: node
      amiSelectorTerms: [{alias: al2023@v20260101}]
      subnetSelectorTerms: [{id: subnet-1}]
      securityGroupSelectorTerms: [{id: sg-1}]
  accepted:
    /spec:
      - {role: null, instanceProfile: node}
      - {amiFamily: AL2023}
      - {amiFamily: Custom}
      - {amiFamily: Windows2025, amiSelectorTerms: [{alias: windows2025@latest}]}
      - {amiFamily: AL2, amiSelectorTerms: [{id: ami-1, ssmParameter: a}, {name: a, owner: b, tags: {a: '*'}}]}
    /spec/subnetSelectorTerms: [[{id: subnet-1, tags: {a: b}}, {tags: {}}]]
    /spec/securityGroupSelectorTerms: [[{id: sg-1, name: a}, {name: b}]]
    /spec/capacityReservationSelectorTerms: [[{id: cr-1}], [{instanceMatchCriteria: open, ownerID: '123456789012'}]]
    /spec/tags: [{Name: '', karpenter.sh/discovery: a}]
    /spec/placementGroupSelector: [{name: a}]
    /spec/connectionTracking: [{udpTimeout: 30}]
    /spec/blockDeviceMappings: [[{rootVolume: true, ebs: {snapshotID: a, volumeInitializationRate: 100}}, {rootVolume: false}, {}]]
    /spec/networkInterfaces:
      - []
      - [&primary {networkCardIndex: 0, deviceIndex: 0, interfaceType: interface}, &efa {networkCardIndex: 0, deviceIndex: 1, interfaceType: efa-only}]
    /spec/kubelet:
      - {imageGCLowThresholdPercent: 79, imageGCHighThresholdPercent: 80, kubeReserved: {pid: '1'}}
      - {evictionSoft: {}}
      - {evictionSoft: {pid.available: 5%}, evictionSoftGracePeriod: {pid.available: 1m}}
  refused:
    /spec:
      - {role: null}
      - {role: ''}
      - {instanceProfile: node}
      - {role: null, instanceProfile: ''}
      - {amiSelectorTerms: [{id: ami-1}]}
      - {amiFamily: AL2}
      - {amiFamily: AL2023, amiSelectorTerms: [{alias: al2@v1}]}
      - {amiFamily: AL2, amiSelectorTerms: [{alias: bottlerocket@v1}]}
      - {amiFamily: AL2, amiSelectorTerms: [{alias: windows2019@latest}]}
      - {amiFamily: AL2, amiSelectorTerms: [{alias: windows2022@latest}]}
      - {amiFamily: AL2, amiSelectorTerms: [{alias: windows2025@latest}]}
      - {amiFamily: AL2023, amiSelectorTerms: [{alias: al2023}]}
      - {amiFamily: AL2, amiSelectorTerms: [{owner: a}]}
      - {amiFamily: AL2, amiSelectorTerms: [{id: ami-1, owner: a}]}
      - {amiFamily: AL2, amiSelectorTerms: [{tags: {a: ''}}]}
    /spec/amiSelectorTerms: [[{alias: al2@v1}, {id: ami-1}]]
    /spec/amiSelectorTerms/0: [{id: ami-1}, {name: a}, {alias: al2023@}, {alias: ubuntu@v1}, {alias: windows2022@v1}]
    /spec/subnetSelectorTerms: [[], [{}], [{id: subnet-1, tags: {a: b}}], [{tags: {'': b}}]]
    /spec/securityGroupSelectorTerms: [[], [{}], [{id: sg-1, name: a}], [{id: sg-1, tags: {a: b}}], [{name: a, tags: {a: b}}], [{tags: {a: ''}}]]
    /spec/capacityReservationSelectorTerms: [[], [{ownerID: '123456789012'}], [{id: cr-1, instanceMatchCriteria: open}], [{tags: {a: ''}}]]
    /spec/tags: [{'': a}, {kubernetes.io/cluster/a: owned}, {'eks:eks-cluster-name': a}, {karpenter.k8s.aws/ec2nodeclass: a}, {karpenter.sh/nodeclaim: a}, {karpenter.sh/nodepool: a}]
    /spec/placementGroupSelector: [{}, {id: pg-1, name: a}]
    /spec/connectionTracking: [{}]
    /spec/blockDeviceMappings: [[{rootVolume: true}, {rootVolume: true}], [{ebs: {}}], [{ebs: {volumeSize: 1Gi, volumeInitializationRate: 100}}]]
    /spec/networkInterfaces:
      - [*efa]
      - [*primary, *primary]
      - [*primary, *efa, {networkCardIndex: 0, deviceIndex: 2, interfaceType: efa-only}]
    /spec/kubelet:
      - {imageGCLowThresholdPercent: 80, imageGCHighThresholdPercent: 80}
      - {evictionSoft: {pid.available: 5%}}
      - {evictionSoftGracePeriod: {pid.available: 1m}}
      - {evictionSoft: {pid.available: 5%}, evictionSoftGracePeriod: {memory.available: 1m}}
      - {evictionHard: {memory: 5%}}
      - {kubeReserved: {gpu: '1'}}
      - {kubeReserved: {cpu: '-1'}}
      - {systemReserved: {gpu: '1'}}
      - {systemReserved: {cpu: '-1'}}
  refusedTwice:
    /spec/kubelet: [{evictionSoft: {memory: 5%}, evictionSoftGracePeriod: {memory: 1m}}]

- releases: [azure-v1.14.2]
  object:
    apiVersion: karpenter.azure.com/v1beta1
    kind: AKSNodeClass
    spec:
      linuxOSConfig: {sysctls: {}}
      localDNS:
        mode: Required
        kubeDNSOverrides: &zones
          - &root {zone: ., forwardDestination: VnetDNS, protocol: PreferUDP, serveStale: Verify, forwardPolicy: Random, maxConcurrent: 1, queryLogging: Log, cacheDuration: 1h, serveStaleDuration: 1h}
          - {<<: *root, zone: cluster.local, forwardDestination: ClusterCoreDNS}
          - {<<: *root, zone: example.com}
        vnetDNSOverrides: *zones
  accepted:
    /spec:
      - {fipsMode: FIPS}
      - {fipsMode: Disabled, imageFamily: Ubuntu2404}
      - {linuxOSConfig: {swapFileSize: 1Gi}, kubelet: {failSwapOn: false}}
    /spec/tags: [{a/b: <c>}]
    /spec/linuxOSConfig/sysctls: [{netIPv4IPLocalPortRange: 1024 65535}, {netCoreRmemDefault: 300000, netCoreRmemMax: 300000}]
    /spec/localDNS/kubeDNSOverrides/0: [{forwardDestination: ClusterCoreDNS}]
  refused:
    /spec:
      - {fipsMode: FIPS, imageFamily: Ubuntu2204}
      - {fipsMode: FIPS, imageFamily: Ubuntu2404}
      - {linuxOSConfig: {swapFileSize: 1Gi}}
      - {linuxOSConfig: {swapFileSize: 1Gi}, kubelet: {failSwapOn: true}}
      - {kubelet: {imageGCLowThresholdPercent: 81, imageGCHighThresholdPercent: 80}}
    /spec/tags: [{'a\b': c}, {'a?': c}, {TEXT_OF_513: a}, {a: TEXT_OF_257}]
    /spec/linuxOSConfig/sysctls:
      - {netIPv4IPLocalPortRange: 1023 40000}
      - {netIPv4IPLocalPortRange: 61000 65000}
      - {netIPv4IPLocalPortRange: 1024 32767}
      - {netIPv4IPLocalPortRange: 1024 65536}
      - {netIPv4IPLocalPortRange: 50000 40000}
      - {netCoreRmemDefault: 300001, netCoreRmemMax: 300000}
      - {netCoreWmemDefault: 300001, netCoreWmemMax: 300000}
      - {netIPv4NeighDefaultGcThresh1: 2001, netIPv4NeighDefaultGcThresh2: 2000}
      - {netIPv4NeighDefaultGcThresh2: 2001, netIPv4NeighDefaultGcThresh3: 2000}
    /spec/localDNS/kubeDNSOverrides/0: [{zone: example.org}, {protocol: ForceTCP}]
    /spec/localDNS/kubeDNSOverrides/1: [{forwardDestination: VnetDNS}]
    /spec/localDNS/vnetDNSOverrides/0: [{protocol: ForceTCP}, {forwardDestination: ClusterCoreDNS}]
    /spec/localDNS/vnetDNSOverrides/1: [{zone: a.cluster.local}, {forwardDestination: VnetDNS}]
    /spec/localDNS/vnetDNSOverrides/2: [{forwardDestination: ClusterCoreDNS}]
