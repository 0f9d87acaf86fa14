config:
  endpoint: "{{ settings.url | lower | trim('/') }}"
  defaults:
    tag: managed-by-marline

resources:
  # A gateway has at most one global plugin of each name.
  kong_plugin:
    id: "{{ name }}"

deletion:
  kong_plugin: {holdsData: false}
