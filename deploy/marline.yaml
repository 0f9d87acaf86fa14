---
# Source: marline/templates/deployment.yaml
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: marline
  namespace: "marline-system"
  labels:
    app.kubernetes.io/name: marline
    app.kubernetes.io/version: "0.1.0"
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: marline

---
# Source: marline/templates/account.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: marline
  namespace: "marline-system"
  labels:
    app.kubernetes.io/name: marline
    app.kubernetes.io/version: "0.1.0"
---
# Source: marline/templates/roles.yaml
# The sum of marline:core and the roles that `marline rbac` prints.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: marline
  labels:
    app.kubernetes.io/name: marline
    app.kubernetes.io/version: "0.1.0"
aggregationRule:
  clusterRoleSelectors:
    - matchLabels:
        marline.dev/aggregate-to-operator: "true"
---
# Source: marline/templates/roles.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: marline:core
  labels:
    app.kubernetes.io/name: marline
    app.kubernetes.io/version: "0.1.0"
    marline.dev/aggregate-to-operator: "true"
rules:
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
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, list, watch, create, update, patch, delete]
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [events]
    verbs: [create, patch]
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
---
# Source: marline/templates/roles.yaml
# These roles can read their namespace's Secrets anyway. Managed kinds act with a config's credentials, so
# nobody gets them by default.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: marline:edit
  labels:
    app.kubernetes.io/name: marline
    app.kubernetes.io/version: "0.1.0"
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
rules:
  - apiGroups: [k8s.basilfx.net]
    resources: [templatedsecrets]
    verbs: [get, list, watch, create, update, patch, delete, deletecollection]

---
# Source: marline/templates/account.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: marline
  labels:
    app.kubernetes.io/name: marline
    app.kubernetes.io/version: "0.1.0"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: marline}
subjects:
  - {kind: ServiceAccount, name: marline, namespace: "marline-system"}

---
# Source: marline/templates/roles.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  labels:
    app.kubernetes.io/name: marline
    app.kubernetes.io/version: 0.1.0
  name: marline
  namespace: marline-system
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [marline]
    verbs: [get, update]
---
# Source: marline/templates/roles.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  labels:
    app.kubernetes.io/name: marline
    app.kubernetes.io/version: 0.1.0
  name: marline
  namespace: marline-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: "marline"}
subjects:
  - {kind: ServiceAccount, name: marline, namespace: "marline-system"}
---
# Source: marline/templates/deployment.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: marline
  namespace: "marline-system"
  labels:
    app.kubernetes.io/name: marline
    app.kubernetes.io/version: "0.1.0"
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: marline
  template:
    metadata:
      labels:
        app.kubernetes.io/name: marline
        app.kubernetes.io/version: 0.1.0
    spec:
      serviceAccountName: marline
      # With time to hand the Lease back.
      terminationGracePeriodSeconds: 30
      securityContext:
        fsGroup: 65532
        runAsGroup: 65532
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile:
          type: RuntimeDefault
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: marline
      containers:
        - name: marline
          image: "marline:0.1.0"
          imagePullPolicy: IfNotPresent
          args:
            - run
            - --system-namespace=marline-system
            - --plugin-dir=/var/lib/marline/providers
            - --http-address=0.0.0.0:8080
            - --drain-seconds=24
          env:
            - name: RUST_LOG
              value: info
            - name: MARLINE_LOG_FORMAT
              value: text
          ports:
            - {name: http, containerPort: 8080}
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            requests:
              cpu: 100m
              memory: 256Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: providers, mountPath: /var/lib/marline/providers}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: providers
          emptyDir: {}
        - name: tmp
          emptyDir: {}
