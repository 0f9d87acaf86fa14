//! A provider built on the older SDK, against a real server.

use marline_testkit::Postgres;
use serde_json::json;

use crate::{POSTGRESQL, Subject, only_diagnostic};

#[tokio::test]
async fn a_role_lives_from_create_to_destroy() {
    let server = Postgres::start().await.unwrap();
    let roles = Subject::unconfigured(POSTGRESQL, "postgresql_role").await;
    roles.configure(server.credentials()).await.unwrap();
    let (plugin, resource) = (&roles.plugin, roles.resource());
    let config = |password: &str, version: u8| json!({"name": "app", "login": true, "password_wo": password, "password_wo_version": version});
    assert_eq!(plugin.import(resource, "app").await.unwrap(), None);

    let created = roles.create(config("first", 1)).await;
    server.login("app", "first", "postgres").await.unwrap();
    let imported = plugin.import(resource, "app").await.unwrap().unwrap();
    assert_eq!(imported.value.attribute("name").as_str(), Some("app"));

    // A write-only value changes only together with its version.
    assert_eq!(roles.changed(&created, &roles.plan(Some(&created), config("second", 1)).await), [""; 0]);
    let rotated = roles.apply(&roles.plan(Some(&created), config("second", 2)).await).await.unwrap();
    server.login("app", "second", "postgres").await.unwrap();

    // A failed update comes with state that claims the new version, although the old password stands.
    let mut doomed = config("third", 3);
    doomed["roles"] = json!(["missing"]);
    let failed = plugin.apply(resource, &roles.plan(Some(&rotated), doomed).await).await;
    assert!(only_diagnostic(failed.error.unwrap()).summary.contains("missing"));
    assert_eq!(failed.instance.unwrap().value.attribute("password_wo_version").as_str(), Some("3"));
    server.login("app", "second", "postgres").await.unwrap();

    let destroy = plugin.plan(resource, Some(&rotated), None).await.unwrap();
    assert_eq!(roles.apply(&destroy).await, None);
    assert_eq!(plugin.read(resource, &rotated).await.unwrap(), None);
}
