type: object
description: A Secret built from other Secrets and ConfigMaps, and kept up to date with them.
properties:
  spec:
    type: object
    properties:
      data:
        type: object
        description: >-
          The output's keys and their templates. $(secret > key) stands for a value from this namespace,
          $(namespace > secret > key) for one from a namespace that consents.
        additionalProperties: {type: string}
      sources:
        type: object
        description: The Secrets and ConfigMaps that render can read, by the name that it calls them.
        maxProperties: 1000
        additionalProperties:
          type: object
          properties:
            secret: {type: string, minLength: 1, description: The name of a Secret.}
            configMap: {type: string, minLength: 1, description: The name of a ConfigMap.}
            namespace: {type: string, description: "Its namespace, which must consent; this one if unset."}
            optional: {type: boolean, description: Whether it may be absent.}
          x-kubernetes-validations:
          - {rule: has(self.secret) != has(self.configMap), message: a source names either a secret or a configMap}
      render:
        type: object
        description: More of the output's keys, and their Jinja templates.
        additionalProperties: {type: string}
      template:
        type: object
        description: The rest of the output.
        properties:
          type: {type: string, description: The output's type; Opaque if unset.}
          metadata:
            type: object
            properties:
              name: {type: string, description: The output's name; that of this object if unset.}
              labels: {type: object, additionalProperties: {type: string}}
              annotations: {type: object, additionalProperties: {type: string}}
  status:
    type: object
    properties:
      message: {type: string, description: The state of the output in one sentence.}
      secretName: {type: string, description: The Secret last written.}
      formerSecrets: {type: array, items: {type: string}, description: Its outputs of other names that may still exist.}
