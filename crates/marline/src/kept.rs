//! `marline kept`: the outside resources that were kept when their objects went.

use std::process::ExitCode;

use anyhow::{Context, Result};
use http::Method;
use marline_api::{Json, kept::Kept, resource::Resource, source::Source};
use marline_runtime::{Client, View};
use serde_json::json;

use crate::{dependants::plain, options::Cluster, output::ReportForm};

#[derive(clap::Args)]
pub struct Args {
    /// Drop this record. The resource stays outside, and is then like any that no object has owned
    #[arg(long, value_name = "ID")]
    forget: Option<String>,
    #[command(flatten)]
    output: ReportForm,
    #[command(flatten)]
    cluster: Cluster,
}

pub async fn run(Args { forget, output, cluster }: Args) -> Result<ExitCode> {
    let (client, system) = (Client::for_user(cluster.config().await?)?, &cluster.system_namespace);
    let all = list(&client, system).await?;
    let Some(id) = forget else {
        output.print(table(&all), &json!({"kept": Vec::from_iter(all.iter().map(summary))}))?;
        return Ok(ExitCode::SUCCESS);
    };
    let kept = all.iter().find(|kept| kept.id == id);
    let kept =
        kept.with_context(|| format!("no record has the ID '{}'; `marline kept` lists them", plain(&id)))?;
    client.write(Method::DELETE, &Resource::secrets().path(&Kept::secret(system, &id)), &json!({})).await?;
    let login = if kept.restore.is_empty() { "" } else { ", and still cannot log in" };
    let text = format!("Forgot what {} left. The resource itself is as it was{login}.\n", kept.object);
    output.print(text, &json!({"forgotten": summary(kept)}))?;
    Ok(ExitCode::SUCCESS)
}

async fn list(client: &Client, system: &str) -> Result<Vec<Kept>> {
    let mut all = Vec::new();
    let note = |json: &[u8]| {
        let Some(secret) = Source::parse(json) else { return true };
        match Kept::of(&secret) {
            Some(kept) => all.push(kept),
            None => eprintln!("warning: the record {} is damaged or of a later release", secret.meta.name),
        }
        true
    };
    client.list(&Kept::collection(system), View::Whole, note).await?;
    all.sort_by(|a, b| (&a.object.namespace, &a.object, &a.id).cmp(&(&b.object.namespace, &b.object, &b.id)));
    Ok(all)
}

fn summary(kept: &Kept) -> Json {
    let Kept { id, object, name, config, reason, kept_at, restore, .. } = kept;
    json!({
        "id": id,
        "object": object,
        "externalName": name,
        "config": config,
        "reason": reason,
        "keptAt": format!("{kept_at:.0}"),
        "loginDisabled": !restore.is_empty(),
    })
}

fn table(all: &[Kept]) -> String {
    if all.is_empty() {
        return "Nothing has been kept.\n".to_owned();
    }
    let mut rows =
        vec![["ID", "NAMESPACE", "OBJECT", "EXTERNAL-NAME", "CONFIG", "KEPT", "WHY"].map(String::from)];
    for Kept { id, object, name, config, reason, kept_at, restore, .. } in all {
        let login = if restore.is_empty() { "" } else { "; it cannot log in" };
        let cells = [
            id.clone(),
            object.namespace.to_string(),
            format!("{}/{}", object.kind.name, object.name),
            name.clone(),
            config.name.to_string(),
            format!("{kept_at:.0}"),
            format!("{reason}{login}"),
        ];
        rows.push(cells.map(|cell| if cell.is_empty() { "-".to_owned() } else { plain(&cell) }));
    }
    let widths: [usize; 7] =
        std::array::from_fn(|n| rows.iter().map(|row| row[n].chars().count()).max().unwrap_or_default());
    let line = |row: &[String; 7]| {
        let cells: String = row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}   ")).collect();
        format!("{}\n", cells.trim_end())
    };
    rows.iter().map(line).collect()
}
