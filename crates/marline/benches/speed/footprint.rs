//! What the operator costs when it has nothing to do: its memory and its writes.

use std::time::Duration;

use anyhow::{Result, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};
use marline_testkit::Request;
use serde_json::json;
use tokio::time::sleep;

use crate::{
    lab::{Lab, concurrently},
    roles::{Roles, start_postgres},
    table::Row,
    templates::Templates,
};

const REST: Duration = Duration::from_secs(20);

/// Needs an audited cluster.
pub async fn templates(lab: &mut Lab, count: usize, unrelated: usize) -> Result<Vec<Row>> {
    let mut templates = Templates::create(lab, count).await?;
    templates.rotate(lab).await?;
    let with_templates = lab.operator.resident();

    let (postgres, role) = (start_postgres(lab).await?, Roles::new("role", 1));
    role.apply(lab).await?;
    lab.restart_operator().await?;
    let started_before = lab.operator.resident();
    templates.rotate(lab).await?;
    let before = lab.operator.resident();

    apply_unrelated(lab, unrelated).await?;
    // Once it has seen this change, it has seen all of those Secrets.
    templates.rotate(lab).await?;
    lab.settle().await?;
    let meanwhile = lab.operator.resident();

    let at_rest = writes_during(lab, async |_| {
        sleep(REST).await;
        Ok(())
    })
    .await?;
    let over_restart = writes_during(lab, async |lab| {
        lab.restart_operator().await?;
        sleep(REST / 4).await;
        Ok(())
    })
    .await?;
    let started_after = lab.operator.resident();
    // An operator that does not work would be small and quiet too.
    templates.rotate(lab).await?;
    role.check(&postgres).await?;

    let applied = format!("… while `kubectl apply` adds {unrelated} unrelated Secrets of 10 KiB");
    Ok(vec![
        Row::memory(&format!("Memory with {count} TemplatedSecrets, after a rotation"), with_templates, 30.0),
        Row::growth(&applied, before, meanwhile, 15.0),
        Row::growth("… of an operator started after that", started_before, started_after, 15.0),
        Row::none(
            &format!("Writes but the Lease in {} s, with all that and a Role", REST.as_secs()),
            at_rest,
        ),
        Row::none("… over a restart", over_restart),
    ])
}

pub async fn resources(lab: &Lab, count: usize) -> Result<Vec<Row>> {
    let (postgres, roles) = (start_postgres(lab).await?, Roles::new("role", count));
    roles.apply(lab).await?;
    roles.check(&postgres).await?;
    lab.settle().await?;
    let work = format!("Memory with {count} Roles, the provider's process aside");
    Ok(vec![Row::memory(&work, lab.operator.resident(), 60.0)])
}

/// With the real kubectl, which repeats each Secret's data in an annotation.
async fn apply_unrelated(lab: &Lab, count: usize) -> Result<()> {
    // Not the namespace that the benchmark itself watches.
    lab.cluster.kubectl(&["create", "namespace", "unrelated"], "").await?;
    let manifest = |n: &usize| {
        let mut value = [0; 10 << 10];
        fastrand::fill(&mut value);
        let metadata = json!({"namespace": "unrelated", "name": format!("secret-{n}")});
        let data = json!({"value": BASE64_STANDARD.encode(value)});
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": data})
    };
    let apply = async |batch: &[usize]| {
        let items: Vec<_> = batch.iter().map(manifest).collect();
        let list = json!({"apiVersion": "v1", "kind": "List", "items": items}).to_string();
        let report = lab.cluster.kubectl(&["apply", "--validate=false", "--filename=-"], &list).await?;
        ensure!(report.matches(" created").count() == batch.len(), "kubectl did not create them all");
        Ok(())
    };
    concurrently(Vec::from_iter(0..count).chunks(250).map(apply)).await
}

/// How many writes, its Lease aside, the API server had from the operator during `period`.
async fn writes_during(lab: &mut Lab, period: impl AsyncFnOnce(&mut Lab) -> Result<()>) -> Result<usize> {
    let earlier = lab.cluster.operator_requests().len();
    period(lab).await?;
    let requests = lab.cluster.operator_requests().into_iter().skip(earlier);
    let writes = requests.filter(|request| !["get", "list", "watch"].contains(&&*request.verb));
    let (lease, others): (Vec<Request>, _) = writes.partition(|write| write.resource == "leases");
    ensure!(!lease.is_empty(), "the audit log lacks even the Lease's renewals");
    Ok(others.len())
}
