# The shape of a NodePool in Karpenter 1.14, without its CEL rules.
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
                          additionalProperties: {type: string, maxLength: 63, pattern: '^(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])?$'}
                    spec:
                      type: object
                      required: [nodeClassRef, requirements]
                      properties:
                        nodeClassRef:
                          type: object
                          required: [group, kind, name]
                          properties: {group: {type: string, pattern: '^[^/]*$'}, kind: {type: string}, name: {type: string}}
                        requirements:
                          type: array
                          maxItems: 100
                          x-kubernetes-list-type: atomic
                          items:
                            type: object
                            required: [key, operator]
                            properties:
                              key: {type: string, maxLength: 316, pattern: &name '^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*(\/))?([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9]$'}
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
