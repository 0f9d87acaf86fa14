{{/* What an installation needs in each namespace that it serves. */}}
{{- define "marline.rules.namespaced" -}}
- apiGroups: [""]
  resources: [secrets]
  verbs: [get, list, watch, create, update, patch, delete]
- apiGroups: [""]
  resources: [configmaps]
  verbs: [get, list, watch]
{{ include "marline.rules.events" . }}
- apiGroups: [apps]
  resources: [deployments, statefulsets, daemonsets]
  verbs: [get, list, watch, patch]
- apiGroups: [gateway.networking.k8s.io]
  resources: [referencegrants]
  verbs: [list, watch]
- apiGroups: [k8s.basilfx.net]
  resources: [templatedsecrets]
  verbs: [get, list, watch, patch]
- apiGroups: [k8s.basilfx.net]
  resources: [templatedsecrets/status]
  verbs: [patch]
- apiGroups: [k8s.basilfx.net]
  resources: [templatedsecrets/finalizers]
  verbs: [update]
{{- if not .Values.asGuest }}
# Used only while Kong's CRDs exist.
- apiGroups: [configuration.konghq.com]
  resources: [kongplugins, kongconsumers]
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
{{- end }}
{{- if .Values.kong.protect }}
- apiGroups: [configuration.konghq.com]
  resources: [kongplugins]
  verbs: [patch]
{{- end }}
{{- end }}

{{/* What the host needs of cluster-scoped kinds. */}}
{{- define "marline.rules.cluster" -}}
- apiGroups: [""]
  resources: [namespaces]
  verbs: [get, list, watch]
- apiGroups: [apiextensions.k8s.io]
  resources: [customresourcedefinitions]
  verbs: [get, list, watch, create, update, patch]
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
- apiGroups: [configuration.konghq.com]
  resources: [kongclusterplugins]
  verbs: [get, list, watch{{ if .Values.kong.protect }}, patch{{ end }}]
{{- end }}

{{/* What a guest needs of them. */}}
{{- define "marline.rules.guest" -}}
- apiGroups: [apiextensions.k8s.io]
  resources: [customresourcedefinitions]
  verbs: [get, list, watch]
- apiGroups: [marline.dev]
  resources: [providers]
  verbs: [list, watch]
# To tell a namespace that is gone from one in which it lacks a right.
- apiGroups: [""]
  resources: [namespaces]
  resourceNames: {{ append .Values.namespaces .Release.Namespace | uniq | toJson }}
  verbs: [get]
{{- end }}

{{/* What the host needs in a guest's namespaces, to check a new schema against what is stored. */}}
{{- define "marline.rules.host" -}}
- apiGroups: [k8s.basilfx.net]
  resources: [templatedsecrets]
  verbs: [list]
{{- end }}

{{- define "marline.rules.events" -}}
- apiGroups: [""]
  resources: [events]
  verbs: [create, patch]
{{- end }}

{{- define "marline.rules.lease" -}}
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [create]
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  resourceNames: [marline]
  verbs: [get, update]
{{- end }}
