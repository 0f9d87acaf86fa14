# Keeps what Kong's routes depend on from being deleted: the Secrets of plugins and consumers, and the plugins
# that are attached. A rule whose kind is not installed waits for it. See docs/kong.md.
apiVersion: marline.dev/v1alpha1
kind: ReferenceRule
metadata: {name: kong-plugins}
spec:
  target: {group: configuration.konghq.com, kind: KongPlugin}
  protect: true
---
apiVersion: marline.dev/v1alpha1
kind: ReferenceRule
metadata: {name: kong-cluster-plugins}
spec:
  target: {group: configuration.konghq.com, kind: KongClusterPlugin}
  protect: true
---
apiVersion: marline.dev/v1alpha1
kind: ReferenceRule
metadata: {name: kong-consumers}
spec:
  target: {group: configuration.konghq.com, kind: KongConsumer}
  protect: true
---
apiVersion: marline.dev/v1alpha1
kind: ReferenceRule
metadata: {name: kong-ingresses}
spec:
  target: {group: networking.k8s.io, kind: Ingress}
  protect: true
  ignorePaths: [spec.tls]             # without this line, certificates are protected too
---
apiVersion: marline.dev/v1alpha1
kind: ReferenceRule
metadata: {name: kong-services}
spec:
  target: {group: "", kind: Service}
  protect: true
---
apiVersion: marline.dev/v1alpha1
kind: ReferenceRule
metadata: {name: kong-http-routes}
spec:
  target: {group: gateway.networking.k8s.io, kind: HTTPRoute}
  protect: true
