//! References and selectors between managed resources.

use crate::lab::*;

#[tokio::test]
async fn a_chain_is_built_in_order_and_taken_down_in_reverse() {
    let space = space().await;
    let (postgres, [owner, db]) =
        (space.lab.postgres().await, ["owner", "db"].map(|name| space.unique(name)));
    let (role_ref, db_ref) = (json!({"name": owner}), json!({"name": db}));
    let arguments = json!({"roleRef": role_ref, "databaseRef": db_ref, "schemaRef": {"name": "books"}, "objectType": "schema", "privileges": ["USAGE"]});
    let grant = space.make(PG, "Grant", "usage", json!({"forProvider": arguments})).await;
    let extension =
        space.make(PG, "Extension", "citext", json!({"forProvider": {"databaseRef": db_ref}})).await;
    let schema = space.make(PG, "Schema", "books", json!({"forProvider": {"databaseRef": db_ref}})).await;
    let database = space.make(PG, "Database", &db, json!({"forProvider": {"ownerRef": role_ref}})).await;
    database.says("Synced", "SourceNotFound", "spec.forProvider.ownerRef: Role").await;
    schema.says("Synced", "Waiting", "spec.forProvider.databaseRef: Database").await;

    space.password("secret").await;
    let role = space.role(&owner, json!({})).await;
    tokio::join!(synced(&grant), synced(&extension));
    let session = postgres.login(&owner, "secret", &db).await.unwrap();
    let granted =
        session.query_one("SELECT has_schema_privilege('books', 'USAGE') AND 'a'::citext = 'A'", &[]).await;
    assert!(granted.unwrap().get::<_, bool>(0));
    drop(session);
    space
        .make(PG, "Grant", "again", json!({"forProvider": arguments}))
        .await
        .reason("Synced", "Conflict")
        .await;
    space.handle(PG, "Grant", "again").delete().await;

    let replacing = json!({"annotations": {"marline.dev/allow-replace": "true"}});
    database.patch(json!({"metadata": replacing, "spec": {"forProvider": {"encoding": "SQL_ASCII"}}})).await;
    database.says("Synced", "ReplacementRequired", "which refers to it").await;

    extension.annotate("marline.dev/allow-delete", "true").await;
    for target in [&role, &database, &schema] {
        target.annotate("marline.dev/allow-delete", "true").await;
        target.delete().await;
        target.says("Synced", "Waiting", "deletion waits for").await;
    }
    assert!(postgres.login(&owner, "secret", &db).await.is_ok());
    tokio::join!(grant.delete(), extension.delete());
    role.gone().await;
    assert!(!postgres.has_role(&owner).await);
}

#[tokio::test]
async fn a_selector_keeps_its_choice_in_status_and_an_edited_reference_is_followed() {
    let space = space().await;
    let (postgres, [a, b, db]) =
        (space.lab.postgres().await, ["a", "b", "db"].map(|name| space.unique(name)));
    let role = async |name: &str| {
        space
            .make_with(PG, "Role", json!({"name": name, "labels": {"team": "x"}}), json!({"forProvider": {}}))
            .await
    };
    let apply =
        async |arguments: Json| space.make(PG, "Database", &db, json!({"forProvider": arguments})).await;
    let (selector, owner) = (
        json!({"ownerSelector": {"matchLabels": {"team": "x"}}}),
        format!("SELECT pg_get_userbyid(datdba)::text FROM pg_database WHERE datname = '{db}'"),
    );
    let database = apply(selector.clone()).await;
    database.says("Synced", "SourceNotFound", "spec.forProvider.ownerSelector").await;
    role(&b).await;
    synced(&database).await;

    synced(&role(&a).await).await;
    apply(selector.clone()).await;
    apply(selector).await;
    a_moment().await;
    let object = database.get().await;
    assert_eq!(object["metadata"]["generation"], 1);
    assert_eq!(
        json!([object["status"]["atProvider"]["owner"], object["status"]["references"][0]["name"]]),
        json!([b, b])
    );

    for name in [&a, &b] {
        apply(json!({"ownerRef": {"name": name}})).await;
        postgres.comes_to_answer(&owner, name).await;
    }
}

