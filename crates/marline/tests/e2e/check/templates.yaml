# A comment with an arrow says which findings its line has. Every secret value has "hunter" in it.
apiVersion: v1
kind: Secret
metadata:
  name: db
  annotations:
data:
  user: |
    aHVudGVy
    LXVzZXI=
  binary: /wD+
  password: cmVwbGFjZWQ=
stringData: {password: "hunter\r\n p@ss/é", empty: "", unset: null}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: settings}
data: {host: db.example, port: "5432"}
---
apiVersion: k8s.basilfx.net/v1alpha1
kind: TemplatedSecret
metadata: {name: second}
spec:
  data: {BOTH: "$(first-output > DSN) $(first-output > RAW)", "yes": "0644"}
---
apiVersion: k8s.basilfx.net/v1alpha1
kind: TemplatedSecret
metadata: {name: first}
spec:
  data:
    RAW: $(db > binary)$(db > empty)
  sources:
    db: {secret: db}
    settings: {configMap: settings}
    extra: {secret: absent, optional: true}
  render:
    DSN: postgres://{{ db.user }}:{{ db.password | urlencode }}@{{ settings.host }}/{{ extra.name | default('app') }}
    HASH: "{{ db.password | bcrypt }}"
  template:
    metadata: {name: first-output, labels: {app: shop}}
---
apiVersion: k8s.basilfx.net/v1alpha1
kind: TemplatedSecret
metadata: {name: no-key}
spec:
  data:
    A: hunter-literal $(db > pasword) hunter-literal # -> error KeyNotFound
    B: $(first-output > DNS) # -> error KeyNotFound
---
apiVersion: k8s.basilfx.net/v1alpha1
kind: TemplatedSecret
metadata: {name: null-key}
spec:
  data: {A: $(db > unset)} # -> error KeyNotFound
---
apiVersion: k8s.basilfx.net/v1alpha1
kind: TemplatedSecret
metadata: {name: no-jinja-key}
spec:
  sources: {db: {secret: db}}
  render:
    A: |
      hunter-literal
      {{ db.pasword }} hunter-literal # -> error KeyNotFound
    B: "{{ db.usr }}" # -> error KeyNotFound
---
apiVersion: k8s.basilfx.net/v1alpha1
kind: TemplatedSecret
metadata: {name: no-source}
spec:
  data: {A: "$(dbs > password)", B: hunter-literal} # -> warning SourceNotFound
---
apiVersion: k8s.basilfx.net/v1alpha1
kind: TemplatedSecret
metadata: {name: invalid}
spec:
  data:
    A: hunter-literal $(a > b > c > d) # -> error InvalidTemplate
  sources: {db: {secret: db}}
  render:
    B: "hunter-literal {{ db.user | nonsense }}" # -> error InvalidTemplate
---
apiVersion: k8s.basilfx.net/v1alpha1
kind: TemplatedSecret
metadata: {name: runaway}
spec:
  render:
    A: "{% for a in range(9999) %}{% for b in range(9999) %}{% endfor %}{% endfor %}" # -> error InvalidTemplate
---
apiVersion: k8s.basilfx.net/v1alpha1
kind: TemplatedSecret
metadata: {name: ring}
spec:
  data: {A: $(ring > A)} # -> error Cycle
---
apiVersion: k8s.basilfx.net/v1alpha1
kind: TemplatedSecret
metadata: {name: usurper}
spec:
  template: {metadata: {name: db}} # -> error Conflict
