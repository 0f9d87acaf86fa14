# Creating these overwrites, or silently takes, what has the same name. A claim keeps two objects apart.
resources:
  aws_s3_object:
    claim: "{{ bucket }}/{{ key }}"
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
