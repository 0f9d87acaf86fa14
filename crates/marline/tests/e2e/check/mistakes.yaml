# A comment with an arrow says which findings its line has. Every secret value has "hunter" in it.
apiVersion: v1
kind: Secret
metadata: {name: db}
stringData: {password: hunter2, empty: "", backslash: 'hunter\', config: "hunter: [", port: "5432"}
---
apiVersion: v1
kind: Secret
metadata: {name: broken}
data: {a: hunter2!, b: aHVudGVy} # -> error InvalidField
stringData: {pin: 1234, c hunter2: x} # -> error InvalidField, error InvalidField
stringdata: {a: hunter2} # -> error UnknownField
---
kind: Secret # -> error InvalidField
metadata: {name: no-version}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: twice}
data: {a: hunter1, a: hunter2} # -> warning Duplicate
---
apiVersion: v1
kind: ConfigMap
metadata: {name: twice} # -> warning Duplicate
---
apiVersion: v1
kind: Secret
metadata: {name: encrypted}
data: {password: "ENC[AES256_GCM,data:hunter]"}
sops: {version: 3.9.0}
---
apiVersion: v1
kind: List
items:
- {apiVersion: v1, kind: Secret, metadata: {name: closed, namespace: infra}, stringData: &values {k: hunter2}}
- {apiVersion: v1, kind: Secret, metadata: {name: granted, namespace: infra}, stringData: *values}
- apiVersion: v1
  kind: Secret
  metadata: {name: shared, namespace: infra, annotations: {marline.dev/allow-namespaces: "def*"}}
  stringData: *values
- apiVersion: gateway.networking.k8s.io/v1beta1
  kind: ReferenceGrant
  metadata: {name: templates, namespace: infra}
  spec:
    from: [{group: k8s.basilfx.net, kind: TemplatedSecret, namespace: default}]
    to: [{group: "", kind: Secret, name: granted}]
- apiVersion: k8s.basilfx.net/v1alpha1
  kind: TemplatedSecret
  metadata: {name: across}
  spec:
    data:
      A: $(infra > shared > k) $(infra > granted > k) $(encrypted > password) $(app-connection > port)
      B: $(infra > closed > k) # -> error NotGranted
      C: $(encrypted > other) # -> error KeyNotFound
      D: $(app-connection > attribute.password) $(app-connection > host) # -> error KeyNotFound
      E: $(foreign-connection > anything)
    sources:
      db: {secret: db}
      unknown: {secret: unknown} # -> warning SourceNotFound
      connection: {secret: app-connection}
      both: {secret: db, configMap: twice} # -> error InvalidTemplate
    render:
      F: "{{ unknown.a }}"
      G: "{{ db.pasword }}" # -> error KeyNotFound
      H: "{{ connection.pasword }}" # -> warning KeyNotFound
    tempalte: {} # -> error UnknownField
---
apiVersion: k8s.basilfx.net/v1 # -> error InvalidField
kind: TemplatedSecret
metadata: {name: version}
---
apiVersion: k8s.basilfx.net/v1alpha1
kind: TemplateSecret # -> warning Unchecked
metadata: {name: kind}
---
apiVersion: unknown.example/v1
kind: Skipped
metadata: {name: skipped}
spec: {secretRef: {name: nothing}}
---
apiVersion: postgresql.m.marline.dev/v1alpha1
kind: ClusterProviderConfig
metadata: {name: default}
spec:
  credentials: {source: Secret, secretRef: {namespace: default, name: db, key: password}} # -> error InvalidInput
---
apiVersion: postgresql.m.marline.dev/v1alpha1
kind: Role
metadata: {name: app, labels: {team: shop}}
spec:
  forProvider: {passwordSecretRef: {name: db, key: password}}
  writeConnectionSecretToRef: {name: app-connection}
---
apiVersion: postgresql.m.marline.dev/v1alpha1
kind: Role
metadata: {name: mistaken}
spec:
  forProvider:
    login: hunter2 # -> error InvalidField
    password: hunter2 # -> error UnknownField
    passwordSecretRef: {name: db, key: pasword} # -> error KeyNotFound
    passwordWoSecretRef: {name: Hunter 2, key: password} # -> error InvalidInput
  initProvider:
    passwordSecretRef: {name: db, key: empty} # -> error InvalidInput
  providerConfigRef: {kind: ProviderConfig, name: own} # -> warning SourceNotFound
  writeConnectionSecretToRef: {name: app-connection} # -> error Conflict
