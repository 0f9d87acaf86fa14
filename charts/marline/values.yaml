image:
  repository: marline
  # The chart's appVersion if empty.
  tag: ""
  # Pins the image, as in sha256:...
  digest: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# One leads; the others stand by.
replicas: 2

# Serve only these namespaces and the release's, through a Role in each. All namespaces if empty.
namespaces: []
# Other installations that may share the cluster: the namespace of each release, and its namespaces.
guests: {}
# Leave cluster scope to another installation, which has this one among its guests.
asGuest: false

# How long running changes get to finish when a pod is stopped. Nothing else is done meanwhile.
drainSeconds: 24

logLevel: info
# text or json
logFormat: text

# Also restart the workloads that carry Stakater Reloader's annotations.
reloaderAnnotations: false

kong:
  # Refuse to delete the Secrets and plugins that Kong's routes depend on.
  protect: false

providers:
  # Where provider binaries are kept: any volume source. An emptyDir if empty.
  volume: {}
  # Run providers on a node without Landlock, where they can read the operator's token.
  allowUnconfined: false

rbac:
  # Let the built-in roles admin and edit manage TemplatedSecrets.
  aggregateToEdit: true

serviceAccount:
  annotations: {}

resources:
  requests:
    cpu: 100m
    memory: 256Mi

podAnnotations: {}
podLabels: {}
nodeSelector: {}
tolerations: []
affinity: {}
priorityClassName: ""
# Set a field to null where the platform assigns it, as OpenShift does with the three ids.
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  seccompProfile:
    type: RuntimeDefault
extraEnv: []
extraVolumes: []
extraVolumeMounts: []
