- metadata: {name: marline-adopted-crds}
  spec:
    matchConstraints:
      resourceRules:
        - apiGroups: [apiextensions.k8s.io]
          apiVersions: ["*"]
          resources: [customresourcedefinitions]
          operations: [DELETE]
    validations:
      - expression: >-
          !(oldObject.metadata.?annotations[?'marline.dev/adopt'].orValue('').trim().lowerAscii() in ['true', 'yes', 'on', '1'])
        message: >-
          Marline has adopted this CRD, and deleting it would delete all its objects. If that is meant,
          remove its annotation marline.dev/adopt first.
- metadata: {name: marline-adopted-crds}
  spec:
    policyName: marline-adopted-crds
    validationActions: [Deny]
