{{- if and (not .Values.namespaces) (or .Values.guests .Values.asGuest) }}
{{- fail "installations that share a cluster each need a list of namespaces" }}
{{- end }}
{{- if and .Values.asGuest (or .Values.guests .Values.kong.protect) }}
{{- fail "guests and kong.protect are for the host, so they do not go with asGuest" }}
{{- end }}

{{- if .Values.namespaces }}
{{- $taken := append .Values.namespaces .Release.Namespace | uniq }}
{{- range $taken }}
{{- include "marline.grant" (dict "root" $ "kind" "Role" "namespace" . "name" "marline:core" "rules" (include "marline.rules.namespaced" $)) }}
{{- end }}

{{- range $guest, $namespaces := .Values.guests }}
{{- range append $namespaces $guest | uniq }}
{{- if has . $taken }}
{{- fail (printf "guests.%s: another installation has the namespace %s" $guest .) }}
{{- end }}
{{- $taken = append $taken . }}
{{- include "marline.grant" (dict "root" $ "kind" "Role" "namespace" . "name" "marline:host" "rules" (include "marline.rules.host" $)) }}
{{- end }}
{{- end }}

{{- if .Values.asGuest }}
{{- include "marline.grant" (dict "root" . "kind" "ClusterRole" "name" (print "marline:guest:" .Release.Namespace) "rules" (include "marline.rules.guest" .)) }}
{{- else }}
{{- /* That is where Kubernetes keeps the events of cluster-scoped objects. */}}
{{- include "marline.grant" (dict "root" . "kind" "Role" "namespace" "default" "name" "marline:events" "rules" (include "marline.rules.events" .)) }}
{{- end }}
{{- end }}
