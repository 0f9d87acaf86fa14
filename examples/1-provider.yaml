# Serves PostgreSQL roles and databases as Kubernetes kinds.
apiVersion: marline.dev/v1alpha1
kind: Provider
metadata:
  name: postgresql
spec:
  source: cyrilgdn/postgresql
  version: 1.26.0
  resources: [postgresql_role, postgresql_database]