---
apiVersion: postgresql.m.marline.dev/v1alpha1
kind: Role
metadata: {name: chicken}
spec:
  forProvider:
    rolesRefs: [{name: app}, {name: egg}] # -> error Cycle
    passwordSecretRef: {name: db, key: backslash} # -> error InvalidInput
---
apiVersion: postgresql.m.marline.dev/v1alpha1
kind: Role
metadata: {name: egg}
spec:
  forProvider:
    rolesRefs: [{name: chicken}, {name: absent, policy: {resolution: Optional}}]
---
apiVersion: postgresql.m.marline.dev/v1alpha1
kind: Schema
metadata: {name: selected}
spec:
  forProvider:
    ownerSelector: {matchLabels: {team: shop}}
    databaseSelector: {matchLabels: {team: shop}} # -> warning SourceNotFound
---
apiVersion: postgresql.m.marline.dev/v1alpha1
kind: GrantRole
metadata: {name: incomplete}
spec: # -> error InvalidField
  forProvider: {role: app}
---
apiVersion: marline.dev/v1alpha1
kind: Provider
metadata: {name: absent}
spec:
  source: example/absent # -> warning Unchecked
  version: 1.0.0
  resources: ["*"]
  mirror: http://127.0.0.1:1/
---
apiVersion: marline.dev/v1alpha1
kind: Provider
metadata: {name: random}
spec:
  source: hashicorp/tls
  version: 4.3.0
  resources: [tls_nothing] # -> error InvalidInput
---
apiVersion: sql.other.example/v1
kind: User
metadata: {name: foreign, namespace: default}
spec:
  forProvider: {passwordSecretRef: {name: db, key: other}} # -> error KeyNotFound
  writeConnectionSecretToRef: {name: foreign-connection}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.example.com}
spec:
  group: example.com
  names: {kind: Widget, plural: widgets}
  scope: Namespaced
  versions:
  - name: v1
    served: true
    storage: true
    schema:
      openAPIV3Schema:
        type: object
        properties:
          spec:
            type: object
            x-kubernetes-validations: [{rule: self.min <= self.max, fieldPath: .min}]
            properties:
              min: {type: integer}
              max: {type: integer, default: 3}
              login: {type: string}
---
apiVersion: marline.dev/v1alpha1
kind: ReferenceRule
metadata: {name: widgets}
spec:
  target: {group: example.com, kind: Widget}
  paths: [spec.login]
---
apiVersion: example.com/v1
kind: Widget
metadata: {name: widget}
spec:
  min: 4 # -> error InvalidField
  login: bd # -> warning SourceNotFound
---
apiVersion: configuration.konghq.com/v1
kind: KongPlugin
metadata: {name: half-written}
plugin: key-auth
configFrom: {} # -> error InvalidInput
---
apiVersion: configuration.konghq.com/v1
kind: KongPlugin
metadata: {name: unparsable}
plugin: key-auth
configFrom: {secretKeyRef: {name: db, key: config}} # -> error InvalidInput
---
apiVersion: v1
kind: Service
metadata:
  name: shop
  annotations: {konghq.com/plugins: "unparsable, half-writen"} # -> warning SourceNotFound
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: shop, annotations: {marline.dev/reload: "true"}}
spec:
  template:
    spec:
      containers:
      - name: shop
        envFrom: [{secretRef: {name: across}}, {configMapRef: {name: absent, optional: true}}]
        env:
        - {name: A, value: hunter2}
        - {name: B, valueFrom: {secretKeyRef: {name: db, key: user}}} # -> error KeyNotFound
---
apiVersion: topic.kafka.crossplane.io/v1alpha1
kind: Topic
metadata: {name: orders}
spec: # -> warning SourceNotFound
  forProvider: {partitions: 3, replicationFactor: 1, cofnig: {}} # -> error UnknownField
---
apiVersion: kong.m.marline.dev/v1alpha1
kind: ClusterProviderConfig
metadata: {name: default}
spec:
  credentials: {source: None}
  cofnig: {} # -> error UnknownField
