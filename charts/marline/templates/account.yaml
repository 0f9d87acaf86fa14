apiVersion: v1
kind: ServiceAccount
metadata:
  name: marline
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "marline.labels" . | nindent 4 }}
  {{- with .Values.serviceAccount.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
{{- if not .Values.asGuest }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: marline
  labels: {{- include "marline.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: marline}
subjects:
  - {kind: ServiceAccount, name: marline, namespace: {{ .Release.Namespace | quote }}}
{{- end }}
