{{- $image := printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: marline
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "marline.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels: {{- include "marline.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- merge (include "marline.labels" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: marline
      # With time to hand the Lease back.
      terminationGracePeriodSeconds: {{ add .Values.drainSeconds 6 }}
      securityContext: {{- toYaml .Values.podSecurityContext | nindent 8 }}
      {{- range $field, $value := pick .Values "nodeSelector" "tolerations" "affinity" "priorityClassName" }}
      {{- with $value }}
      {{- dict $field . | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
      {{- with .Values.image.pullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ quote . }}
        {{- end }}
      {{- end }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "marline.selector" . | nindent 14 }}
      containers:
        - name: marline
          image: {{ list $image .Values.image.digest | compact | join "@" | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - run
            - --system-namespace={{ .Release.Namespace }}
            - --plugin-dir=/var/lib/marline/providers
            - --http-address=0.0.0.0:8080
            - --drain-seconds={{ int .Values.drainSeconds }}
            {{- with .Values.namespaces }}
            - --namespaces={{ join "," . }}
            {{- end }}
            {{- range $guest, $namespaces := .Values.guests }}
            - --guest={{ $guest }}={{ join "," $namespaces }}
            {{- end }}
            {{- if .Values.asGuest }}
            - --as-guest
            {{- end }}
            {{- if .Values.reloaderAnnotations }}
            - --reloader-annotations
            {{- end }}
          env:
            - name: RUST_LOG
              value: {{ .Values.logLevel }}
            - name: MARLINE_LOG_FORMAT
              value: {{ .Values.logFormat }}
            {{- if .Values.providers.allowUnconfined }}
            - name: MARLINE_ALLOW_UNCONFINED_PROVIDERS
              value: "true"
            {{- end }}
            {{- with .Values.extraEnv }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - {name: http, containerPort: 8080}
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          resources: {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: providers, mountPath: /var/lib/marline/providers}
            - {name: tmp, mountPath: /tmp}
            {{- with .Values.extraVolumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        - name: providers
          {{- .Values.providers.volume | default (dict "emptyDir" dict) | toYaml | nindent 10 }}
        - name: tmp
          emptyDir: {}
        {{- with .Values.extraVolumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
{{- if gt (int .Values.replicas) 1 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: marline
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "marline.labels" . | nindent 4 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "marline.selector" . | nindent 6 }}
{{- end }}
