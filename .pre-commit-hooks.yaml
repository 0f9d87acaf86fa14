- id: marline-check
  name: marline check
  description: Finds mistakes in Kubernetes manifests before they are applied
  entry: marline check
  language: system
  files: \.(ya?ml|json)$
  # References cross files, so one process has to see them all.
  require_serial: true
