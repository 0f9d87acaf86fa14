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
    references:
      mount: {to: vault_mount}
    refuse:
      - arguments: [mount, name]
        matching: '(^|/)\.\.?(/|$)|//'
        because: the path would lead to another secret

  vault_generic_secret:
    nameArgument: path
    id: "{{ path }}"
    claim: "{{ [namespace or '', path | trim('/')] }}"

  vault_auth_backend:
    nameArgument: path
    id: "{{ path | trim('/') }}"
    claim: "{{ [namespace or '', path | trim('/')] }}"

  # Vault overwrites whatever stands at a path, so two objects must not mean the same one.
  vault_*:
    claim: >-
      {% if name or role_name or path %}{{
      [namespace or '', backend or mount or '', name or role_name or path] }}{% endif %}
