config:
  endpoint: "{{ settings.host | lower }}:{{ settings.port | default(5432) }}"
  tenants:
    allow: [host, port, database, username, password, database_username, superuser, sslmode, ssl_mode,
            connect_timeout, max_connections, expected_version]
    require: [host, password]
    refuse:
      - arguments: [host]
        matching: '[/?#@%]'
        because: it would be read as more than a host name
      - &stays-a-name
        arguments: [database]
        matching: '[?#]'
        because: the provider would read what follows '?' or '#' as connection options

resources:
  postgresql_role:
    id: "{{ name }}"
    login: [password, password_wo]
    references:
      roles: {to: postgresql_role}
    connection:
      username: "{{ name }}"
      password: "{{ password_wo or password }}"
      endpoint: "{{ settings.host }}"
      port: "{{ settings.port | default(5432) }}"
    refuse:
      - &short-name
        arguments: [name]
        matching: '(?s)^.{64}'
        because: PostgreSQL would cut the name to 63 characters
      - arguments: [password, password_wo]
        matching: '[\\\x00]'
        because: the provider cannot set a password that holds a backslash or a NUL
      - arguments: [password, password_wo]
        matching: '^(?i:null)$'
        because: the provider takes this word to mean no password
      - arguments: [password, password_wo]
        matching: '^(SCRAM-SHA-256\$|md5[0-9a-f]{32}$)'
        because: PostgreSQL would take it for a hash, so this text would not log in

  postgresql_database:
    id: "{{ name }}"
    unreadable: [template]
    references:
      owner: {to: postgresql_role}
    refuse: [*short-name, {<<: *stays-a-name, arguments: [name]}]

  postgresql_schema:
    id: "{{ database or settings.database or 'postgres' }}.{{ name }}"
    references:
      database: {to: postgresql_database}
      owner: {to: postgresql_role}
    refuse: [*short-name, *stays-a-name]

  postgresql_extension:
    id: "{{ database or settings.database or 'postgres' }}.{{ name }}"
    references:
      database: {to: postgresql_database}
      schema: {to: postgresql_schema}
    refuse: [*stays-a-name]

  postgresql_grant:
    repeatable: true
    expands: {privileges: ALL}
    claim: >-
      {{ [role, database, schema or '', object_type, (objects or []) | sort, (columns or []) | sort] }}
    references:
      role: {to: postgresql_role}
      database: {to: postgresql_database}
      schema: {to: postgresql_schema}
    refuse: [*stays-a-name]

  postgresql_grant_role:
    repeatable: true
    claim: "{{ [role, grant_role] }}"
    references:
      role: {to: postgresql_role}
      grant_role: {to: postgresql_role}

  postgresql_default_privileges:
    repeatable: true
    expands: {privileges: ALL}
    claim: "{{ [role, database, schema or '', owner, object_type] }}"
    references:
      role: {to: postgresql_role}
      owner: {to: postgresql_role}
      database: {to: postgresql_database}
      schema: {to: postgresql_schema}
    refuse: [*stays-a-name]

  postgresql_*:
    refuse: [*stays-a-name]

deletion:
  postgresql_database:
    holdsData: true
    system: name in ['postgres', 'template0', 'template1', 'rdsadmin', settings.database or '']
  postgresql_schema:
    holdsData: true
    system: name in ['public', 'information_schema'] or name is startingwith 'pg_'
  # An extension takes its own tables along, and with `dropCascade` every column of its types.
  postgresql_extension: {holdsData: true, system: name == 'plpgsql'}
  postgresql_function: {holdsData: drop_cascade}
  postgresql_server: {holdsData: drop_cascade}
  postgresql_role:
    holdsData: false
    system: >-
      name in ['postgres', settings.username or '', settings.database_username or '']
      or name is startingwith 'pg_'
    disable: {login: false}
  postgresql_grant*: {holdsData: false}
  postgresql_default_privileges: {holdsData: false}
  postgresql_user_mapping: {holdsData: false}
