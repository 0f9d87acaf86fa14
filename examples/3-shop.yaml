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
# It reads the connection Secret, so it gets a password only once PostgreSQL has accepted it.
apiVersion: k8s.basilfx.net/v1alpha1
kind: TemplatedSecret
metadata: {name: app-env, namespace: shop}
spec:
  data:
    PGHOST: $(app-connection > endpoint)
    PGPORT: $(app-connection > port)
    PGUSER: $(app-connection > username)
    PGPASSWORD: $(app-connection > password)
    PGDATABASE: shop
---
apiVersion: k8s.basilfx.net/v1alpha1
kind: TemplatedSecret
metadata: {name: app-dsn, namespace: shop}
spec:
  data:
    DATABASE_URL: postgres://app:$(db-password > password)@db/shop
