use marline_cty::{Field, Nested, Nesting, Path, Shape, Type};
use serde_json::json;

use crate::{HELM, POSTGRESQL, Subject, only_diagnostic};

fn nested(field: &Field) -> &Nested {
    match &field.shape {
        Shape::Nested(nested) => nested,
        Shape::Plain(ty) => panic!("expected a nested field, got {ty:?}"),
    }
}

#[tokio::test]
async fn protocol_5_gives_flags_blocks_and_only_the_wanted_types() {
    let Subject { schema, .. } = Subject::unconfigured(POSTGRESQL, "postgresql_role").await;
    assert_eq!(Vec::from_iter(schema.resources.keys()), ["postgresql_role"]);
    assert!(schema.resource_names.contains(&"postgresql_grant".to_owned()));
    assert!(schema.resource_names.is_sorted());

    let role = &schema.resources["postgresql_role"].block.fields;
    assert!(role["name"].required && !role["name"].description.is_empty());
    assert!(role["id"].optional && role["id"].computed);
    assert!(role["password"].sensitive && !role["password"].write_only);
    assert!(role["password_wo"].write_only);
    assert!(role["encrypted"].deprecated);
    assert_eq!(role["roles"].shape, Shape::Plain(Type::Set(Type::String.into())));

    let certificate = &schema.provider.block.fields["clientcert"];
    assert!(certificate.optional);
    assert!(matches!(
        nested(certificate),
        Nested { nesting: Nesting::List, max_items: 1, is_block: true, .. }
    ));
}

#[tokio::test]
async fn protocol_6_gives_nested_and_write_only_attributes() {
    let helm = Subject::unconfigured(HELM, "helm_release").await;
    let release = &helm.resource().schema.block.fields;

    assert!(matches!(nested(&release["set"]), Nested { nesting: Nesting::List, is_block: false, .. }));
    assert!(nested(&release["set_sensitive"]).block.fields["value"].sensitive);
    assert_eq!(nested(&release["metadata"]).nesting, Nesting::Single);
    assert!(release["set_wo"].write_only && !release["set"].write_only);
}

#[tokio::test]
async fn protocol_6_validates_and_upgrades() {
    let helm = Subject::unconfigured(HELM, "helm_release").await;
    let set = json!([{"name": "a", "value": "b"}]);
    let config = json!({"name": "app", "chart": "app", "set": set, "set_wo": set, "set_wo_revision": 1});
    helm.validate(config).await.unwrap();

    let bad = json!({"name": "app", "chart": "app", "set": [{"name": "a", "value": "b", "type": "neither"}]});
    let diagnostic = only_diagnostic(helm.validate(bad).await.unwrap_err());
    assert_eq!(diagnostic.path, Some(Path::default().attribute("set").index(0).attribute("type")));

    let resource = helm.resource();
    let state = json!({"set": set}).to_string();
    let value = helm.plugin.upgrade(resource, resource.schema.version, state.as_bytes()).await.unwrap();
    assert_eq!(value.attribute("set").to_plain_json(), json!([{"name": "a", "value": "b", "type": null}]));
}
