config:
  endpoint: "{{ settings.address | lower | trim('/') }} {{ settings.namespace or '' }}"
  defaults:
    # The child token that the provider would make expires after 20 minutes, and its process lives longer.
    skip_child_token: true
  tenants:
    allow: [address, token, namespace, skip_child_token, skip_tls_verify, tls_server_name, max_retries,
            max_lease_ttl_seconds, skip_get_vault_version, vault_version_override]
    require: [address, token]
    refuse:
      - arguments: [address]
        matching: '^(?i:unix)'
        because: it names a socket on the operator's machine

resources:
  vault_mount:
    nameArgument: path
    id: "{{ path | trim('/') }}"
    claim: "{{ [namespace or '', path | trim('/')] }}"

  vault_policy:
    id: "{{ name }}"
    claim: "{{ [namespace or '', name | lower] }}"
    exists: "{{ policy }}"

  vault_kv_secret_v2:
    id: "{{ mount | trim('/') }}/data/{{ name | trim('/') }}"
    claim: "{{ [namespace or '', mount | trim('/'), name | trim('/')] }}"
    location: "{{ [namespace or '', mount | trim('/') ~ '/' ~ name | trim('/')] }}"
    # A read shows no value, and shows a version that has been deleted like any other.
    exists: >-
      {% set latest = metadata or {} %}{%
      if (latest.destroyed or '') != 'true' and (latest.deletion_time or '') is not past %}yes{% endif %}
    revision: "{{ metadata.version }} {{ metadata.created_time }}"
    references:
      mount: {to: vault_mount}
    refuse:
      - arguments: [mount, name]
        matching: '(^|/)\.\.?(/|$)|//'
        because: the path would lead to another secret

  vault_generic_secret:
    nameArgument: path
    id: "{{ path }}"
    claim: &path "{{ [namespace or '', path | trim('/')] }}"
    location: *path

  vault_kv_secret:
    lookup: "{{ path }}"
    claim: &bare-path "{{ [namespace or '', '', path] }}"
    location: *path

  # It is given the API's own path, in which a version 2 engine has `data` after the mount.
  vault_generic_endpoint:
    lookup: "{{ path if not disable_read or '/data/' in path else '' }}"
    claim: *bare-path
    location: "{{ [namespace or '', path | trim('/') | replace('/data/', '/')] }}"

  vault_auth_backend:
    nameArgument: path
    id: "{{ path | trim('/') }}"
    claim: "{{ [namespace or '', path | trim('/')] }}"

  # Each of these is issued anew. The name among its arguments is that of the role which issues it.
  vault_approle_auth_backend_role_secret_id: {}
  vault_pki_secret_backend_cert: {}
  vault_pki_secret_backend_sign: {}
  vault_token: {}

  vault_identity_entity_alias: &alias
    claim: "{{ [namespace or '', mount_accessor, name] }}"
  vault_identity_group_alias: *alias

  # Vault overwrites whatever stands at a path, so two objects must not mean the same one.
  vault_*:
    claim: >-
      {% if name or role_name or path %}{{
      [namespace or '', backend or mount or '', name or role_name or path] }}{% endif %}

deletion:
  vault_mount:
    holdsData: true
    system: path | trim('/') in ['sys', 'cubbyhole', 'identity']
  vault_auth_backend:
    holdsData: true
    system: path | trim('/') == 'token'
  vault_policy:
    holdsData: false
    system: name | lower in ['root', 'default']
  # Otherwise only the latest version is deleted, and can be undeleted.
  vault_kv_secret_v2: {holdsData: delete_all_versions}
  vault_kv_secret: &data {holdsData: true}
  vault_generic_secret: *data
  vault_generic_endpoint:
    holdsData: not disable_delete and path | trim('/') | split('/') | first not in ['auth', 'identity', 'sys']
  vault_namespace: *data
  vault_*_auth_backend: *data
  vault_*_secret_backend: *data
  vault_database_secrets_mount: *data
  vault_transit_secret_backend_key: *data
  vault_pki_secret_backend_key: *data
  vault_pki_secret_backend_issuer: *data
  vault_pki_secret_backend_root_cert: *data
  vault_ssh_secret_backend_ca: *data
  vault_managed_keys: *data
  vault_*_role: &access {holdsData: false}
  vault_*_role_secret_id: *access
  vault_*_auth_backend_user: *access
  vault_*_auth_backend_group: *access
  vault_identity_*: *access
  vault_token: *access
