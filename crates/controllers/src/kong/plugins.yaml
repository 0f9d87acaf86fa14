# Refuses what marline_kong::violations finds, which Kong's older CRDs let through.
metadata: {name: marline-kong-plugins}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [configuration.konghq.com], apiVersions: ["*"], resources: [kongplugins, kongclusterplugins], operations: [CREATE, UPDATE]}
  matchConditions:
    # What was stored earlier can still be relabelled, and lose its finalizers.
    - name: changes-the-configuration
      expression: >-
        oldObject == null ||
        ['plugin', 'config', 'configFrom', 'configPatches'].exists(field, dyn(object)[?field] != dyn(oldObject)[?field])
  variables:
    - name: plugin
      expression: dyn(object)
    - name: parts
      expression: "request.kind.kind == 'KongClusterPlugin' ? ['name', 'key', 'namespace'] : ['name', 'key']"
    - name: lackedByConfigFrom
      expression: >-
        variables.parts.filter(part, variables.plugin.configFrom.?secretKeyRef[?part].orValue('') == '')
    - name: lackedByPatches
      expression: >-
        variables.plugin.?configPatches.orValue([]).map(patch,
        variables.parts.filter(part, patch.?valueFrom.?secretKeyRef[?part].orValue('') == ''))
    - name: firstBadPatch
      expression: variables.lackedByPatches.map(lacked, size(lacked) > 0).indexOf(true)
  validations:
    - expression: variables.plugin.?plugin.orValue('') != ''
      message: "plugin: is required: it names the Kong plugin, such as key-auth"
    - expression: "!(has(variables.plugin.config) && has(variables.plugin.configFrom))"
      message: "configFrom: cannot be set together with config; to mix the two, use configPatches"
    - expression: "!has(variables.plugin.configFrom) || has(variables.plugin.configFrom.secretKeyRef)"
      message: "configFrom.secretKeyRef: is required"
    - expression: "!has(variables.plugin.configFrom) || size(variables.lackedByConfigFrom) == 0"
      messageExpression: "'configFrom.secretKeyRef.' + variables.lackedByConfigFrom[0] + ': is required'"
    - expression: variables.firstBadPatch < 0
      messageExpression: >-
        'configPatches[' + string(variables.firstBadPatch) + '].valueFrom.secretKeyRef' +
        (variables.plugin.configPatches[variables.firstBadPatch].?valueFrom.?secretKeyRef.hasValue() ?
        '.' + variables.lackedByPatches[variables.firstBadPatch][0] : '') + ': is required'
