//! Asks the API server which objects there are now.

use http::Method;
use marline_api::{
    meta::{Meta, Partial},
    resource::Resource,
};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::{Deserialize, de::IgnoredAny};
use serde_json::value::RawValue;

use super::{Header, HeaderMeta, View};
use crate::{ApiError, Client, client::Call};

/// Small, because even metadata can hold a whole object in an annotation.
const PAGE: usize = 100;

#[derive(Deserialize)]
struct Page<'a> {
    metadata: HeaderMeta,
    #[serde(borrow)]
    items: Option<Vec<&'a RawValue>>,
}

impl Client {
    /// Hands `each` the JSON of every object at `path`, as the server has them now, until it returns
    /// `false`. Returns the list's version.
    pub async fn list(
        &self,
        path: &str,
        view: View,
        mut each: impl FnMut(&[u8]) -> bool,
    ) -> Result<u64, ApiError> {
        let view = if view == View::Whole { view } else { View::MetadataList };
        let joint = if path.contains('?') { '&' } else { '?' };
        let mut token = String::new();
        loop {
            let path = format!(
                "{path}{joint}limit={PAGE}&continue={}",
                utf8_percent_encode(&token, NON_ALPHANUMERIC)
            );
            let call = Call { view, ..Call::new(Method::GET, &path, None) };
            let json = self.send(&call).await?;
            let Page { metadata, items } = call.decode(&json)?;
            if !items.into_iter().flatten().all(|item| each(item.get().as_bytes()))
                || metadata.r#continue.is_empty()
            {
                return Ok(metadata.resource_version);
            }
            token = metadata.r#continue;
        }
    }

    /// Hands `each` the metadata of every object at `path`.
    pub async fn list_meta(&self, path: &str, each: impl FnMut(Meta)) -> Result<(), ApiError> {
        self.list(path, View::Metadata, every_meta(each)).await.map(drop)
    }

    /// As [`Self::list_meta`], for the objects of `resource` in all its reach that have `label`.
    pub async fn list_labelled(
        &self,
        resource: &Resource,
        label: &str,
        each: impl FnMut(Meta),
    ) -> Result<(), ApiError> {
        self.list_of(resource, label, View::Metadata, every_meta(each)).await
    }

    /// Whether any object at `path` is `wanted`, as the server has them now. A missing kind has none.
    pub async fn any(
        &self,
        path: &str,
        view: View,
        mut wanted: impl FnMut(&[u8]) -> bool,
    ) -> Result<bool, ApiError> {
        let mut found = false;
        let until_found = |json: &[u8]| {
            found = wanted(json);
            !found
        };
        match self.list(path, view, until_found).await {
            Err(error) if error.code != 404 => Err(error),
            _ => Ok(found),
        }
    }

    /// As [`Self::list`], for the objects of `resource` in all its reach that the label `selector` matches.
    pub(crate) async fn list_of(
        &self,
        resource: &Resource,
        selector: &str,
        view: View,
        mut each: impl FnMut(&[u8]) -> bool,
    ) -> Result<(), ApiError> {
        let (selector, mut goes_on) = (utf8_percent_encode(selector, NON_ALPHANUMERIC).to_string(), true);
        for part in self.reach.parts(resource) {
            let path = format!("{}?labelSelector={selector}", resource.collection(part));
            let each = |json: &[u8]| {
                goes_on = each(json);
                goes_on
            };
            match self.list(&path, view, each).await {
                Err(error) if !self.is_for_lack_of(part, &error).await => return Err(error),
                _ if !goes_on => break,
                _ => {}
            }
        }
        Ok(())
    }

    /// As [`Self::any`], for the objects of `resource` in `namespace` or, if that is empty, in all its reach.
    pub async fn any_of(
        &self,
        resource: &Resource,
        namespace: &str,
        view: View,
        mut wanted: impl FnMut(&[u8]) -> bool,
    ) -> Result<bool, ApiError> {
        for part in if namespace.is_empty() { self.reach.parts(resource) } else { vec![namespace] } {
            match self.any(&resource.collection(part), view, &mut wanted).await {
                Ok(false) => {}
                Err(error) if self.is_for_lack_of(part, &error).await => {}
                found => return found,
            }
        }
        Ok(false)
    }

    /// The metadata of the first objects of `resource` in all its reach that are `wanted`, `limit` at most.
    pub async fn find(
        &self,
        resource: &Resource,
        limit: usize,
        wanted: impl Fn(&Meta) -> bool,
    ) -> Result<Vec<Meta>, ApiError> {
        let mut found = Vec::new();
        let has_enough = |json: &[u8]| {
            found.extend(meta(json).filter(&wanted));
            found.len() >= limit
        };
        self.any_of(resource, "", View::Metadata, has_enough).await?;
        Ok(found)
    }

    /// Whether `error` only means that there is no such `namespace`, and so no Role in it.
    pub async fn is_for_lack_of(&self, namespace: &str, error: &ApiError) -> bool {
        let path = format!("/api/v1/namespaces/{namespace}");
        error.code == 403
            && !namespace.is_empty()
            && matches!(self.get::<IgnoredAny>(&path, View::Metadata).await, Ok(None))
    }

    pub(super) async fn current_version(&self, collection: &str) -> Result<u64, ApiError> {
        let path = format!("{collection}?limit=1");
        let call = Call { view: View::MetadataList, ..Call::new(Method::GET, &path, None) };
        Ok(call.decode::<Header>(&self.send(&call).await?)?.metadata.resource_version)
    }
}

fn every_meta(mut each: impl FnMut(Meta)) -> impl FnMut(&[u8]) -> bool {
    move |json| {
        meta(json).map(&mut each);
        true
    }
}

fn meta(json: &[u8]) -> Option<Meta> {
    serde_json::from_slice(json).ok().map(|Partial { metadata }| metadata)
}
