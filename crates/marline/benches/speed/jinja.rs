//! One source and 1,000 Jinja outputs, rendered by the operator itself and by a worker.

use anyhow::Result;

use crate::{Setup, lab::Lab, outputs, table::Row, templates::Templates};

pub async fn run(setup: &Setup) -> Result<Vec<Row>> {
    let (count, mut rows) = (setup.size(1000), Vec::new());
    for (outputs, password) in [
        ("Jinja outputs", "{{ db.password | urlencode }}"),
        ("Jinja outputs with a loop", "{% for key in ['password'] %}{{ db[key] | urlencode }}{% endfor %}"),
    ] {
        let measure = async |lab: &mut Lab| {
            let templates = Templates::create_jinja(lab, count, password).await?;
            outputs::last_seen(lab, templates, &format!("{count} {outputs}")).await
        };
        rows.push(Lab::measure(measure).await?);
    }
    Ok(rows)
}
