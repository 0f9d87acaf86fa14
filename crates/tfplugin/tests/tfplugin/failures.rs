use marline_cty::{Path, Value};
use marline_tfplugin::{Error, Plan};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;
use tokio::net::TcpListener;

use crate::{POSTGRESQL, RANDOM, Subject, only_diagnostic};

/// A plan to create a role, on a server that the test plays itself.
async fn role_plan() -> (Subject, Plan, TcpListener) {
    let server = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let port = server.local_addr().unwrap().port();
    let postgresql = Subject::unconfigured(POSTGRESQL, "postgresql_role").await;
    postgresql.configure(json!({"host": "127.0.0.1", "port": port, "sslmode": "disable"})).await.unwrap();
    let role = json!({"name": "app", "password_wo": "hunter2", "password_wo_version": 1});
    let plan = postgresql.plan(None, role).await;
    (postgresql, plan, server)
}

#[tokio::test]
async fn a_diagnostic_has_its_path_and_words_but_errors_do_not_show_them() {
    let postgresql = Subject::unconfigured(POSTGRESQL, "postgresql_role").await;
    let error = postgresql.configure(json!({"scheme": "hunter2"})).await.unwrap_err();
    assert!(!format!("{error} {error:?}").contains("hunter2"));

    let diagnostic = only_diagnostic(error);
    assert!(diagnostic.summary.contains("hunter2"));
    assert_eq!(diagnostic.path, Some(Path::default().attribute("scheme")));
}

#[tokio::test]
async fn a_warning_is_no_error() {
    let random = Subject::new(RANDOM, "random_string").await;
    assert!(random.resource().schema.block.fields["number"].deprecated);
    random.validate(json!({"length": 1, "number": true})).await.unwrap();
}

#[tokio::test]
async fn a_malformed_import_id_is_a_diagnostic() {
    let random = Subject::new(RANDOM, "random_integer").await;
    let diagnostic = only_diagnostic(random.plugin.import(random.resource(), "1").await.unwrap_err());
    assert!(diagnostic.detail.contains("Invalid import usage"));
    assert_eq!(diagnostic.path, None);
}

#[tokio::test]
async fn a_failed_apply_reports_why_and_leaves_the_provider_usable() {
    let (postgresql, plan, server) = role_plan().await;
    assert_eq!(plan.planned.attribute("password_wo"), &Value::Null);
    tokio::spawn(async move { while server.accept().await.is_ok() {} });

    let applied = postgresql.plugin.apply(postgresql.resource(), &plan).await;
    assert_eq!(applied.instance, None);
    assert!(only_diagnostic(applied.error.unwrap()).summary.contains("PostgreSQL"));
    assert!(postgresql.plugin.is_running());
}

#[tokio::test]
async fn a_provider_killed_during_an_apply_loses_the_answer() {
    let (postgresql, plan, server) = role_plan().await;
    let kill = async {
        let _connection = server.accept().await.unwrap();
        kill_process(Pid::from_raw(postgresql.plugin.pid() as i32).unwrap(), Signal::KILL).unwrap();
    };
    let (applied, ()) = tokio::join!(postgresql.plugin.apply(postgresql.resource(), &plan), kill);

    assert!(matches!(applied.error, Some(Error::Lost { call: "ApplyResourceChange", .. })), "{applied:?}");
    assert!(!postgresql.plugin.is_running());
    assert!(matches!(postgresql.validate(json!({"name": "app"})).await, Err(Error::Lost { .. })));
}
