# The shape of an EC2NodeClass in Karpenter's AWS provider 1.14, without its CEL rules.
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
              properties:
                role: {type: string}
                instanceProfile: {type: string}
                userData: {type: string}
                context: {type: string}
                tags: {type: object, additionalProperties: {type: string}}
                associatePublicIPAddress: {type: boolean}
                detailedMonitoring: {type: boolean}
                instanceStorePolicy: {type: string, enum: [RAID0]}
                ipPrefixCount: {type: integer, format: int32, minimum: 0}
                amiFamily: {type: string, enum: [AL2, AL2023, Bottlerocket, Custom, Windows2019, Windows2022, Windows2025]}
                amiSelectorTerms:
                  type: array
                  minItems: 1
                  maxItems: 30
                  items:
                    type: object
                    properties:
                      alias: {type: string, maxLength: 30}
                      id: {type: string, pattern: 'ami-[0-9a-z]+'}
                      name: {type: string}
                      owner: {type: string}
                      ssmParameter: {type: string}
                      tags: &tags {type: object, maxProperties: 20, additionalProperties: {type: string}}
                subnetSelectorTerms:
                  type: array
                  maxItems: 30
                  items: {type: object, properties: {id: {type: string, pattern: 'subnet-[0-9a-z]+'}, tags: *tags}}
                securityGroupSelectorTerms:
                  type: array
                  maxItems: 30
                  items: {type: object, properties: {id: {type: string, pattern: 'sg-[0-9a-z]+'}, name: {type: string}, tags: *tags}}
                capacityReservationSelectorTerms:
                  type: array
                  maxItems: 30
                  items:
                    type: object
                    properties:
                      id: &reservation {type: string, pattern: '^cr-[0-9a-z]+$'}
                      ownerID: &account {type: string, pattern: '^[0-9]{12}$'}
                      instanceMatchCriteria: &criteria {type: string, enum: [open, targeted]}
                      tags: *tags
                placementGroupSelector:
                  type: object
                  properties: {id: {type: string, pattern: '^pg-[0-9a-z]+$'}, name: {type: string, minLength: 1}}
                blockDeviceMappings:
                  type: array
                  maxItems: 50
                  items:
                    type: object
                    properties:
                      deviceName: {type: string}
                      rootVolume: {type: boolean}
                      ebs:
                        type: object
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
                  items:
                    type: object
                    required: [deviceIndex, interfaceType, networkCardIndex]
                    properties:
                      interfaceType: {type: string, enum: [interface, efa-only]}
                      deviceIndex: {type: integer, format: int32, minimum: 0}
                      networkCardIndex: {type: integer, format: int32, minimum: 0}
                connectionTracking:
                  type: object
                  properties:
                    tcpEstablishedTimeout: {type: integer, format: int32, minimum: 60, maximum: 432000}
                    udpStreamTimeout: {type: integer, format: int32, minimum: 60, maximum: 180}
                    udpTimeout: {type: integer, format: int32, minimum: 30, maximum: 60}
                cpuOptions: {type: object, properties: {nestedVirtualization: {type: string, enum: [enabled, disabled]}}}
                kubelet:
                  type: object
                  properties:
                    clusterDNS: {type: array, items: {type: string}}
                    cpuCFSQuota: {type: boolean}
                    maxPods: {type: integer, format: int32, minimum: 0}
                    podsPerCore: {type: integer, format: int32, minimum: 0}
                    imageGCHighThresholdPercent: {type: integer, format: int32, minimum: 0, maximum: 100}
                    imageGCLowThresholdPercent: {type: integer, format: int32, minimum: 0, maximum: 100}
                    kubeReserved: &reserved
                      type: object
                      additionalProperties: {type: string, pattern: '^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$'}
                    systemReserved: *reserved
                    evictionHard: &thresholds
                      type: object
                      additionalProperties: {type: string, pattern: '^((\d{1,2}(\.\d{1,2})?|100(\.0{1,2})?)%||(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?)$'}
                    evictionSoft: *thresholds
                    evictionSoftGracePeriod: {type: object, additionalProperties: {type: string}}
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
