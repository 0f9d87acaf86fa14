//! How long a change goes unfollowed when the leader stops or is killed.

use std::{
    path::Path,
    time::{Duration, Instant},
};

use anyhow::Result;
use marline_testkit::Operator;
use tokio::time::sleep;

use crate::{
    lab::{Lab, MARLINE, concurrently, new_password, object, secret},
    passwords::time_change,
    roles::{Roles, start_postgres},
    table::Row,
    templates::Templates,
    watch::PATIENCE,
};

pub async fn run(lab: &mut Lab, templates: usize, roles: usize) -> Result<Vec<Row>> {
    let postgres = start_postgres(lab).await?;
    let mut ours = Roles::new("role", roles);
    ours.apply(lab).await?;
    let mut outputs = lab.watch("k8s.basilfx.net/v1alpha1", "TemplatedSecret").await?;
    let bystander = async |n| {
        let (name, text) = (format!("bystander-{n}"), format!("$(input-{n} > password)"));
        lab.apply(&secret(&format!("input-{n}"), &new_password())).await?;
        let spec = serde_json::json!({"data": {"url": text}});
        lab.apply(&object("k8s.basilfx.net/v1alpha1", "TemplatedSecret", &name, spec)).await
    };
    concurrently((0..templates).map(bystander)).await?;
    outputs.ready(templates, "bystander-").await?;
    let mut measured = Templates::create(lab, 1).await?;

    let mut rows = Vec::new();
    for (how, is_clean, rounds, limit) in [("SIGTERM", true, 5, 2000), ("SIGKILL", false, 3, 15_000)] {
        let [mut output, mut login] = [0; 2];
        for _ in 0..rounds {
            let kubeconfig = lab.cluster.operator_kubeconfig(None);
            let standby = Operator::start(Path::new(MARLINE), &kubeconfig, "info").await?;
            // Anywhere between two renewals.
            sleep(Duration::from_secs(3).mul_f32(fastrand::f32())).await;
            let (leader, start) = (std::mem::replace(&mut lab.operator, standby), Instant::now());
            if is_clean {
                leader.terminate().await;
            } else {
                leader.kill().await;
            }
            let ((role, password), stopping) = (ours.change_one(), start.elapsed());
            let (rendered, (accepted, ())) = tokio::try_join!(
                measured.rotate(lab, PATIENCE),
                time_change(&postgres, &role, &password, lab.set_password(&role, &password)),
            )?;
            output = output.max((stopping + rendered.seen).as_millis() as usize);
            login = login.max((stopping + accepted).as_millis() as usize);
            lab.settle().await?;
        }
        let work =
            format!("{how} until a standby rotates one of {templates} outputs: ms, longest of {rounds}");
        rows.push(Row::at_most(&work, output, limit));
        rows.push(Row::at_most(&format!("… and one of {roles} passwords"), login, limit));
    }
    ours.check(&postgres).await?;
    Ok(rows)
}
