//! The operator's memory with many managed resources.

use anyhow::Result;

use crate::{
    lab::Lab,
    roles::{Roles, start_postgres},
    table::Row,
};

pub async fn resources(lab: &Lab, count: usize) -> Result<Vec<Row>> {
    let (postgres, roles) = (start_postgres(lab).await?, Roles::new("role", count));
    roles.apply(lab).await?;
    roles.check(&postgres).await?;
    lab.settle().await?;
    let work = format!("Memory with {count} Roles, the provider's process aside");
    Ok(vec![Row::memory(&work, lab.operator.resident(), 60.0)])
}
