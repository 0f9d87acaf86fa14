//! Asks a cluster for what the inputs refer to and do not hold. It only reads, with the user's rights.

use std::collections::{HashMap, hash_map::Entry};

use anyhow::{Context, Result};
use futures::{StreamExt, TryStreamExt, stream};
use marline_api::{Json, resource::Resource};
use marline_check::World;
use marline_refs::Id;
use marline_runtime::{Client, View};

pub async fn answer(world: &mut World, client: &Client) -> Result<()> {
    let known = [Resource::secrets(), Resource::config_maps()];
    let mut resources = HashMap::from(known.map(|resource| (resource.kind.clone(), Some(resource))));
    loop {
        let questions = world.questions();
        if questions.is_empty() {
            return Ok(());
        }
        for kind in questions.iter().map(|id| &id.kind) {
            if let Entry::Vacant(entry) = resources.entry(kind.clone()) {
                entry.insert(client.discover(kind).await?);
            }
        }
        let ask = async |id: Id| {
            let objects = match &resources[&id.kind] {
                Some(resource) => fetch(client, resource, &id).await?,
                None => Vec::new(),
            };
            anyhow::Ok((id, objects))
        };
        let mut answers = stream::iter(questions).map(ask).buffered(16);
        while let Some((id, objects)) = answers.try_next().await? {
            world.answer(id, &objects);
        }
    }
}

/// The object `id`, or all of its kind in its namespace if it has no name.
async fn fetch(client: &Client, resource: &Resource, id: &Id) -> Result<Vec<Json>> {
    let path = if id.name.is_empty() { resource.collection(&id.namespace) } else { resource.path(id) };
    let found: Option<Json> = client.get(&path, View::Whole).await.context("cannot look up a reference")?;
    Ok(match found {
        Some(mut list) if id.name.is_empty() => {
            serde_json::from_value(list["items"].take()).unwrap_or_default()
        }
        found => Vec::from_iter(found),
    })
}
