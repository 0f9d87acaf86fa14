# The names and the credentials are those of Crossplane's provider-kafka.
group: kafka.crossplane.io

config:
  credentials: [brokers, sasl, tls]
  public: [brokers, sasl, tls]
  secrets:
    tls.ca: {from: tls.caCertificateSecretRef, keyField: caField, key: ca.crt}
    tls.certificate: {from: tls.clientCertificateSecretRef, keyField: certField, key: tls.crt}
    tls.key: {from: tls.clientCertificateSecretRef, keyField: keyField, key: tls.key}
  # The driver itself refuses a tenant's files and IAM.
  tenants:
    allow: [brokers, sasl, tls]

resources:
  kafka_topic:
    group: topic
    id: "{{ name }}"
    perKey: [config]

  kafka_acl:
    group: acl
    kind: AccessControlList
    shared: true
    id: &binding >-
      {"ResourceName":{{ ('kafka-cluster' if resource_type == 'Cluster' else resource_name) | json
      }},"ResourceType":{{ resource_type | json
      }},"ResourcePrincipal":{{ resource_principal | json
      }},"ResourceHost":{{ resource_host | json
      }},"ResourceOperation":{{ resource_operation | json
      }},"ResourcePermissionType":{{ resource_permission_type | json
      }},"ResourcePatternTypeFilter":{{ resource_pattern_type_filter | json }}}
    externalName: *binding
    warning: >-
      {% if overrules_allow %}an Allow binding stands in the same place; this Deny overrules it, but it would
      grant access if this object were deleted{% endif %}

  kafka_user:
    group: user
    id: "{{ name }}"
    login: [password]
    generate: [password]
    connection:
      username: "{{ name }}"
      password: "{{ password }}"
      brokers: "{{ settings.brokers | join(',') }}"

deletion:
  kafka_topic: {holdsData: true, system: name is startingwith '__'}
  kafka_acl: {holdsData: false}
  kafka_user:
    holdsData: false
    system: name == ((settings.sasl or {}).username or '')
