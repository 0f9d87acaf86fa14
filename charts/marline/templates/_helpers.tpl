{{/* A cluster has one Marline, so no name or label depends on the release. */}}
{{- define "marline.selector" -}}
app.kubernetes.io/name: marline
{{- end }}

{{- define "marline.labels" -}}
{{ include "marline.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
{{- end }}
