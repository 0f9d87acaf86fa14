# Refuses to delete what carries the marks of marline_api::rule::Marks, or to remove a key that they list.
# It exempts no user, since the operator may run as a person; it knows Marline's work on an output by its form.
metadata: {name: marline-in-use}
spec:
  failurePolicy: Fail
  matchConstraints:
    objectSelector:
      matchExpressions: [{key: marline.dev/in-use, operator: Exists}]
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [secrets], operations: [UPDATE, DELETE]}
      - {apiGroups: ["*"], apiVersions: ["*"], resources: [providerconfigs, clusterproviderconfigs], operations: [DELETE]}
      - {apiGroups: [configuration.konghq.com], apiVersions: ["*"], resources: [kongplugins, kongclusterplugins], operations: [DELETE]}
  matchConditions:
    - name: is-marked-itself
      expression: >-
        oldObject.metadata.?labels[?'marline.dev/in-use'].hasValue() &&
        oldObject.metadata.?annotations[?'marline.dev/marked'].orValue('') ==
        oldObject.metadata.?namespace.orValue('') + '/' + oldObject.metadata.name
    - name: is-not-released
      expression: >-
        !has(oldObject.metadata.deletionTimestamp) &&
        [oldObject, object].all(o, o == null ||
          !(o.metadata.?annotations[?'marline.dev/protect'].orValue('').trim().lowerAscii() in ['false', 'no', 'off', '0']))
  variables:
    - name: marks
      expression: oldObject.metadata.annotations
    - name: what
      expression: >-
        request.kind.kind + " '" + (has(oldObject.metadata.namespace) ? oldObject.metadata.namespace + '/' : '') +
        oldObject.metadata.name + "'"
    - name: wayOut
      expression: >-
        '. Change or delete its users first, or annotate it with marline.dev/protect=false.'
    # kubectl, Helm and the garbage collector all set a propagation policy.
    - name: isWithdrawnByMarline
      expression: >-
        'marline.dev/ownership' in variables.marks && !has(request.options.propagationPolicy) &&
        request.options.?preconditions.?resourceVersion.hasValue()
    - name: isRewrittenByMarline
      expression: >-
        object.metadata.?annotations[?'marline.dev/ownership'].hasValue() &&
        object.metadata.annotations['marline.dev/ownership'] != variables.marks[?'marline.dev/ownership'].orValue('')
    - name: lostKeys
      expression: >-
        variables.marks[?'marline.dev/used-keys'].orValue('').split('\n').map(line, line.split(': ')).filter(entry,
        size(entry) == 2 && dyn(oldObject).?data[?entry[0]].hasValue() && !dyn(object).?data[?entry[0]].hasValue())
  validations:
    # The namespace is known here, but not in a match condition.
    - expression: >-
        request.operation != 'DELETE' || variables.isWithdrawnByMarline ||
        (has(oldObject.metadata.namespace) && has(namespaceObject.metadata.deletionTimestamp))
      messageExpression: >-
        variables.what + ' is used by ' + variables.marks[?'marline.dev/used-by'].orValue('another object') + variables.wayOut
      reason: Forbidden
    - expression: request.operation != 'UPDATE' || size(variables.lostKeys) == 0 || variables.isRewrittenByMarline
      messageExpression: >-
        "the key '" + variables.lostKeys[0][0] + "' of " + variables.what + ' is used by ' + variables.lostKeys[0][1] +
        variables.wayOut
      reason: Forbidden
