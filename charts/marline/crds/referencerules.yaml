apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    marline.dev/served-by: marline
  name: referencerules.marline.dev
spec:
  conversion:
    strategy: None
  group: marline.dev
  names:
    categories:
    - marline
    kind: ReferenceRule
    listKind: ReferenceRuleList
    plural: referencerules
    singular: referencerule
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.target.kind
      name: Kind
      type: string
    - jsonPath: .spec.nudge
      name: Nudge
      type: boolean
    - jsonPath: .spec.protect
      name: Protect
      type: boolean
    - jsonPath: .status.objects
      name: Objects
      type: integer
    - jsonPath: .status.brokenReferences
      name: Broken
      type: integer
    - jsonPath: .status.conditions[?(@.type=='Ready')].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=='Ready')].reason
      name: Reason
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Watches the references of another controller's kind, and can nudge its objects and protect what they name.
        properties:
          spec:
            properties:
              ignorePaths:
                description: Fields in which nothing is taken for a reference by its name alone.
                items:
                  maxLength: 1024
                  minLength: 1
                  type: string
                maxItems: 100
                type: array
              namespaceSelector:
                description: The namespaces whose objects the rule covers, by their labels. It does not narrow a cluster-scoped kind.
                properties:
                  matchExpressions:
                    items:
                      properties:
                        key:
                          minLength: 1
                          type: string
                        operator:
                          enum:
                          - In
                          - NotIn
                          - Exists
                          - DoesNotExist
                          type: string
                        values:
                          items:
                            type: string
                          type: array
                      required:
                      - key
                      - operator
                      type: object
                      x-kubernetes-validations:
                      - message: In and NotIn need values; Exists and DoesNotExist take none
                        rule: (self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)
                    maxItems: 100
                    type: array
                  matchLabels:
                    additionalProperties:
                      type: string
                    type: object
                type: object
              nudge:
                default: false
                description: Annotate an object when a Secret key that it refers to changes, so that its controller looks again.
                type: boolean
              paths:
                description: More fields that refer to Secrets, such as spec.users[].password. Each holds a name, or an object with name and perhaps namespace, key and optional.
                items:
                  maxLength: 1024
                  minLength: 1
                  type: string
                maxItems: 100
                type: array
              protect:
                default: false
                description: Refuse to delete the Secrets, keys, ProviderConfigs and Kong plugins that its objects refer to.
                type: boolean
              target:
                description: The kind whose objects the rule covers. It need not be installed yet.
                properties:
                  group:
                    default: ""
                    description: Its API group, without a version; empty for the core group.
                    maxLength: 253
                    pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*)?$
                    type: string
                  kind:
                    description: Its kind, such as Role.
                    maxLength: 63
                    pattern: ^[A-Za-z][-A-Za-z0-9]*$
                    type: string
                required:
                - kind
                type: object
            required:
            - target
            type: object
          status:
            default:
              observedGeneration: -1
            properties:
              broken:
                description: The first ten of those, and why.
                items:
                  type: string
                type: array
              brokenReferences:
                description: How many of their references give nothing usable.
                type: integer
              conditions:
                items:
                  properties:
                    lastTransitionTime:
                      format: date-time
                      type: string
                    message:
                      type: string
                    observedGeneration:
                      format: int64
                      type: integer
                    reason:
                      type: string
                    status:
                      type: string
                    type:
                      type: string
                  required:
                  - type
                  - status
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              objects:
                description: How many objects the rule covers.
                type: integer
              observedGeneration:
                format: int64
                type: integer
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
