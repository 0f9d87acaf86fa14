# The sum of marline:core and the roles that `marline rbac` prints.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: marline
  labels: {{- include "marline.labels" . | nindent 4 }}
aggregationRule:
  clusterRoleSelectors:
    - matchLabels:
        marline.dev/aggregate-to-operator: "true"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: marline:core
  labels: {{- include "marline.labels" . | nindent 4 }}
    marline.dev/aggregate-to-operator: "true"
rules:
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, list, watch, create, update, patch, delete]
  - apiGroups: [""]
    resources: [configmaps, namespaces]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [events]
    verbs: [create, patch]
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [get, list, watch, create, update]
  - apiGroups: [apps]
    resources: [deployments, statefulsets, daemonsets]
    verbs: [get, list, watch, patch]
  - apiGroups: [gateway.networking.k8s.io]
    resources: [referencegrants]
    verbs: [list, watch]

  # Marline's own kinds.
  - apiGroups: [k8s.basilfx.net]
    resources: [templatedsecrets]
    verbs: [get, list, watch, patch]
  - apiGroups: [k8s.basilfx.net]
    resources: [templatedsecrets/status]
    verbs: [patch]
  - apiGroups: [k8s.basilfx.net]
    resources: [templatedsecrets/finalizers]
    verbs: [update]
  - apiGroups: [marline.dev]
    resources: [providers, referencerules]
    verbs: [get, list, watch, patch]
  - apiGroups: [marline.dev]
    resources: [providers/status, referencerules/status]
    verbs: [patch]

  # A create cannot be limited by name.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingadmissionpolicies, validatingadmissionpolicybindings]
    verbs: [create]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingadmissionpolicies, validatingadmissionpolicybindings]
    resourceNames: [marline-in-use, marline-kong-plugins]
    verbs: [get, update, delete]

  # Used only while Kong's CRDs exist.
  - apiGroups: [configuration.konghq.com]
    resources: [kongplugins, kongclusterplugins, kongconsumers]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [services]
    verbs: [get, list, watch]
  - apiGroups: [networking.k8s.io]
    resources: [ingresses]
    verbs: [get, list, watch]
  - apiGroups: [gateway.networking.k8s.io]
    resources: [httproutes]
    verbs: [get, list, watch]
  {{- if .Values.kong.protect }}
  - apiGroups: [configuration.konghq.com]
    resources: [kongplugins, kongclusterplugins]
    verbs: [patch]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: marline
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "marline.labels" . | nindent 4 }}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [marline]
    verbs: [get, update]
{{- if .Values.rbac.aggregateToEdit }}
---
# These roles can read their namespace's Secrets anyway. Managed kinds act with a config's credentials, so
# nobody gets them by default.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: marline:edit
  labels: {{- include "marline.labels" . | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
rules:
  - apiGroups: [k8s.basilfx.net]
    resources: [templatedsecrets]
    verbs: [get, list, watch, create, update, patch, delete, deletecollection]
{{- end }}
