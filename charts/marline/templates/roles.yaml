{{- include "marline.grant" (dict "root" . "kind" "Role" "namespace" .Release.Namespace "name" "marline" "rules" (include "marline.rules.lease" .)) }}
{{- if not .Values.asGuest }}
---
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
rules: {{- include "marline.rules.cluster" . | nindent 2 }}
  {{- if not .Values.namespaces }}
  {{- include "marline.rules.namespaced" . | nindent 2 }}
  {{- end }}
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
{{- end }}
