//! Asks the API server where a kind lives.

use std::collections::HashSet;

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

    /// The preferred version of each kind that `kubectl get CATEGORY` lists.
    pub async fn discover_category(&self, category: &str) -> Result<Vec<Resource>, ApiError> {
        let groups: Json = self.get("/apis", View::Discovery).await?.unwrap_or_default();
        let (mut resources, mut seen) = (Vec::new(), HashSet::new());
        for (group, version) in
            items(&groups["items"]).flat_map(|group| items(&group["versions"]).map(move |it| (group, it)))
        {
            let api_version = format!("{}/{}", text(&group["metadata"]["name"]), text(&version["version"]));
            for entry in items(&version["resources"])
                .filter(|entry| items(&entry["categories"]).any(|it| it == category))
            {
                let names = [&entry["responseKind"]["kind"], &entry["resource"], &entry["singularResource"]];
                let resource = resource(&api_version, names, entry["scope"] == "Namespaced");
                resources.extend(seen.insert(resource.kind.clone()).then_some(resource));
            }
        }
        Ok(resources)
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
                let names = [&entry["kind"], &entry["name"], &entry["singularName"]];
                resources.push(resource(text(&list["groupVersion"]), names, entry["namespaced"] == true));
            }
        }
        Ok(resources)
    }
}

fn resource(api_version: &str, [kind, plural, singular]: [&Json; 3], is_namespaced: bool) -> Resource {
    let scope = if is_namespaced { Scope::Namespaced } else { Scope::Cluster };
    Resource {
        plural: text(plural).to_owned(),
        singular: text(singular).to_owned(),
        ..Resource::new(api_version, text(kind), scope)
    }
}

fn items(list: &Json) -> impl Iterator<Item = &Json> {
    list.as_array().into_iter().flatten()
}

fn text(value: &Json) -> &str {
    value.as_str().unwrap_or_default()
}
