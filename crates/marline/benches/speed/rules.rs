//! Nudges, and memory with a ReferenceRule.

use anyhow::{Result, bail};

use crate::{Setup, table::Row};

pub async fn run(setup: &Setup) -> Result<Vec<Row>> {
    bail!("nothing to measure with {} objects and {:?}", setup.size(1000), setup.peer("rules"))
}
