//! The global plugins of one gateway. A plugin is Marline's if it has both Marline's id and Marline's tag;
//! no other is ever written.

use async_trait::async_trait;
use futures::FutureExt;
use marline_api::{Json, JsonMap};
use marline_managed::driver::{Applied, Connection, Desired, Fault, FaultClass, Observed, Plan};
use reqwest::{Method, StatusCode};

use crate::{
    client::{Client, Reply, invalid},
    plugin, refusal,
};

const PAGE_SIZE: &str = "1000";
const MAX_PAGES: usize = 1000;

pub struct Plugins {
    client: Client,
    tag: String,
}

impl Plugins {
    pub async fn open(settings: &JsonMap) -> Result<Self, Fault> {
        let tag = settings.get("tag").and_then(Json::as_str).unwrap_or_default();
        if tag.is_empty() || tag.contains([',', '/']) {
            return Err(invalid("tag", "must not be empty, nor hold ',' or '/'"));
        }
        let plugins = Self { client: Client::new(settings).await?, tag: tag.to_owned() };
        // At a wrong address every plugin would seem to be gone.
        plugins.page(&[("size", "1")]).await?;
        Ok(plugins)
    }

    async fn page(&self, query: &[(&str, &str)]) -> Result<Json, Fault> {
        let reply = self.client.call(Method::GET, &["plugins"], query, None).await?;
        if reply.status == StatusCode::OK && reply.body["data"].is_array() {
            Ok(reply.body)
        } else {
            Err(reply.unexpected())
        }
    }

    /// Marline's plugin `name`, if the gateway has it.
    async fn find(&self, name: &str) -> Result<Option<Json>, Fault> {
        let reply =
            self.client.call(Method::GET, &["plugins", &plugin::id(&self.tag, name)], &[], None).await?;
        match reply.status {
            StatusCode::OK if reply.body["id"].is_string() => {
                Ok(Some(reply.body).filter(|entity| plugin::is_tagged(entity, &self.tag)))
            }
            StatusCode::NOT_FOUND if reply.body["message"] == "Not found" => Ok(None),
            _ => Err(reply.unexpected()),
        }
    }

    /// Fails if a plugin that is not Marline's stands where its plugin `name` would.
    async fn check_vacant(&self, name: &str) -> Result<(), Fault> {
        let id = plugin::id(&self.tag, name);
        let is_rival = |entity: &&Json| {
            if entity["id"] == id {
                !plugin::is_tagged(entity, &self.tag)
            } else {
                entity["name"] == name && plugin::is_global(entity)
            }
        };
        let mut page = self.page(&[("size", PAGE_SIZE)]).await?;
        for _ in 0..MAX_PAGES {
            if let Some(rival) = plugin::items(&page["data"]).find(is_rival) {
                return Err(FaultClass::Failed.because(format_args!(
                    "the gateway already has a plugin {name} that is not Marline's, with the id {}; delete it there \
                     to have this one instead",
                    rival["id"]
                )));
            }
            // The offset rather than `next`, which is a path that knows nothing of a prefix in the url.
            let Some(offset) = page["offset"].as_str() else { return Ok(()) };
            page = self.page(&[("size", PAGE_SIZE), ("offset", offset)]).await?;
        }
        Err(FaultClass::Failed
            .because(format_args!("the gateway lists more than {MAX_PAGES} pages of plugins")))
    }

    /// Sends the `body` for these `arguments`, and returns the answer if it is a success.
    async fn submit(
        &self,
        verb: Method,
        path: &[&str],
        arguments: &Json,
        body: &Json,
    ) -> Result<Json, Fault> {
        let reply = self.client.call(verb, path, &[], Some(body)).await?;
        match &reply {
            Reply { status: StatusCode::OK, body } if body.is_object() => Ok(reply.body),
            Reply { status: StatusCode::BAD_REQUEST, body } if plugin::has_secrets(arguments) => {
                let name = arguments["name"].as_str().unwrap_or_default();
                let schema =
                    self.client.call(Method::GET, &["schemas", "plugins", name], &[], None).await?.body;
                Err(FaultClass::Invalid
                    .because(refusal::describe(&body["fields"], Some(&[&schema, arguments]))))
            }
            Reply { status: StatusCode::BAD_REQUEST, body } => {
                Err(FaultClass::Invalid.because(refusal::describe(&body["fields"], None)))
            }
            _ => Err(reply.unexpected()),
        }
    }
}

fn name_of(observed: &Observed) -> &str {
    observed.attributes.get("name").and_then(Json::as_str).unwrap_or_default()
}

#[async_trait]
impl Connection for Plugins {
    fn is_alive(&self) -> bool {
        true
    }

    async fn read(&self, _: &str, known: &Observed) -> Result<Option<Observed>, Fault> {
        Ok(self.find(name_of(known)).await?.map(|entity| plugin::observed_again(&entity, known)))
    }

    async fn import(&self, _: &str, name: &str) -> Result<Option<Observed>, Fault> {
        Ok(self.find(name).await?.map(|entity| plugin::observed(&entity, &Json::Null)))
    }

    async fn plan<'a>(
        &'a self,
        _: &'a str,
        current: Option<&Observed>,
        desired: Desired<'_>,
    ) -> Result<Plan<'a>, Fault> {
        let arguments = Json::from(desired.arguments.clone());
        let body = plugin::body(&arguments, &self.tag)?;
        let name = arguments["name"].as_str().unwrap_or_default().to_owned();
        let mut changes = Vec::new();
        if !current.is_some_and(|current| plugin::is_current(current, &body)) {
            self.submit(Method::POST, &["schemas", "plugins", "validate"], &arguments, &body).await?;
            // A PUT replaces the whole plugin.
            changes.extend(desired.arguments.keys().cloned());
        }
        if current.is_none() {
            self.check_vacant(&name).await?;
        }
        let is_another = current.is_some_and(|current| name_of(current) != name);
        let apply = async move {
            match self
                .submit(Method::PUT, &["plugins", &plugin::id(&self.tag, &name)], &arguments, &body)
                .await
            {
                Ok(entity) => {
                    Applied { observed: Some(plugin::observed(&entity, &plugin::digest(&body))), fault: None }
                }
                Err(fault) => Applied { observed: None, fault: Some(fault) },
            }
        };
        Ok(Plan {
            changes,
            replaces: Vec::from_iter(is_another.then(|| vec!["name".to_owned()])),
            unsent: Vec::new(),
            limit: None,
            apply: apply.boxed(),
        })
    }

    async fn delete(&self, _: &str, current: &Observed) -> Result<(), Fault> {
        let id = plugin::id(&self.tag, name_of(current));
        let reply = self.client.call(Method::DELETE, &["plugins", &id], &[], None).await?;
        if reply.status == StatusCode::NO_CONTENT { Ok(()) } else { Err(reply.unexpected()) }
    }
}
