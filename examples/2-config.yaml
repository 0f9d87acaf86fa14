# How to reach the server. Apply it once the Provider is Ready, and create its Secret yourself:
#
#   kubectl -n marline-system create secret generic postgres --from-literal=credentials=\
#   '{"host": "db.example", "port": 5432, "username": "postgres", "password": "..."}'
apiVersion: postgresql.m.marline.dev/v1alpha1
kind: ClusterProviderConfig
metadata:
  name: default
spec:
  credentials:
    source: Secret
    secretRef: {namespace: marline-system, name: postgres, key: credentials}
  config:
    connectTimeout: 5
