# Creating these overwrites, or silently takes, what has the same name. A claim keeps two objects apart.
resources:
  aws_s3_object:
    lookup: &object "{{ bucket }}/{{ key }}"
    claim: *object
  aws_s3_bucket:
    claim: "{{ bucket }}{{ settings.endpoints | json if settings.endpoints else '' }}"
  aws_s3_bucket_*:
    claim: "{{ bucket }} {{ name or key or '' }}"
  aws_iam_role_policy:
    claim: "{{ role }} {{ name }}"
  aws_iam_user_policy:
    claim: "{{ user }} {{ name }}"
  aws_iam_group_policy:
    claim: "{{ group }} {{ name }}"
  aws_sns_topic: &regional
    claim: "{{ region or settings.region or '' }} {{ name }}"
  aws_sqs_queue: *regional
  aws_secretsmanager_secret_version:
    versioned: true
  aws_cloudwatch_event_rule:
    claim: "{{ region or settings.region or '' }} {{ event_bus_name or 'default' }} {{ name }}"
  aws_cloudwatch_metric_alarm:
    claim: "{{ region or settings.region or '' }} {{ alarm_name }}"

deletion:
  aws_secretsmanager_secret: {holdsData: recovery_window_in_days == 0}
  aws_iam_*: &access {holdsData: false}
  aws_s3_bucket_acl: *access
  aws_s3_bucket_policy: *access
  aws_kms_grant: *access
  aws_s3_bucket: &data {holdsData: true}
  aws_s3_directory_bucket: *data
  aws_s3_object: *data
  aws_s3_object_copy: *data
  aws_s3_bucket_object: *data
  aws_s3tables_table: *data
  aws_s3tables_table_bucket: *data
  aws_glacier_vault: *data
  aws_ssm_parameter: *data
  aws_kms_key: *data
  aws_kms_external_key: *data
  aws_kms_replica_key: *data
  aws_db_instance: *data
  aws_db_snapshot: *data
  aws_db_cluster_snapshot: *data
  aws_rds_cluster: *data
  aws_rds_global_cluster: *data
  aws_docdb_cluster: *data
  aws_docdbelastic_cluster: *data
  aws_neptune_cluster: *data
  aws_dsql_cluster: *data
  aws_redshift_cluster: *data
  aws_redshiftserverless_namespace: *data
  aws_dynamodb_table: *data
  aws_dynamodb_table_item: *data
  aws_keyspaces_keyspace: *data
  aws_keyspaces_table: *data
  aws_timestreamwrite_database: *data
  aws_timestreamwrite_table: *data
  aws_qldb_ledger: *data
  aws_elasticache_cluster: *data
  aws_elasticache_replication_group: *data
  aws_elasticache_serverless_cache: *data
  aws_memorydb_cluster: *data
  aws_opensearch_domain: *data
  aws_elasticsearch_domain: *data
  aws_opensearchserverless_collection: *data
  aws_ebs_volume: *data
  aws_ebs_snapshot: *data
  aws_efs_file_system: *data
  aws_fsx_*_file_system: *data
  aws_fsx_*_volume: *data
  aws_backup_vault: *data
  aws_sqs_queue: *data
  aws_kinesis_stream: *data
  aws_msk_cluster: *data
  aws_msk_serverless_cluster: *data
  aws_mq_broker: *data
  aws_cloudwatch_log_group: *data
  aws_cloudwatch_log_stream: *data
  aws_ecr_repository: *data
  aws_ecrpublic_repository: *data
  aws_codecommit_repository: *data
  aws_codeartifact_repository: *data
  aws_cognito_user_pool: *data
  aws_glue_catalog_database: *data
  aws_athena_database: *data
  aws_route53_zone: *data
  aws_eks_cluster: *data
  aws_instance: *data
