# What Marline keeps in a cluster, in the first version of each format. Every later release has to understand
# it, so never change an entry: a new format gets a new file.
- {apiVersion: v1, kind: Namespace, metadata: {name: shop}}
- {apiVersion: v1, kind: Secret, metadata: {namespace: shop, name: db}, stringData: {password: two}}

# What `marline rotate --undo` returns to.
- apiVersion: v1
  kind: Secret
  metadata:
    namespace: shop
    name: db.previous
    annotations:
      marline.dev/format: "1"
      marline.dev/stamp: '{"version":1,"inputs":{"secret/shop/db/password":"ycvF6iqRuLq1SJTk"}}'
  type: marline.dev/previous
  stringData: {password: one}

# The key of the digests in baselines. Without the annotation, a format is the first.
- apiVersion: v1
  kind: Secret
  metadata: {namespace: marline-system, name: digest-key}
  type: marline.dev/state
  stringData: {key: 0123456789abcdef0123456789abcdef}

# Pods that were started with the password `two`, and with `one`.
- apiVersion: apps/v1
  kind: Deployment
  metadata:
    namespace: shop
    name: current
    annotations:
      marline.dev/reload: "true"
      marline.dev/baseline: '{"version":1,"key":"eWzTB4rxRjZ1PSaz","inputs":{"secret/shop/db/password":"OBvDa4JN9ZAMn0Aw"}}'
  spec: &pods
    selector: {matchLabels: {app: web}}
    template:
      metadata: {labels: {app: web}}
      spec:
        containers: [{name: web, image: web, env: [{name: P, valueFrom: {secretKeyRef: {name: db, key: password}}}]}]
- apiVersion: apps/v1
  kind: Deployment
  metadata:
    namespace: shop
    name: behind
    annotations:
      marline.dev/reload: "true"
      marline.dev/baseline: '{"version":1,"key":"eWzTB4rxRjZ1PSaz","inputs":{"secret/shop/db/password":"CKaMXdD4IV7xDN6b"}}'
  spec: *pods

# The same for another controller's objects. A memo is stored under its object's UID, so `memo` stands for that.
- apiVersion: apps.example.io/v1
  kind: App
  metadata: {namespace: shop, name: current}
  spec: &app {passwordSecretRef: {name: db, key: password}}
  memo: {"baseline":{"values":[[16692233884385243859,16461110219144683482]]}}
- apiVersion: apps.example.io/v1
  kind: App
  metadata: {namespace: shop, name: behind}
  spec: *app
  memo: {"baseline":{"values":[[16692233884385243859,16203355459864617226]]}}
- apiVersion: marline.dev/v1alpha1
  kind: ReferenceRule
  metadata: {name: apps}
  spec: {target: {group: apps.example.io, kind: App}, nudge: true}

# An output with a salted hash, a key that is no longer wanted, and a key that another wrote.
- apiVersion: k8s.basilfx.net/v1alpha1
  kind: TemplatedSecret
  metadata: {namespace: shop, name: auth}
  spec:
    sources: {db: {secret: db}}
    render: {hash: "{{ db.password | bcrypt(4) }}"}
- apiVersion: v1
  kind: Secret
  metadata:
    namespace: shop
    name: auth
    annotations:
      marline.dev/ownership: '{"version":1,"owner":"k8s.basilfx.net/TemplatedSecret/shop/auth","secret":"auth","data":["former","hash"]}'
  stringData: {hash: $2a$04$wihOQCQXREW9RYEmvPp7n.zgzqCBqEEBEMq.5yFGtC32rqbDct2Vm, former: x, theirs: x}

# A Provider whose change was refused, and the state of a value that it has generated.
- apiVersion: marline.dev/v1alpha1
  kind: Provider
  metadata: {name: random}
  spec: {source: hashicorp/random, version: 3.9.0, resources: [random_nothing]}
  status:
    serving: {source: hashicorp/random, version: 3.9.0, resources: [random_password]}
- apiVersion: v1
  kind: Secret
  metadata:
    namespace: marline-system
    name: state-0e1e0a3a35548a51ab5b3bb1c2e7238e
    labels: {marline.dev/state: "true"}
    annotations:
      marline.dev/object: '{"group":"random.m.marline.dev","kind":"Password","namespace":"shop","name":"token"}'
      marline.dev/claims: ""
  type: marline.dev/state
  stringData:
    state.json: |
      {
        "version": 1,
        "object": {"group": "random.m.marline.dev", "kind": "Password", "namespace": "shop", "name": "token"},
        "uid": "0b0e3c5e-6d0b-4a8e-9a53-2f1f5f0f7c11",
        "config": {"group": "random.m.marline.dev", "kind": "ClusterProviderConfig", "namespace": "", "name": "default"},
        "endpoint": "", "created": true, "id": null, "claims": [], "arguments": {"length": 8}, "pending": {},
        "observed": {
          "attributes": {
            "id": "none", "result": "sAmple-1", "bcrypt_hash": "$2a$10$wihOQCQXREW9RYEmvPp7n.3mY5.VVCRJXi/syehs8F2LK//z/cCOu",
            "length": 8, "keepers": null, "override_special": null,
            "lower": true, "upper": true, "number": true, "numeric": true, "special": true,
            "min_lower": 0, "min_upper": 0, "min_numeric": 0, "min_special": 0
          },
          "notes": {"schemaVersion": 3, "private": ""}
        }
      }
