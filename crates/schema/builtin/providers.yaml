type: object
description: Serves the resource types of a Terraform or OpenTofu provider as Kubernetes kinds.
required: [spec]
properties:
  spec:
    type: object
    required: [source]
    properties:
      source: {type: string, minLength: 1, description: "The provider's address: [host/]namespace/type."}
      version: {type: string, description: Its exact version.}
      resources:
        type: array
        description: The resource types to serve; * stands for any text.
        items: {type: string}
      group:
        type: string
        pattern: '^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)+$'
        description: The API group, in place of <type>.marline.dev. Namespaced kinds get .m after its first part.
      mapping:
        type: object
        description: A ConfigMap with a mapping, in place of the one that Marline ships.
        required: [namespace, name]
        properties:
          namespace: {type: string, minLength: 1}
          name: {type: string, minLength: 1}
          key: {type: string, default: mapping.yaml}
      env:
        type: array
        description: >-
          Variables for the provider's processes. Those of namespaced ProviderConfigs get only the ones that
          set a proxy or a CA.
        items:
          type: object
          required: [name]
          properties:
            name: {type: string, pattern: '^[^=]+$'}
            value: {type: string}
      tenantSettings:
        type: array
        description: >-
          The provider's settings that a namespaced ProviderConfig may use. List none that reads a file, runs
          a command or uses the operator's identity.
        items: {type: string}
      mirror: {type: string, description: "The URL of a network mirror to download from, in place of the registry."}
      checksum:
        type: string
        pattern: '^zh:[0-9a-f]{64}$'
        description: The checksum that a downloaded package must have, as in a lock file.
  status:
    type: object
    properties:
      serving:
        type: object
        description: What is being served. While a change is refused it goes on being served, after a restart too.
        properties:
          source: {type: string}
          version: {type: string}
          resources: {type: array, items: {type: string}}
          group: {type: string}
          mirror: {type: string}
          checksum: {type: string}
          mapping: {type: string, description: "The text of the mapping, unless it is the one that Marline ships."}
      package:
        type: object
        description: What was downloaded. A later download of this version must have the same checksum.
        properties:
          source: {type: string}
          version: {type: string}
          platform: {type: string}
          checksum: {type: string}
