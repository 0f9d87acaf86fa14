type: object
description: A Secret built from other Secrets, and kept up to date with them.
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
