//! Asks the API server where a kind lives.

use marline_api::{
    Json,
    resource::{Resource, Scope},
};
use marline_refs::Kind;

use crate::{ApiError, Client, View};

impl Client {
    /// The preferred version of `kind`, if it is served.
    pub async fn discover(&self, kind: &Kind) -> Result<Option<Resource>, ApiError> {
        let found =
            self.discover_group(&kind.group).await?.into_iter().find(|found| found.kind.name == kind.name);
        Ok(found.map(|found| found.facet(kind.facet)))
    }

    /// Every served version of every kind of `group`, the preferred versions first.
    pub async fn discover_group(&self, group: &str) -> Result<Vec<Resource>, ApiError> {
        let mut paths = Vec::new();
        if group.is_empty() {
            paths.push("/api/v1".to_owned());
        } else if marline_api::names::is_dns_subdomain(group) {
            let group: Json = self.get(&format!("/apis/{group}"), View::Whole).await?.unwrap_or_default();
            paths.extend(
                items(&group["versions"]).map(|version| format!("/apis/{}", text(&version["groupVersion"]))),
            );
        }
        let mut resources = Vec::new();
        for path in paths {
            let list: Json = self.get(&path, View::Whole).await?.unwrap_or_default();
            for entry in items(&list["resources"]).filter(|entry| !text(&entry["name"]).contains('/')) {
                let scope = if entry["namespaced"] == true { Scope::Namespaced } else { Scope::Cluster };
                resources.push(Resource {
                    plural: text(&entry["name"]).to_owned(),
                    singular: text(&entry["singularName"]).to_owned(),
                    ..Resource::new(text(&list["groupVersion"]), text(&entry["kind"]), scope)
                });
            }
        }
        Ok(resources)
    }
}

fn items(list: &Json) -> impl Iterator<Item = &Json> {
    list.as_array().into_iter().flatten()
}

fn text(value: &Json) -> &str {
    value.as_str().unwrap_or_default()
}
