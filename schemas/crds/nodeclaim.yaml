# The shape of a NodeClaim in Karpenter 1.14, without its CEL rules.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: nodeclaims.karpenter.sh}
spec:
  group: karpenter.sh
  scope: Cluster
  names: {kind: NodeClaim, listKind: NodeClaimList, plural: nodeclaims, singular: nodeclaim, categories: [karpenter]}
  versions:
    - name: v1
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
                resources:
                  type: object
                  properties:
                    requests: &quantities
                      type: object
                      additionalProperties:
                        x-kubernetes-int-or-string: true
                        anyOf: [{type: integer}, {type: string}]
                        pattern: '^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$'
            status:
              type: object
              properties:
                nodeName: {type: string}
                providerID: {type: string}
                imageID: {type: string}
                capacity: *quantities
                allocatable: *quantities
                lastPodEventTime: {type: string, format: date-time}
                conditions:
                  type: array
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [type]
                  items:
                    type: object
                    required: [lastTransitionTime, status, type]
                    properties:
                      type: {type: string, maxLength: 316, pattern: '^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$'}
                      status: {type: string, enum: ["True", "False", Unknown]}
                      reason: {type: string, maxLength: 1024, pattern: '^([A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?|)$'}
                      message: {type: string, maxLength: 32768}
                      observedGeneration: {type: integer, format: int64, minimum: 0}
                      lastTransitionTime: {type: string, format: date-time}