#[tokio::test]
async fn a_reference_into_another_namespace_needs_consent_and_cannot_pin_without_it() {
    let (theirs, ours) = tokio::join!(space(), space());
    let (_, [shared, private]) =
        (ours.lab.postgres().await, ["shared", "private"].map(|name| theirs.unique(name)));
    let mut members = Vec::new();
    for name in [&shared, &private] {
        synced(&theirs.make(PG, "Role", name, json!({"forProvider": {}})).await).await;
        let spec = json!({"forProvider": {"rolesRefs": [{"namespace": theirs.name, "name": name}]}});
        members.push(ours.make(PG, "Role", &format!("in-{name}"), spec).await);
        members.last().unwrap().says("Synced", "NotGranted", "spec.forProvider.rolesRefs").await;
    }
    theirs.handle(PG, "Role", &shared).annotate("marline.dev/allow-namespaces", ours.name.as_str()).await;
    members[0].until("is a member", |role| role["status"]["atProvider"]["roles"] == json!([shared])).await;
    theirs.handle(PG, "Role", &private).delete().await;
    theirs.handle(PG, "Role", &private).gone().await;
}

#[tokio::test]
async fn resources_that_wait_for_each_other_say_so() {
    let space = space().await;
    let (_, [a, b]) = (space.lab.postgres().await, ["a", "b"].map(|name| space.unique(name)));
    let member = async |name: &str, of: &str| {
        space.make(PG, "Role", name, json!({"forProvider": {"rolesRefs": [{"name": of}]}})).await
    };
    let (first, second) = (member(&a, &b).await, member(&b, &a).await);
    tokio::join!(first.reason("Synced", "Cycle"), second.reason("Synced", "Cycle"));
    second.patch(json!({"spec": {"forProvider": {"rolesRefs": null}}})).await;
    synced(&first).await;
}

#[tokio::test]
async fn a_list_selector_follows_its_matches_and_an_optional_reference_keeps_its_last_value() {
    let space = space().await;
    let (postgres, [a, b, c, member]) =
        (space.lab.postgres().await, ["a", "b", "c", "member"].map(|name| space.unique(name)));
    let uid = space.password("owner").await.get().await["metadata"]["uid"].clone();
    let owners =
        json!([{"apiVersion": "v1", "kind": "Secret", "name": "password", "uid": uid, "controller": true}]);
    let role = async |name: &str, owners: &Json, arguments: Json| {
        let metadata = json!({"name": name, "labels": {"team": "x"}, "ownerReferences": owners});
        space.make_with(PG, "Role", metadata, json!({"forProvider": arguments})).await
    };
    let memberships = format!(
        "SELECT coalesce(string_agg(r.rolname, ' ' ORDER BY r.rolname), '') FROM pg_auth_members m \
         JOIN pg_roles r ON r.oid = m.roleid WHERE pg_get_userbyid(m.member) = '{member}'"
    );
    let selector =
        json!({"matchLabels": {"team": "x"}, "matchControllerRef": true, "policy": {"resolve": "Always"}});
    role(&member, &owners, json!({"roles": ["pg_monitor"], "rolesSelector": selector})).await;
    role(&a, &owners, json!({})).await;
    role(&c, &json!([]), json!({})).await;
    postgres.comes_to_answer(&memberships, &a).await;
    let second = role(&b, &owners, json!({})).await;
    postgres.comes_to_answer(&memberships, &format!("{a} {b}")).await;
    second.patch(json!({"metadata": {"labels": null}})).await;
    postgres.comes_to_answer(&memberships, &a).await;

    let optional = |name: &str| json!({"name": name, "policy": {"resolution": "Optional"}});
    let member = role(&member, &owners, json!({"rolesRefs": [optional("absent"), optional(&c)]})).await;
    synced(&member).await;
    space
        .handle(PG, "Role", &c)
        .patch(json!({"metadata": {"finalizers": null}, "spec": {"managementPolicies": []}}))
        .await;
    space.handle(PG, "Role", &c).delete().await;
    space.handle(PG, "Role", &c).gone().await;
    a_moment().await;
    assert_eq!(postgres.ask(&memberships).await.unwrap(), c);
}

#[tokio::test]
async fn resources_that_select_each_other_come_to_rest() {
    let lab = Lab::own().await;
    let (space, _) = (lab.space().await, lab.postgres().await);
    for name in ["a", "b"] {
        let spec = json!({"forProvider": {"rolesSelector": {"matchLabels": {"team": "x"}}}});
        space.make_with(PG, "Role", json!({"name": name, "labels": {"team": "x"}}), spec).await;
    }
    let listing = format!("get roles.postgresql.m.marline.dev -n {} -o wide", space.name);
    let has_cycle = async || lab.kubectl(&listing).await.contains("Cycle");
    marline_testkit::eventually("the cycle to be reported", async || {
        anyhow::ensure!(has_cycle().await, "it is not");
        Ok(())
    })
    .await;
    lab.settle().await;
    assert!(has_cycle().await);
}
