# A NodeOverlay in Karpenter 1.14. An overlay names no provider, so it is held to the labels of both AWS and Azure.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: nodeoverlays.karpenter.sh}
spec:
  group: karpenter.sh
  scope: Cluster
  names: {kind: NodeOverlay, listKind: NodeOverlayList, plural: nodeoverlays, singular: nodeoverlay, shortNames: [overlays], categories: [karpenter]}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources: {status: {}}
      schema:
        openAPIV3Schema:
          type: object
          required: [spec]
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata: {type: object}
            spec:
              type: object
              required: [requirements]
              x-kubernetes-validations:
                - rule: "!(has(self.price) && has(self.priceAdjustment))"
                  message: set `price` or `priceAdjustment`, not both
              properties:
                weight: {type: integer, format: int32, minimum: 1, maximum: 10000}
                price: {type: string, pattern: '^\d+(\.\d+)?$'}
                priceAdjustment: {type: string, pattern: '^(([+-]{1}(\d*\.?\d+))|(\+{1}\d*\.?\d+%)|(^(-\d{1,2}(\.\d+)?%)$)|(-100%))$'}
                capacity:
                  type: object
                  x-kubernetes-validations:
                    - rule: self.all(resource, !(resource in ['cpu', 'ephemeral-storage', 'memory', 'pods']))
                      message: an overlay can add extended resources, but cannot set cpu, memory, ephemeral-storage or pods
                  additionalProperties:
                    x-kubernetes-int-or-string: true
                    anyOf: [{type: integer}, {type: string}]
                    pattern: '^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$'
                requirements:
                  type: array
                  maxItems: 100
                  x-kubernetes-list-type: atomic
                  items:
                    type: object
                    required: [key, operator]
                    x-kubernetes-validations:
                      - rule: "!(self.operator in ['In', 'NotIn']) || has(self.values) && size(self.values) > 0"
                        message: "`In` and `NotIn` need at least one value"
                        fieldPath: .values
                      - rule: "!(self.operator in ['Gt', 'Gte', 'Lt', 'Lte']) || has(self.values) && size(self.values) == 1 && int(self.values[0]) >= 0"
                        message: "`Gt`, `Gte`, `Lt` and `Lte` take one whole number of 0 or more, such as 4, in quotes"
                        fieldPath: .values
                    properties:
                      key:
                        type: string
                        maxLength: 316
                        pattern: '^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*(\/))?([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9]$'
                        x-kubernetes-validations:
                          - rule: "!self.split('/')[0].endsWith('karpenter.sh') || self in ['karpenter.sh/capacity-type', 'karpenter.sh/nodepool']"
                            message: of the labels of karpenter.sh, an overlay can select only by `capacity-type` and `nodepool`
                          - rule: self != 'kubernetes.io/hostname'
                            message: an overlay selects instance types, which have no `kubernetes.io/hostname`
                          - rule: >-
                              !self.split('/')[0].endsWith('karpenter.k8s.aws') || self.startsWith('karpenter.k8s.aws/') && self.split('/')[1] in [
                              'ec2nodeclass', 'instance-accelerator-count', 'instance-accelerator-manufacturer', 'instance-accelerator-name',
                              'instance-capability-flex', 'instance-category', 'instance-cpu', 'instance-cpu-manufacturer',
                              'instance-cpu-sustained-clock-speed-mhz', 'instance-ebs-bandwidth', 'instance-encryption-in-transit-supported',
                              'instance-family', 'instance-generation', 'instance-gpu-count', 'instance-gpu-manufacturer',
                              'instance-gpu-memory', 'instance-gpu-name', 'instance-hypervisor', 'instance-local-nvme', 'instance-memory',
                              'instance-network-bandwidth', 'instance-size']
                            message: an overlay in Karpenter 1.14 can select by no such label of karpenter.k8s.aws
                          - rule: >-
                              !self.split('/')[0].endsWith('karpenter.azure.com') || self.startsWith('karpenter.azure.com/') && self.split('/')[1] in [
                              'aksnodeclass', 'placement-scope', 'sku-cpu', 'sku-family', 'sku-gpu-count', 'sku-gpu-manufacturer',
                              'sku-gpu-name', 'sku-memory', 'sku-name', 'sku-networking-accelerated', 'sku-series',
                              'sku-storage-ephemeralos-maxsize', 'sku-storage-premium-capable', 'sku-storage-ultra-ssd', 'sku-version']
                            message: an overlay in Karpenter 1.14 can select by no such label of karpenter.azure.com
                      operator: {type: string, enum: [In, NotIn, Exists, DoesNotExist, Gt, Lt, Gte, Lte]}
                      values: {type: array, items: {type: string}, x-kubernetes-list-type: atomic, maxLength: 63, pattern: '^(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])?$'}
            status:
              type: object
              properties:
                conditions:
                  type: array
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [type]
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
