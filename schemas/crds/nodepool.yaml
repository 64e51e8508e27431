# A NodePool in Karpenter 1.14. The rules that each provider adds are in src/repo/validate/schema/store/provider.rs.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: nodepools.karpenter.sh}
spec:
  group: karpenter.sh
  scope: Cluster
  names: {kind: NodePool, listKind: NodePoolList, plural: nodepools, singular: nodepool, categories: [karpenter]}
  versions:
    - name: v1
      served: true
      storage: true
      subresources: {status: {}, scale: {specReplicasPath: .spec.replicas, statusReplicasPath: .status.nodes}}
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
              required: [template]
              x-kubernetes-validations:
                - rule: "!(has(self.replicas) && has(self.weight))"
                  message: a static pool, which has `replicas`, takes no `weight`
                  fieldPath: .weight
                - rule: "!(has(self.replicas) && has(self.limits)) || self.limits.all(resource, resource == 'nodes')"
                  message: a static pool, which has `replicas`, can limit only `nodes`
                  fieldPath: .limits
                - rule: "has(oldSelf.replicas) ? has(self.replicas) : !has(self.replicas)"
                  message: "`replicas` cannot be added to a pool or removed from it; create a pool with another name"
                  fieldPath: .replicas
              properties:
                replicas: {type: integer, format: int64, minimum: 0}
                weight: {type: integer, format: int32, minimum: 1, maximum: 100}
                limits: &quantities
                  type: object
                  additionalProperties:
                    x-kubernetes-int-or-string: true
                    anyOf: [{type: integer}, {type: string}]
                    pattern: '^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$'
                disruption:
                  type: object
                  default: {consolidateAfter: 0s}
                  required: [consolidateAfter]
                  properties:
                    consolidateAfter: {type: string, pattern: '^(([0-9]+(s|m|h))+|Never)$'}
                    consolidationPolicy: {type: string, default: WhenEmptyOrUnderutilized, enum: [WhenEmpty, WhenEmptyOrUnderutilized, Balanced]}
                    budgets:
                      type: array
                      default: [{nodes: 10%}]
                      maxItems: 50
                      x-kubernetes-list-type: atomic
                      items:
                        type: object
                        required: [nodes]
                        x-kubernetes-validations:
                          - rule: has(self.duration) || !has(self.schedule)
                            message: a budget with a `schedule` needs a `duration`
                          - rule: has(self.schedule) || !has(self.duration)
                            message: a budget with a `duration` needs a `schedule`
                        properties:
                          nodes: {type: string, default: 10%, pattern: '^((100|[0-9]{1,2})%|[0-9]+)$'}
                          reasons: {type: array, maxItems: 50, x-kubernetes-list-type: set, items: {type: string, enum: [Underutilized, Empty, Drifted]}}
                          schedule: {type: string, pattern: '^(@(annually|yearly|monthly|weekly|daily|midnight|hourly))|((.+)\s(.+)\s(.+)\s(.+)\s(.+))$'}
                          duration: {type: string, pattern: '^((([0-9]+(h|m))|([0-9]+h[0-9]+m))(0s)?)$'}
                template:
                  type: object
                  required: [spec]
                  properties:
                    metadata:
                      type: object
                      properties:
                        annotations: {type: object, x-kubernetes-map-type: granular, additionalProperties: {type: string}}
                        labels:
                          type: object
                          maxProperties: 100
                          x-kubernetes-map-type: atomic
                          x-kubernetes-validations:
                            - rule: self.all(key, key == 'karpenter.sh/capacity-type' || !key.split('/')[0].endsWith('karpenter.sh'))
                              message: the domain karpenter.sh is reserved, apart from `karpenter.sh/capacity-type`; use a domain of your own
                            - rule: self.all(key, key != 'kubernetes.io/hostname')
                              message: "`kubernetes.io/hostname` is reserved, since each node has its own"
                          additionalProperties: {type: string, maxLength: 63, pattern: '^(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])?$'}
                    spec:
                      type: object
                      required: [nodeClassRef, requirements]
                      properties:
                        nodeClassRef:
                          type: object
                          required: [group, kind, name]
                          x-kubernetes-validations:
                            - rule: size(self.group) > 0
                              message: name the class's API group, such as karpenter.k8s.aws
                              fieldPath: .group
                            - rule: size(self.kind) > 0
                              message: name the class's kind, such as EC2NodeClass
                              fieldPath: .kind
                            - rule: size(self.name) > 0
                              message: name the class
                              fieldPath: .name
                            - rule: "[self.group, self.kind] == [oldSelf.group, oldSelf.kind]"
                              message: the `group` and `kind` of a pool's class cannot change; create a pool with another name
                          properties: {group: {type: string, pattern: '^[^/]*$'}, kind: {type: string}, name: {type: string}}
                        requirements:
                          type: array
                          maxItems: 100
                          x-kubernetes-list-type: atomic
                          items:
                            type: object
                            required: [key, operator]
                            x-kubernetes-validations:
                              - rule: self.operator != 'In' || has(self.values) && size(self.values) > 0
                                message: "`In` needs at least one value"
                                fieldPath: .values
                              - rule: "!(self.operator in ['Gt', 'Gte', 'Lt', 'Lte']) || has(self.values) && size(self.values) == 1 && int(self.values[0]) >= 0"
                                message: "`Gt`, `Gte`, `Lt` and `Lte` take one whole number of 0 or more, such as 4, in quotes"
                                fieldPath: .values
                              - rule: self.operator != 'In' || !has(self.minValues) || !has(self.values) || size(self.values) == 0 || self.minValues <= size(self.values)
                                message: "`minValues` cannot be more than the number of values"
                                fieldPath: .minValues
                            properties:
                              key:
                                type: string
                                maxLength: 316
                                pattern: &name '^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*(\/))?([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9]$'
                                x-kubernetes-validations:
                                  - rule: self == 'karpenter.sh/capacity-type' || !self.split('/')[0].endsWith('karpenter.sh')
                                    message: the domain karpenter.sh is reserved, apart from `karpenter.sh/capacity-type`; use a domain of your own
                                  - rule: self != 'kubernetes.io/hostname'
                                    message: "`kubernetes.io/hostname` is reserved, since each node has its own"
                              operator: {type: string, enum: [In, NotIn, Exists, DoesNotExist, Gt, Lt, Gte, Lte]}
                              # The length and pattern sit on the list, as in Karpenter's CRD, where they check nothing.
                              values: {type: array, items: {type: string}, x-kubernetes-list-type: atomic, maxLength: 63, pattern: '^(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])?$'}
                              minValues: {type: integer, minimum: 1, maximum: 50}
                        taints: &taints
                          type: array
                          x-kubernetes-list-type: atomic
                          items:
                            type: object
                            required: [effect, key]
                            properties:
                              key: {type: string, minLength: 1, pattern: *name}
                              value: {type: string, pattern: *name}
                              effect: {type: string, enum: [NoSchedule, PreferNoSchedule, NoExecute]}
                              timeAdded: {type: string, format: date-time}
                        startupTaints: *taints
                        expireAfter: {type: string, default: 720h, pattern: '^(([0-9]+(s|m|h))+|Never)$'}
                        terminationGracePeriod: {type: string, pattern: '^([0-9]+(s|m|h))+$'}
            status:
              type: object
              properties:
                nodes: {type: integer, format: int64, default: 0}
                resources: *quantities
                nodeClassObservedGeneration: {type: integer, format: int64}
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
