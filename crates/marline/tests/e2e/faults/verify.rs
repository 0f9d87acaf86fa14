//! Whether the cluster and the outside are as a user has last asked.

use std::{collections::BTreeMap, time::Instant};

use anyhow::{Result, ensure};
use marline_api::{
    output::STAMP,
    rule::{IN_USE, NUDGE},
    source::Source,
    workload::RESTARTED_AT,
};
use marline_refs::Stamp;

use super::{
    scenario::{PASSWORD, Scenario, retention, value_in},
    user::{Calm, User},
};
use crate::{kafka::visit, lab::*};

impl User<'_> {
    /// Fails unless all is as it should be. Returns the last restart or nudge of each object that has those.
    pub async fn verify(&self) -> Result<Vec<Json>> {
        ensure!(!self.is_waiting, "a finalizer holds the former objects");
        let mut objects = Vec::new();
        for path in self.paths() {
            let object = self.stage.get(&path).await?;
            let (finalizers, status) = (&object["metadata"]["finalizers"], &object["status"]);
            ensure!(object.is_null() != self.intent.exists, "{path} has {finalizers} and {status}");
            ensure!(
                object.is_null() || self.intent.is_broken || reports(&object, "True"),
                "{path} has {status}"
            );
            objects.push(object);
        }
        if !self.has_namespace {
            let namespace = self.stage.get(&self.namespace()).await?;
            ensure!(namespace.is_null(), "the namespace is {}", namespace["status"]);
        }
        if self.intent.exists && self.intent.is_broken {
            let mut reporting = objects.iter().filter(|object| has_conditions(object)).peekable();
            let is_told = reporting.peek().is_none() || reporting.any(|object| reports(object, "False"));
            ensure!(is_told, "nothing reports the mistake");
            return Ok(Vec::new());
        }
        let secrets = self.stage.get(&self.secret("")).await?["items"].take();
        let secrets = secrets.as_array().map_or(&[][..], Vec::as_slice);
        self.verify_secrets(&objects, secrets)?;
        let signals = self.verify_signals(&objects, secrets)?;
        self.verify_outside().await.map(|()| signals)
    }

    /// Notes that all has been verified and has come to rest, with those `signals`.
    pub fn note_calm(&mut self, signals: Vec<Json>) {
        let seen = (self.intent.value, signals);
        match self.calms.last_mut() {
            Some(calm) if calm.until.is_none() => calm.seen = seen,
            _ if !self.intent.exists || self.intent.is_broken => {}
            _ => self.calms.push(Calm { since: Instant::now(), until: None, seen }),
        }
    }

    /// What a deleted object owned is the garbage collector's business.
    fn verify_secrets(&self, objects: &[Json], secrets: &[Json]) -> Result<()> {
        let is_ours = |secret: &&Json| {
            let owner = &secret["metadata"]["ownerReferences"][0]["uid"];
            owner.is_string() && objects.iter().any(|object| object["metadata"]["uid"] == *owner)
        };
        let entry = |secret: &Json| (name(secret).to_owned(), value_in(&secret["data"]).unwrap_or_default());
        let outputs: BTreeMap<_, _> = secrets.iter().filter(is_ours).map(entry).collect();
        ensure!(
            !self.intent.exists || outputs == self.scenario.outputs(self.intent),
            "the outputs are {outputs:?}"
        );

        let is_marked =
            |secret: &Json| name(secret) == PASSWORD && secret["metadata"]["labels"][IN_USE] == "true";
        let is_used = self.scenario == Scenario::Rule && self.intent.exists;
        ensure!(secrets.iter().any(is_marked) == is_used, "the Secret's protection is not {is_used}");
        Ok(())
    }

    fn verify_signals(&self, objects: &[Json], secrets: &[Json]) -> Result<Vec<Json>> {
        let mut signals = Vec::new();
        for object in objects {
            let (annotations, template) = (&object["metadata"]["annotations"], &object["spec"]["template"]);
            if object["kind"] == "App" {
                signals.push(annotations[NUDGE].clone());
            } else if object["apiVersion"] == "apps/v1" {
                signals.push(template["metadata"]["annotations"][RESTARTED_AT].clone());
                let stamp: Stamp = serde_json::from_str(annotations[STAMP].as_str().unwrap_or_default())?;
                for input in stamp.inputs() {
                    let secret = secrets.iter().find(|secret| *name(secret) == *input.source.name);
                    let source = secret.and_then(|secret| Source::parse(secret.to_string().as_bytes()));
                    let content = source.as_ref().and_then(Source::content);
                    ensure!(
                        content.is_some() && stamp.is_current(input, content),
                        "a workload is behind {input}"
                    );
                }
            }
        }
        if let Some((_, earlier)) =
            self.calm().map(|calm| &calm.seen).filter(|seen| seen.0 != self.intent.value)
        {
            ensure!(
                signals.iter().zip(earlier).all(|(now, then)| now != then),
                "no restart or nudge has followed"
            );
        }
        Ok(signals)
    }

    async fn verify_outside(&self) -> Result<()> {
        let (name, intent, kafka) = (&self.name, self.intent, self.stage.kafka);
        let expect = |found: Vec<String>, wanted: String| {
            ensure!(found == Vec::from_iter(intent.exists.then_some(wanted)), "the outside has {found:?}");
            Ok(())
        };
        match self.scenario {
            Scenario::Role | Scenario::Config => {
                let postgres = self.stage.postgres().await;
                let limit = postgres
                    .ask(&format!("SELECT rolconnlimit::text FROM pg_roles WHERE rolname = '{name}'"))
                    .await;
                expect(Vec::from_iter(limit), (intent.revision + 1).to_string())?;
                if intent.exists {
                    postgres.login(name, &intent.password(), "postgres").await?;
                }
            }
            Scenario::Topic => {
                let overrides = kafka.topic(name).await?.map(|topic| topic.overrides.into_values().collect());
                expect(Vec::from_iter(overrides), retention(intent))?;
            }
            Scenario::Acl => {
                let acls = kafka.acls(&format!("User:{name}")).await?;
                expect(acls.into_iter().map(|(topic, _)| topic).collect(), intent.revision.to_string())?;
            }
            Scenario::User => {
                for (mechanism, is_wanted) in
                    [("SCRAM-SHA-512", true), ("SCRAM-SHA-256", intent.revision % 2 == 1)]
                {
                    let has_it = kafka.mechanisms(name).await?.contains(&mechanism);
                    ensure!(has_it == (is_wanted && intent.exists), "{mechanism} is {has_it}");
                    if has_it {
                        visit(&kafka.credentials_of(mechanism, name, &intent.password()), None).await?;
                    }
                }
            }
            Scenario::Kong => {
                let (gateway, wanted) =
                    (&self.stage.gateway, json!([intent.revision.to_string(), intent.password()]));
                let config = gateway.kong.global("session")["config"].take();
                let found =
                    config.is_object().then(|| json!([config["cookie_name"], config["secret"]]).to_string());
                expect(Vec::from_iter(found), wanted.to_string())?;
                let mirror = self.stage.get(&gateway.mirror(name).path).await?;
                let is_right = if intent.exists { reports(&mirror, "True") } else { mirror.is_null() };
                ensure!(is_right, "the mirror has {}", mirror["status"]);
            }
            _ => {}
        }
        Ok(())
    }

    /// What tells its outside resource from one that was made again under the same name.
    pub async fn outside_identity(&self) -> Result<Option<String>> {
        Ok(match self.scenario {
            Scenario::Topic => self.stage.kafka.topic(&self.name).await?.map(|topic| topic.id),
            _ => None,
        })
    }
}

fn name(object: &Json) -> &str {
    object["metadata"]["name"].as_str().unwrap_or_default()
}

fn has_conditions(object: &Json) -> bool {
    object["apiVersion"] != "apps/v1"
        && !matches!(object["kind"].as_str(), Some("Secret" | "App" | "KongClusterPlugin"))
}

/// Whether `object` says of its present spec that all is well, or with `False` that something is not.
fn reports(object: &Json, status: &str) -> bool {
    let conditions = object["status"]["conditions"].as_array().into_iter().flatten();
    let statuses: Vec<bool> = conditions
        .filter(|condition| condition["type"] == "Ready" || condition["type"] == "Synced")
        .map(|condition| {
            condition["status"] == status
                && condition["observedGeneration"] == object["metadata"]["generation"]
        })
        .collect();
    !has_conditions(object) || (statuses.contains(&true) && (status == "False" || !statuses.contains(&false)))
}
