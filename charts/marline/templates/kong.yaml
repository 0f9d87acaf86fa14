{{- if .Values.kong.protect }}
{{- $kong := "configuration.konghq.com" }}
{{- $groups := dict "KongPlugin" $kong "KongClusterPlugin" $kong "KongConsumer" $kong "Service" "" }}
{{- $groups = merge $groups (dict "Ingress" "networking.k8s.io" "HTTPRoute" "gateway.networking.k8s.io") }}
{{- range $kind, $group := $groups }}
---
apiVersion: marline.dev/v1alpha1
kind: ReferenceRule
metadata:
  name: marline-{{ lower $kind }}
  labels: {{- include "marline.labels" $ | nindent 4 }}
spec:
  target: {group: {{ quote $group }}, kind: {{ $kind }}}
  protect: true
  {{- if eq $kind "Ingress" }}
  ignorePaths: [spec.tls]
  {{- end }}
{{- end }}
{{- end }}
