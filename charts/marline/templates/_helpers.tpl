{{/* A cluster has one host and a namespace one installation, so no name or label depends on the release. */}}
{{- define "marline.selector" -}}
app.kubernetes.io/name: marline
{{- end }}

{{- define "marline.labels" -}}
{{ include "marline.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
{{- end }}

{{/* A role of .kind with .rules, bound to this release's account. It is in .namespace, if it has one. */}}
{{- define "marline.grant" }}
{{- $metadata := dict "name" .name "labels" (include "marline.labels" .root | fromYaml) }}
{{- with .namespace }}{{ $_ := set $metadata "namespace" . }}{{ end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ .kind }}
metadata: {{- toYaml $metadata | nindent 2 }}
rules: {{- .rules | trim | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ .kind }}Binding
metadata: {{- toYaml $metadata | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ .kind }}, name: {{ quote .name }}}
subjects:
  - {kind: ServiceAccount, name: marline, namespace: {{ .root.Release.Namespace | quote }}}
{{- end }}
