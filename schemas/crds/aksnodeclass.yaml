# An AKSNodeClass in Karpenter's Azure provider 1.14.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: aksnodeclasses.karpenter.azure.com}
spec:
  group: karpenter.azure.com
  scope: Cluster
  names: {kind: AKSNodeClass, listKind: AKSNodeClassList, plural: aksnodeclasses, singular: aksnodeclass, shortNames: [aksnc, aksncs], categories: [karpenter, nap]}
  versions:
    - name: v1beta1
      served: true
      storage: true
      subresources: {status: {}}
      schema: &schema
        openAPIV3Schema:
          type: object
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata: {type: object}
            spec:
              type: object
              x-kubernetes-validations:
                - rule: "!has(self.fipsMode) || self.fipsMode != 'FIPS' || self.imageFamily in ['Ubuntu', 'AzureLinux']"
                  message: "`fipsMode` FIPS needs the image family Ubuntu or AzureLinux"
                  fieldPath: .imageFamily
                - rule: has(self.kubelet) && has(self.kubelet.failSwapOn) && !self.kubelet.failSwapOn || !(has(self.linuxOSConfig) && has(self.linuxOSConfig.swapFileSize))
                  message: "`swapFileSize` needs `kubelet.failSwapOn` set to false"
                  fieldPath: .linuxOSConfig
              properties:
                imageFamily: {type: string, default: Ubuntu, enum: [Ubuntu, Ubuntu2204, Ubuntu2404, AzureLinux]}
                fipsMode: {type: string, enum: [FIPS, Disabled]}
                osDiskSizeGB: {type: integer, format: int32, default: 128, minimum: 30, maximum: 2048}
                maxPods: {type: integer, format: int32, minimum: 10, maximum: 250}
                tags:
                  type: object
                  additionalProperties: {type: string}
                  x-kubernetes-validations:
                    - rule: self.all(key, !key.matches(r'[%&<>?\\]'))
                      message: a tag's key cannot have a backslash or any of % & < > ?
                    - rule: self.all(key, size(key) < 513)
                      message: a tag's key takes at most 512 characters
                    - rule: self.all(key, size(self[key]) < 257)
                      message: a tag's value takes at most 256 characters
                vnetSubnetID: {type: string, pattern: '(?i)^\/subscriptions\/[^\/]+\/resourceGroups\/[a-zA-Z0-9_\-().]{0,89}[a-zA-Z0-9_\-()]\/providers\/Microsoft\.Network\/virtualNetworks\/[^\/]+\/subnets\/[^\/]+$'}
                artifactStreaming: {type: object, properties: {enabled: {type: boolean}}}
                security: {type: object, properties: {encryptionAtHost: {type: boolean}}}
                gpu: {type: object, properties: {mode: {type: string, default: Driver, enum: [Driver, None]}}}
                kubelet:
                  type: object
                  x-kubernetes-validations:
                    - rule: "!has(self.imageGCLowThresholdPercent) || !has(self.imageGCHighThresholdPercent) || self.imageGCLowThresholdPercent < self.imageGCHighThresholdPercent"
                      message: it must be below `imageGCHighThresholdPercent`
                      fieldPath: .imageGCLowThresholdPercent
                  properties:
                    allowedUnsafeSysctls: {type: array, items: {type: string}}
                    containerLogMaxFiles: {type: integer, format: int32, default: 5, minimum: 2}
                    containerLogMaxSize: {type: string, default: 50Mi, pattern: &size '^\d+(E|P|T|G|M|K|Ei|Pi|Ti|Gi|Mi|Ki)$'}
                    cpuCFSQuota: {type: boolean, default: true}
                    cpuCFSQuotaPeriod: {type: string, default: 100ms}
                    cpuManagerPolicy: {type: string, default: none, enum: [none, static]}
                    topologyManagerPolicy: {type: string, default: none, enum: [none, best-effort, restricted, single-numa-node]}
                    failSwapOn: {type: boolean}
                    imageGCHighThresholdPercent: {type: integer, format: int32, minimum: 0, maximum: 100}
                    imageGCLowThresholdPercent: {type: integer, format: int32, minimum: 0, maximum: 100}
                    podPidsLimit: {type: integer, format: int64}
                linuxOSConfig:
                  type: object
                  properties:
                    swapFileSize: {type: string, pattern: *size}
                    transparentHugePageDefrag: {type: string, enum: [always, defer, defer+madvise, madvise, never]}
                    transparentHugePageEnabled: {type: string, enum: [always, madvise, never]}
                    sysctls:
                      type: object
                      x-kubernetes-validations:
                        - rule: "!has(self.netCoreRmemDefault) || !has(self.netCoreRmemMax) || self.netCoreRmemDefault <= self.netCoreRmemMax"
                          message: it cannot be above `netCoreRmemMax`
                          fieldPath: .netCoreRmemDefault
                        - rule: "!has(self.netCoreWmemDefault) || !has(self.netCoreWmemMax) || self.netCoreWmemDefault <= self.netCoreWmemMax"
                          message: it cannot be above `netCoreWmemMax`
                          fieldPath: .netCoreWmemDefault
                        - rule: "!has(self.netIPv4NeighDefaultGcThresh1) || !has(self.netIPv4NeighDefaultGcThresh2) || self.netIPv4NeighDefaultGcThresh1 <= self.netIPv4NeighDefaultGcThresh2"
                          message: it cannot be above `netIPv4NeighDefaultGcThresh2`
                          fieldPath: .netIPv4NeighDefaultGcThresh1
                        - rule: "!has(self.netIPv4NeighDefaultGcThresh2) || !has(self.netIPv4NeighDefaultGcThresh3) || self.netIPv4NeighDefaultGcThresh2 <= self.netIPv4NeighDefaultGcThresh3"
                          message: it cannot be above `netIPv4NeighDefaultGcThresh3`
                          fieldPath: .netIPv4NeighDefaultGcThresh2
                      properties:
                        fsAioMaxNr: {type: integer, format: int32, minimum: 65536, maximum: 6553500}
                        fsFileMax: {type: integer, format: int32, minimum: 8192, maximum: 12000500}
                        fsInotifyMaxUserWatches: {type: integer, format: int32, minimum: 781250, maximum: 2097152}
                        fsNrOpen: {type: integer, format: int32, minimum: 8192, maximum: 20000500}
                        kernelThreadsMax: {type: integer, format: int32, minimum: 20, maximum: 513785}
                        netCoreNetdevMaxBacklog: {type: integer, format: int32, minimum: 1000, maximum: 3240000}
                        netCoreOptmemMax: {type: integer, format: int32, minimum: 20480, maximum: 4194304}
                        netCoreRmemDefault: {type: integer, format: int32, minimum: 212992, maximum: 134217728}
                        netCoreRmemMax: {type: integer, format: int32, minimum: 212992, maximum: 134217728}
                        netCoreSomaxconn: {type: integer, format: int32, minimum: 4096, maximum: 3240000}
                        netCoreWmemDefault: {type: integer, format: int32, minimum: 212992, maximum: 134217728}
                        netCoreWmemMax: {type: integer, format: int32, minimum: 212992, maximum: 134217728}
                        netIPv4NeighDefaultGcThresh1: {type: integer, format: int32, minimum: 128, maximum: 80000}
                        netIPv4NeighDefaultGcThresh2: {type: integer, format: int32, minimum: 512, maximum: 90000}
                        netIPv4NeighDefaultGcThresh3: {type: integer, format: int32, minimum: 1024, maximum: 100000}
                        netIPv4TCPFinTimeout: {type: integer, format: int32, minimum: 5, maximum: 120}
                        netIPv4TCPKeepaliveIntvl: {type: integer, format: int32, minimum: 10, maximum: 90}
                        netIPv4TCPKeepaliveProbes: {type: integer, format: int32, minimum: 1, maximum: 15}
                        netIPv4TCPKeepaliveTime: {type: integer, format: int32, minimum: 30, maximum: 432000}
                        netIPv4TCPMaxSynBacklog: {type: integer, format: int32, minimum: 128, maximum: 3240000}
                        netIPv4TCPMaxTwBuckets: {type: integer, format: int32, minimum: 8000, maximum: 1440000}
                        netNetfilterNfConntrackBuckets: {type: integer, format: int32, minimum: 65536, maximum: 524288}
                        netNetfilterNfConntrackMax: {type: integer, format: int32, minimum: 131072, maximum: 2097152}
                        vmMaxMapCount: {type: integer, format: int32, minimum: 65530, maximum: 262144}
                        vmSwappiness: {type: integer, format: int32, minimum: 0, maximum: 100}
                        vmVfsCachePressure: {type: integer, format: int32, minimum: 0, maximum: 100}
                        netIPv4IPLocalPortRange:
                          type: string
                          pattern: '^\d+ \d+$'
                          x-kubernetes-validations:
                            - rule: "[int(self.split(' ')[0])].all(first, 1024 <= first && first <= 60999)"
                              message: the first port must be from 1024 to 60999
                            - rule: "[int(self.split(' ')[1])].all(last, 32768 <= last && last <= 65535)"
                              message: the last port must be from 32768 to 65535
                            - rule: int(self.split(' ')[1]) >= int(self.split(' ')[0])
                              message: the first port cannot be above the last
                        netIPv4TCPTwReuse: {type: boolean}
                localDNS:
                  type: object
                  required: [kubeDNSOverrides, mode, vnetDNSOverrides]
                  properties:
                    mode: {type: string, enum: [Preferred, Required, Disabled]}
                    kubeDNSOverrides:
                      type: array
                      maxItems: 100
                      x-kubernetes-list-type: map
                      x-kubernetes-list-map-keys: [zone]
                      x-kubernetes-validations:
                        - &both-zones
                          rule: self.exists(entry, entry.zone == '.') && self.exists(entry, entry.zone == 'cluster.local')
                          message: list both the zone `.` and the zone `cluster.local`
                      items: &override
                        type: object
                        x-kubernetes-validations:
                          - rule: self.protocol != 'ForceTCP' || self.serveStale != 'Verify'
                            message: it cannot be Verify where `protocol` is ForceTCP
                            fieldPath: .serveStale
                          - rule: self.forwardDestination != 'VnetDNS' || !self.zone.endsWith('cluster.local')
                            message: a zone in cluster.local must forward to ClusterCoreDNS
                            fieldPath: .forwardDestination
                        required: [cacheDuration, forwardDestination, forwardPolicy, maxConcurrent, protocol, queryLogging, serveStale, serveStaleDuration, zone]
                        properties:
                          zone: {type: string, minLength: 1, maxLength: 254, pattern: '^(\.|[A-Za-z0-9]([A-Za-z0-9_-]{0,61}[A-Za-z0-9])?(\.[A-Za-z0-9]([A-Za-z0-9_-]{0,61}[A-Za-z0-9])?)*\.?)$'}
                          protocol: {type: string, enum: [PreferUDP, ForceTCP]}
                          forwardDestination: {type: string, enum: [ClusterCoreDNS, VnetDNS]}
                          forwardPolicy: {type: string, enum: [Sequential, RoundRobin, Random]}
                          maxConcurrent: {type: integer, format: int32, minimum: 0}
                          queryLogging: {type: string, enum: [Error, Log]}
                          cacheDuration: &duration {type: string, pattern: '^([0-9]+(s|m|h))+$'}
                          serveStale: {type: string, enum: [Verify, Immediate, Disable]}
                          serveStaleDuration: *duration
                    vnetDNSOverrides:
                      type: array
                      maxItems: 100
                      x-kubernetes-list-type: map
                      x-kubernetes-list-map-keys: [zone]
                      items: *override
                      x-kubernetes-validations:
                        - rule: self.all(entry, entry.forwardDestination != 'ClusterCoreDNS' || entry.zone.endsWith('cluster.local'))
                          message: here a zone outside cluster.local must forward to VnetDNS
                        - *both-zones
            status:
              type: object
              properties:
                kubernetesVersion: {type: string}
                localDNSState: {type: string, enum: [Enabled, Disabled]}
                images:
                  type: array
                  items:
                    type: object
                    required: [id, requirements]
                    properties:
                      id: {type: string}
                      requirements:
                        type: array
                        items:
                          type: object
                          required: [key, operator]
                          properties:
                            key: {type: string}
                            operator: {type: string}
                            values: {type: array, items: {type: string}, x-kubernetes-list-type: atomic}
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
    - {name: v1alpha2, served: true, storage: false, deprecated: true, subresources: {status: {}}, schema: *schema}
