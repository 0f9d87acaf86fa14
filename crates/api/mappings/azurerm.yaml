# The names, versions and fields are those of Upjet's Azure provider, so that its manifests apply.
group: azure.upbound.io
version: v1beta1
category: azure
env:
  # Fetches every Azure location at start, only to check their spelling.
  ARM_PROVIDER_ENHANCED_VALIDATION: "false"

config:
  endpoint: "{{ settings.environment or 'public' }}"
  credentials: [client_id, client_secret, tenant_id, subscription_id, client_certificate, client_certificate_password]
  defaults:
    use_cli: false
    resource_provider_registrations: none
    features:
      key_vault:
        purge_soft_delete_on_destroy: false
        purge_soft_deleted_secrets_on_destroy: false
        purge_soft_deleted_keys_on_destroy: false
        purge_soft_deleted_certificates_on_destroy: false
  identities:
    SystemAssignedManagedIdentity: {use_msi: true}
    UserAssignedManagedIdentity: {use_msi: true}
    OIDCTokenFile: {use_oidc: true, oidc_token_file_path: /var/run/secrets/azure/tokens/azure-identity-token}
    Upbound: {use_oidc: true, oidc_token_file_path: /var/run/secrets/upbound.io/provider/token}
  fields:
    clientID: client_id
    tenantID: tenant_id
    subscriptionID: subscription_id
    environment: environment
    msiEndpoint: msi_endpoint
    oidcTokenFilePath: oidc_token_file_path
    storageUseAzureAD: storage_use_azuread
    features.postgreSQLFlexibleServer.restartServerOnConfigurationValueChange: features.postgresql_flexible_server.restart_server_on_configuration_value_change
  ignored: [reconciliationPolicy]
  tenants:
    allow: [client_id, client_secret, tenant_id, subscription_id, client_certificate, client_certificate_password,
            environment, storage_use_azuread, features]
    require: [client_id, tenant_id, subscription_id]

resources:
  azurerm_resource_group:
    kind: ResourceGroup
    id: /subscriptions/{{ settings.subscription_id }}/resourceGroups/{{ name }}
    claim: "{{ [settings.subscription_id | lower, name | lower] }}"
    refuse:
      - &one-segment
        arguments: [name, resource_group_name]
        matching: '[/?#%]'
        because: it would be read as more than a name

  azurerm_key_vault:
    group: keyvault
    kind: Vault
    clusterVersions: [v1beta2, v1beta1]
    id: /subscriptions/{{ settings.subscription_id }}/resourceGroups/{{ resource_group_name }}/providers/Microsoft.KeyVault/vaults/{{ name }}
    claim: "{{ name | lower }}"
    readOnly: [access_policy]
    references:
      resource_group_name: {to: azurerm_resource_group}
    refuse: [*one-segment]

  azurerm_key_vault_secret:
    group: keyvault
    kind: Secret
    name: "{{ external_name | split('/') | first }}"
    externalName: "{{ name }}/{{ version }}"
    # An import needs a version but reads the latest, whichever is named.
    id: >-
      https://{{ key_vault_id | split('/') | last }}.{{
      {'usgovernment': 'vault.usgovcloudapi.net', 'china': 'vault.azure.cn'}[settings.environment or ''] or 'vault.azure.net'
      }}/secrets/{{ name }}/00000000000000000000000000000000
    claim: "{{ [key_vault_id | split('/') | last | lower, name | lower] }}"
    references:
      key_vault_id: {to: azurerm_key_vault, value: id}
    refuse:
      - *one-segment
      - arguments: [key_vault_id]
        matching: '([^0-9A-Za-z/-][^/]*|/)$'
        because: it must end in the name of a vault

deletion:
  # A vault keeps what is deleted in it for a while, unless the config has it purged.
  azurerm_key_vault_secret:
    holdsData: >-
      '"purge_soft_deleted_secrets_on_destroy":false' not in settings.features | json
  azurerm_key_vault_key:
    holdsData: >-
      '"purge_soft_deleted_keys_on_destroy":false' not in settings.features | json
  azurerm_key_vault_certificate:
    holdsData: >-
      '"purge_soft_deleted_certificates_on_destroy":false' not in settings.features | json
  azurerm_key_vault_access_policy: &access {holdsData: false}
  azurerm_role_assignment: *access
  azurerm_resource_group: &data {holdsData: true}
  azurerm_key_vault: *data
  azurerm_key_vault_managed_hardware_security_module: *data
  azurerm_storage_account: *data
  azurerm_storage_container: *data
  azurerm_storage_blob: *data
  azurerm_storage_share: *data
  azurerm_storage_share_file: *data
  azurerm_storage_queue: *data
  azurerm_storage_table: *data
  azurerm_storage_table_entity: *data
  azurerm_storage_data_lake_gen2_*: *data
  azurerm_managed_disk: *data
  azurerm_snapshot: *data
  azurerm_*_flexible_server: *data
  azurerm_*_database: *data
  azurerm_mssql_server: *data
  azurerm_mssql_managed_instance: *data
  azurerm_postgresql_server: *data
  azurerm_cosmosdb_account: *data
  azurerm_cosmosdb_*_container: *data
  azurerm_cosmosdb_*_collection: *data
  azurerm_cosmosdb_*_keyspace: *data
  azurerm_cosmosdb_*table: *data
  azurerm_cosmosdb_gremlin_graph: *data
  azurerm_redis_cache: *data
  azurerm_kusto_cluster: *data
  azurerm_eventhub: *data
  azurerm_eventhub_namespace: *data
  azurerm_servicebus_namespace: *data
  azurerm_servicebus_queue: *data
  azurerm_servicebus_topic: *data
  azurerm_servicebus_subscription: *data
  azurerm_container_registry: *data
  azurerm_log_analytics_workspace: *data
  azurerm_recovery_services_vault: *data
  azurerm_data_protection_backup_vault: *data
  azurerm_netapp_volume: *data
  azurerm_search_service: *data
  azurerm_app_configuration: *data
  azurerm_dns_zone: *data
  azurerm_kubernetes_cluster: *data
  azurerm_*_virtual_machine: *data
