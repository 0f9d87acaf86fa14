# One password, and all that follows it.
apiVersion: v1
kind: Namespace
metadata:
  name: shop
---
apiVersion: v1
kind: Secret
metadata: {name: db-password, namespace: shop}
stringData:
  password: change-me
---
apiVersion: postgresql.m.marline.dev/v1alpha1
kind: Role
metadata: {name: app, namespace: shop}
spec:
  forProvider:
    login: true
    passwordSecretRef: {name: db-password, key: password}
  writeConnectionSecretToRef: {name: app-connection}
---
apiVersion: postgresql.m.marline.dev/v1alpha1
kind: Database
metadata: {name: shop, namespace: shop}
spec:
  forProvider:
    ownerRef: {name: app}
---
# It gets a new password only once PostgreSQL has accepted it.
apiVersion: k8s.basilfx.net/v1alpha1
kind: TemplatedSecret
metadata: {name: app-dsn, namespace: shop}
spec:
  sources:
    db: {secret: db-password}
  render:
    DATABASE_URL: postgres://app:{{ db.password | urlencode }}@db/shop
---
# It rolls once for a rotation, although two of its Secrets change.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
  namespace: shop
  annotations: {marline.dev/reload: "true"}
spec:
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      containers:
        - name: web
          image: example.com/shop
          envFrom:
            - secretRef: {name: app-dsn}
          env:
            - name: PGPASSWORD
              valueFrom:
                secretKeyRef: {name: app-connection, key: password}
