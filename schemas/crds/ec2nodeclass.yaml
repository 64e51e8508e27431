# An EC2NodeClass in Karpenter's AWS provider 1.14.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: ec2nodeclasses.karpenter.k8s.aws}
spec:
  group: karpenter.k8s.aws
  scope: Cluster
  names: {kind: EC2NodeClass, listKind: EC2NodeClassList, plural: ec2nodeclasses, singular: ec2nodeclass, shortNames: [ec2nc, ec2ncs], categories: [karpenter]}
  versions:
    - name: v1
      served: true
      storage: true
      subresources: {status: {}}
      schema:
        openAPIV3Schema:
          type: object
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata: {type: object}
            spec:
              type: object
              required: [amiSelectorTerms, securityGroupSelectorTerms, subnetSelectorTerms]
              x-kubernetes-validations:
                - rule: has(self.role) || has(self.instanceProfile)
                  message: a class needs exactly one of `role` and `instanceProfile`, and this has neither
                - rule: "!(has(self.role) && has(self.instanceProfile))"
                  message: a class needs exactly one of `role` and `instanceProfile`, and this has both
                  fieldPath: .instanceProfile
                - rule: has(self.amiFamily) || self.amiSelectorTerms.exists(term, has(term.alias))
                  message: set `amiFamily`, or select the image by `alias`
                - rule: "!has(self.amiFamily) || self.amiFamily == 'Custom' || self.amiSelectorTerms.all(term, !has(term.alias) || term.alias.lowerAscii().split('@')[0] == self.amiFamily.lowerAscii())"
                  message: beside an `alias`, `amiFamily` must be the alias's family or Custom, or be left out
                  fieldPath: .amiFamily
              properties:
                role:
                  type: string
                  x-kubernetes-validations:
                    - rule: size(self) > 0
                      message: name an IAM role
                instanceProfile:
                  type: string
                  x-kubernetes-validations:
                    - rule: size(self) > 0
                      message: name an instance profile
                userData: {type: string}
                context: {type: string}
                tags:
                  type: object
                  additionalProperties: {type: string}
                  x-kubernetes-validations:
                    - rule: self.all(key, size(key) > 0)
                      message: a tag needs a key
                    - rule: self.all(key, !key.startsWith('kubernetes.io/cluster'))
                      message: tags that start with kubernetes.io/cluster are Karpenter's to set; remove it
                    - rule: self.all(key, !(key in ['eks:eks-cluster-name', 'karpenter.k8s.aws/ec2nodeclass', 'karpenter.sh/nodeclaim', 'karpenter.sh/nodepool']))
                      message: Karpenter sets this tag itself; remove it
                associatePublicIPAddress: {type: boolean}
                detailedMonitoring: {type: boolean}
                instanceStorePolicy: {type: string, enum: [RAID0]}
                ipPrefixCount: {type: integer, format: int32, minimum: 0}
                amiFamily: {type: string, enum: [AL2, AL2023, Bottlerocket, Custom, Windows2019, Windows2022, Windows2025]}
                amiSelectorTerms:
                  type: array
                  minItems: 1
                  maxItems: 30
                  x-kubernetes-validations:
                    - rule: size(self) == 1 || self.all(term, !has(term.alias))
                      message: a term with an `alias` must be the only term
                  items:
                    type: object
                    x-kubernetes-validations:
                      - rule: has(self.alias) || has(self.id) || has(self.name) || has(self.ssmParameter) || has(self.tags)
                        message: a term needs `alias`, `id`, `name`, `ssmParameter` or `tags`
                      - rule: "!(has(self.alias) || has(self.id)) || has(self.alias) != has(self.id) && !(has(self.name) || has(self.owner) || has(self.tags))"
                        message: "`alias` or `id` must stand alone in its term"
                    properties:
                      alias:
                        type: string
                        maxLength: 30
                        x-kubernetes-validations:
                          - rule: self.matches('^(al2|al2023|bottlerocket|windows20(19|22|25))@.+$')
                            message: an alias is family@version, such as al2023@v20260101; the families are al2, al2023, bottlerocket, windows2019, windows2022 and windows2025
                          - rule: "!self.matches('^windows20(19|22|25)@.') || self.split('@')[1] == 'latest'"
                            message: a Windows alias takes only the version `latest`; to pin an image, select it by `id` or `name`
                      id: {type: string, pattern: 'ami-[0-9a-z]+'}
                      name: {type: string}
                      owner: {type: string}
                      ssmParameter: {type: string}
                      tags: &tags
                        type: object
                        maxProperties: 20
                        additionalProperties: {type: string}
                        x-kubernetes-validations:
                          - rule: self.all(key, size(key) > 0 && size(self[key]) > 0)
                            message: a tag to select by needs a key and a value; `*` matches any value
                subnetSelectorTerms:
                  type: array
                  maxItems: 30
                  # Here and in the next two lists, Karpenter's CRD refuses a mix of fields only if every term has it.
                  x-kubernetes-validations:
                    - rule: size(self) > 0
                      message: select at least one subnet
                    - rule: size(self) == 0 || self.exists(term, !(has(term.id) && has(term.tags)))
                      message: a term takes `id` or `tags`, not both
                  items:
                    type: object
                    x-kubernetes-validations:
                      - rule: has(self.id) || has(self.tags)
                        message: a term needs `id` or `tags`
                    properties: {id: {type: string, pattern: 'subnet-[0-9a-z]+'}, tags: *tags}
                securityGroupSelectorTerms:
                  type: array
                  maxItems: 30
                  x-kubernetes-validations:
                    - rule: size(self) > 0
                      message: select at least one security group
                    - rule: size(self) == 0 || self.exists(term, !has(term.id) || !(has(term.name) || has(term.tags))) && self.exists(term, !has(term.name) || !(has(term.id) || has(term.tags)))
                      message: a term takes only one of `id`, `name` and `tags`
                  items:
                    type: object
                    x-kubernetes-validations:
                      - rule: has(self.id) || has(self.name) || has(self.tags)
                        message: a term needs `id`, `name` or `tags`
                    properties: {id: {type: string, pattern: 'sg-[0-9a-z]+'}, name: {type: string}, tags: *tags}
                capacityReservationSelectorTerms:
                  type: array
                  maxItems: 30
                  x-kubernetes-validations:
                    - rule: size(self) > 0
                      message: select at least one reservation, or leave the list out
                    - rule: size(self) == 0 || self.exists(term, !has(term.id) || !(has(term.instanceMatchCriteria) || has(term.ownerID) || has(term.tags)))
                      message: "`id` must stand alone in its term"
                  items:
                    type: object
                    x-kubernetes-validations:
                      - rule: has(self.id) || has(self.instanceMatchCriteria) || has(self.tags)
                        message: a term needs `id`, `instanceMatchCriteria` or `tags`
                    properties:
                      id: &reservation {type: string, pattern: '^cr-[0-9a-z]+$'}
                      ownerID: &account {type: string, pattern: '^[0-9]{12}$'}
                      instanceMatchCriteria: &criteria {type: string, enum: [open, targeted]}
                      tags: *tags
                placementGroupSelector:
                  type: object
                  x-kubernetes-validations:
                    - rule: has(self.id) != has(self.name)
                      message: set exactly one of `id` and `name`
                  properties: {id: {type: string, pattern: '^pg-[0-9a-z]+$'}, name: {type: string, minLength: 1}}
                blockDeviceMappings:
                  type: array
                  maxItems: 50
                  x-kubernetes-validations:
                    - rule: size(self.filter(disk, has(disk.rootVolume) && disk.rootVolume)) < 2
                      message: only one device can be the `rootVolume`
                  items:
                    type: object
                    properties:
                      deviceName: {type: string}
                      rootVolume: {type: boolean}
                      ebs:
                        type: object
                        x-kubernetes-validations:
                          - rule: has(self.volumeSize) || has(self.snapshotID)
                            message: a volume needs `volumeSize` or `snapshotID`
                          - rule: has(self.snapshotID) && size(self.snapshotID) > 0 || !has(self.volumeInitializationRate)
                            message: it applies only to a volume with a `snapshotID`
                            fieldPath: .volumeInitializationRate
                        properties:
                          volumeType: {type: string, enum: [standard, io1, io2, gp2, gp3, sc1, st1]}
                          volumeSize: {type: string, pattern: '^((?:[1-9][0-9]{0,3}|[1-4][0-9]{4}|[5][0-8][0-9]{3}|59000)Gi|(?:[1-9][0-9]{0,3}|[1-5][0-9]{4}|[6][0-3][0-9]{3}|64000)G|([1-9]||[1-5][0-7]|58)Ti|([1-9]||[1-5][0-9]|6[0-3]|64)T)$'}
                          volumeInitializationRate: {type: integer, format: int32, minimum: 100, maximum: 300}
                          iops: {type: integer, format: int64}
                          throughput: {type: integer, format: int64}
                          encrypted: {type: boolean}
                          kmsKeyID: {type: string}
                          snapshotID: {type: string}
                          deleteOnTermination: {type: boolean}
                metadataOptions:
                  type: object
                  default: {httpEndpoint: enabled, httpProtocolIPv6: disabled, httpPutResponseHopLimit: 1, httpTokens: required}
                  properties:
                    httpEndpoint: {type: string, default: enabled, enum: [enabled, disabled]}
                    httpProtocolIPv6: {type: string, default: disabled, enum: [enabled, disabled]}
                    httpPutResponseHopLimit: {type: integer, format: int64, default: 1, minimum: 1, maximum: 64}
                    httpTokens: {type: string, default: required, enum: [required, optional]}
                networkInterfaces:
                  type: array
                  maxItems: 150
                  x-kubernetes-validations:
                    - rule: size(self) == 0 || self.exists(nic, nic.interfaceType == 'interface' && [nic.networkCardIndex, nic.deviceIndex] == [0, 0])
                      message: list the primary interface, with `networkCardIndex` 0, `deviceIndex` 0 and the type `interface`
                    - rule: self.all(nic, self.exists_one(other, other.networkCardIndex == nic.networkCardIndex && other.deviceIndex == nic.deviceIndex))
                      message: two interfaces cannot share both `networkCardIndex` and `deviceIndex`
                    - rule: self.all(nic, nic.interfaceType != 'efa-only' || self.exists_one(other, other.interfaceType == 'efa-only' && other.networkCardIndex == nic.networkCardIndex))
                      message: a network card takes only one `efa-only` interface
                  items:
                    type: object
                    required: [deviceIndex, interfaceType, networkCardIndex]
                    properties:
                      interfaceType: {type: string, enum: [interface, efa-only]}
                      deviceIndex: {type: integer, format: int32, minimum: 0}
                      networkCardIndex: {type: integer, format: int32, minimum: 0}
                connectionTracking:
                  type: object
                  x-kubernetes-validations:
                    - rule: has(self.udpTimeout) || has(self.udpStreamTimeout) || has(self.tcpEstablishedTimeout)
                      message: set at least one timeout, or leave `connectionTracking` out
                  properties:
                    tcpEstablishedTimeout: {type: integer, format: int32, minimum: 60, maximum: 432000}
                    udpStreamTimeout: {type: integer, format: int32, minimum: 60, maximum: 180}
                    udpTimeout: {type: integer, format: int32, minimum: 30, maximum: 60}
                cpuOptions: {type: object, properties: {nestedVirtualization: {type: string, enum: [enabled, disabled]}}}
                kubelet:
                  type: object
                  x-kubernetes-validations:
                    - rule: "!has(self.imageGCLowThresholdPercent) || !has(self.imageGCHighThresholdPercent) || self.imageGCLowThresholdPercent < self.imageGCHighThresholdPercent"
                      message: it must be below `imageGCHighThresholdPercent`
                      fieldPath: .imageGCLowThresholdPercent
                    - rule: "(has(self.evictionSoft) ? size(self.evictionSoft) : 0) == (has(self.evictionSoftGracePeriod) ? size(self.evictionSoftGracePeriod) : 0) && (!has(self.evictionSoft) || self.evictionSoft.all(signal, signal in self.evictionSoftGracePeriod))"
                      message: "`evictionSoft` and `evictionSoftGracePeriod` must name the same signals"
                  properties:
                    clusterDNS: {type: array, items: {type: string}}
                    cpuCFSQuota: {type: boolean}
                    maxPods: {type: integer, format: int32, minimum: 0}
                    podsPerCore: {type: integer, format: int32, minimum: 0}
                    imageGCHighThresholdPercent: {type: integer, format: int32, minimum: 0, maximum: 100}
                    imageGCLowThresholdPercent: {type: integer, format: int32, minimum: 0, maximum: 100}
                    kubeReserved: &reserved
                      type: object
                      x-kubernetes-validations:
                        - rule: self.all(resource, resource in ['cpu', 'ephemeral-storage', 'memory', 'pid'])
                          message: only cpu, memory, ephemeral-storage and pid can be reserved
                        - rule: self.all(resource, !self[resource].startsWith('-'))
                          message: a reservation cannot be negative
                      additionalProperties: {type: string, pattern: '^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$'}
                    systemReserved: *reserved
                    evictionHard: &thresholds
                      type: object
                      x-kubernetes-validations: &signals
                        - rule: self.all(signal, signal in ['imagefs.available', 'imagefs.inodesFree', 'memory.available', 'nodefs.available', 'nodefs.inodesFree', 'pid.available'])
                          message: the eviction signals are memory.available, nodefs.available, nodefs.inodesFree, imagefs.available, imagefs.inodesFree and pid.available
                      additionalProperties: {type: string, pattern: '^((\d{1,2}(\.\d{1,2})?|100(\.0{1,2})?)%||(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?)$'}
                    evictionSoft: *thresholds
                    evictionSoftGracePeriod: {type: object, additionalProperties: {type: string}, x-kubernetes-validations: *signals}
                    evictionMaxPodGracePeriod: {type: integer, format: int32}
            status:
              type: object
              properties:
                instanceProfile: {type: string}
                subnets:
                  type: array
                  items: {type: object, required: [id, zone], properties: {id: {type: string}, zone: {type: string}, zoneID: {type: string}}}
                securityGroups:
                  type: array
                  items: {type: object, required: [id], properties: {id: {type: string}, name: {type: string}}}
                amis:
                  type: array
                  items:
                    type: object
                    required: [id, requirements]
                    properties:
                      id: {type: string}
                      name: {type: string}
                      deprecated: {type: boolean}
                      requirements:
                        type: array
                        items:
                          type: object
                          required: [key, operator]
                          properties:
                            key: {type: string}
                            operator: {type: string}
                            values: {type: array, items: {type: string}, x-kubernetes-list-type: atomic}
                capacityReservations:
                  type: array
                  items:
                    type: object
                    required: [availabilityZone, id, instanceMatchCriteria, instanceType, ownerID]
                    properties:
                      id: *reservation
                      ownerID: *account
                      instanceMatchCriteria: *criteria
                      availabilityZone: {type: string}
                      instanceType: {type: string}
                      interruptible: {type: boolean}
                      endTime: {type: string, format: date-time}
                      reservationType: {type: string, default: default, enum: [default, capacity-block]}
                      state: {type: string, default: active, enum: [active, expiring]}
                conditions:
                  type: array
                  items:
                    type: object
                    required: [lastTransitionTime, message, reason, status, type]
                    properties:
                      type: {type: string, maxLength: 316, pattern: '^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$'}
                      status: {type: string, enum: ["True", "False", Unknown]}
                      reason: {type: string, minLength: 1, maxLength: 1024, pattern: '^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$'}
                      message: {type: string, maxLength: 32768}
                      observedGeneration: {type: integer, format: int64, minimum: 0}
                      lastTransitionTime: {type: string, format: date-time}
