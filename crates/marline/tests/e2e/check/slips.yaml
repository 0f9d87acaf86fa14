apiVersion: v1
kind: Secret
metadata:
  name: db
  annotations:
    marline.dev/allowed-namespaces: shop  # -> warning InvalidAnnotation
    marline.dev/reload: "true"  # -> warning InvalidAnnotation
stringData:
  password: "hunter2\n"  # -> warning SuspiciousValue
  host: ENC[AES256_GCM,data:hunter2,type:str]  # -> warning SuspiciousValue
  other: "hunter2\n"
---
apiVersion: k8s.basilfx.net/v1alpha1
kind: TemplatedSecret
metadata: {name: dsn, namespace: shop}
spec:
  data:
    fine: $(default > db > password)
    spaced: hunter2 $(db > password )  # -> warning SuspiciousValue
    jinja: "hunter2 {{ db.password }}"  # -> warning SuspiciousValue
  template:
    metadata:
      annotations:
        marline.dev/stages: "1, 100%"  # -> warning InvalidAnnotation
---
apiVersion: postgresql.m.marline.dev/v1alpha1
kind: ClusterProviderConfig
metadata: {name: default}
spec: {credentials: {source: None}}
---
apiVersion: postgresql.m.marline.dev/v1alpha1
kind: Role
metadata:
  name: app
  annotations:
    crossplane.io/paused: "True"
    marline.dev/allow-delete: "maybe"  # -> warning InvalidAnnotation
    marline.io/allow-replace: "true"  # -> warning InvalidAnnotation
spec:
  forProvider:
    passwordSecretRef: {name: db, key: other}  # -> warning SuspiciousValue
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  template:
    metadata:
      annotations: {marline.dev/reload: "yes"}
    spec:
      containers:
        - envFrom:
            - secretRef: {name: gone}  # -> warning SourceNotFound
---
apiVersion: batch/v1
kind: CronJob
metadata:
  name: nightly
  labels:
    marline.dev/reload: "true"  # -> warning InvalidAnnotation
---
apiVersion: aws.m.marline.dev/v1alpha1
kind: ClusterProviderConfig
metadata: {name: default}
spec: {credentials: {source: None}}
---
apiVersion: aws.m.marline.dev/v1alpha1
kind: SqsQueue
metadata: {name: unnamed}
spec:
  forProvider: {}  # -> warning Unnamed
---
apiVersion: aws.m.marline.dev/v1alpha1
kind: SqsQueue
metadata: {name: named}
spec:
  forProvider: {name: orders}
