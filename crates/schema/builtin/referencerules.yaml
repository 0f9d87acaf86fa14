type: object
description: Watches the references of another controller's kind, and can nudge its objects and protect what they name.
required: [spec]
properties:
  spec:
    type: object
    required: [target]
    properties:
      target:
        type: object
        description: The kind whose objects the rule covers. It need not be installed yet.
        required: [kind]
        properties:
          group:
            type: string
            default: ""
            maxLength: 253
            pattern: '^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*)?$'
            description: Its API group, without a version; empty for the core group.
          kind: {type: string, maxLength: 63, pattern: '^[A-Za-z][-A-Za-z0-9]*$', description: "Its kind, such as Role."}
      nudge:
        type: boolean
        default: false
        description: Annotate an object when a Secret key that it refers to changes, so that its controller looks again.
      protect:
        type: boolean
        default: false
        description: Refuse to delete the Secrets, keys, ProviderConfigs and Kong plugins that its objects refer to.
      paths:
        type: array
        description: >-
          More fields that refer to Secrets, such as spec.users[].password. Each holds a name, or an object
          with name and perhaps namespace, key and optional.
        maxItems: 100
        items: {type: string, minLength: 1, maxLength: 1024}
      ignorePaths:
        type: array
        description: Fields in which nothing is taken for a reference by its name alone.
        maxItems: 100
        items: {type: string, minLength: 1, maxLength: 1024}
      namespaceSelector:
        type: object
        description: The namespaces whose objects the rule covers, by their labels. It does not narrow a cluster-scoped kind.
        properties:
          matchLabels: {type: object, additionalProperties: {type: string}}
          matchExpressions:
            type: array
            maxItems: 100
            items:
              type: object
              required: [key, operator]
              properties:
                key: {type: string, minLength: 1}
                operator: {type: string, enum: [In, NotIn, Exists, DoesNotExist]}
                values: {type: array, items: {type: string}}
              x-kubernetes-validations:
                - rule: (self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)
                  message: In and NotIn need values; Exists and DoesNotExist take none
  status:
    type: object
    properties:
      objects: {type: integer, description: How many objects the rule covers.}
      brokenReferences: {type: integer, description: How many of their references give nothing usable.}
      broken:
        type: array
        description: The first ten of those, and why.
        items: {type: string}
