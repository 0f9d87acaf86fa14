//! Finds the objects that carry marks, whoever left them there.

use http::Method;
use marline_api::{
    meta::{Meta, Partial},
    resource::Resource,
    rule::{IN_USE, Marks},
};
use marline_runtime::{ApiError, Client, View};

/// Besides Secrets, the kinds that `in-use.yaml` matches, by how the names of their CRDs start.
const MARKABLE: [&str; 4] = [
    "providerconfigs.",
    "clusterproviderconfigs.",
    "kongplugins.configuration.konghq.com",
    "kongclusterplugins.configuration.konghq.com",
];

/// Takes the marks of protection off every object, and returns how many had them. A running operator puts
/// back those that a rule calls for.
pub async fn remove_marks(client: &Client) -> Result<usize, ApiError> {
    let mut marked = Vec::new();
    each_marked(client, |resource, meta| {
        marked.push(resource.path(&resource.kind.id(&meta.namespace, &meta.name)))
    })
    .await?;
    for path in &marked {
        set_marks(client, path, |_| Marks::default()).await?;
    }
    Ok(marked.len())
}

/// Gives the object at `path`, if there is one, the marks that are `wanted` for its present metadata.
pub async fn set_marks(client: &Client, path: &str, wanted: impl Fn(&Meta) -> Marks) -> Result<(), ApiError> {
    let mut attempts = 0;
    loop {
        let Some(Partial { metadata }) = client.get(path, View::Metadata).await? else { return Ok(()) };
        let Some(patch) = wanted(&metadata).patch(&metadata) else { return Ok(()) };
        match client.write(Method::PATCH, path, &patch).await {
            Err(error) if matches!(error.code, 404 | 409) && attempts < 10 => attempts += 1,
            written => return written.map(drop),
        }
    }
}

/// Hands `each` every object with the label. A custom kind that may not be listed cannot have been marked.
pub async fn each_marked(client: &Client, mut each: impl FnMut(&Resource, &Meta)) -> Result<(), ApiError> {
    let mut crds = Vec::new();
    let note =
        |crd: Meta| crds.extend(MARKABLE.iter().any(|start| crd.name.starts_with(start)).then_some(crd.name));
    client.list_meta(&Resource::crds().collection(""), note).await?;
    let mut resources = vec![Resource::secrets()];
    for name in crds {
        let crd = client.get(&format!("{}/{name}", Resource::crds().collection("")), View::Whole).await?;
        resources.extend(crd.as_ref().and_then(Resource::of_crd));
    }
    for resource in &resources {
        match client.list_labelled(resource, IN_USE, |meta| each(resource, &meta)).await {
            Err(error) if matches!(error.code, 403 | 404) && *resource != resources[0] => {}
            listed => listed?,
        }
    }
    Ok(())
}
