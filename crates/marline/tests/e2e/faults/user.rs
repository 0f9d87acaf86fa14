//! Makes the edits of one schedule, and remembers what it has asked for and when.

use std::{
    collections::HashMap,
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
    time::Instant,
};

use anyhow::{Context, Result, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};
use http::Method;

use super::{
    scenario::{Intent, MARKER, PASSWORD, Scenario},
    script::Edit,
    stage::Stage,
};
use crate::lab::*;

/// How the name of every user starts.
pub const PREFIX: &str = "tenant";

pub struct User<'a> {
    pub stage: &'a Stage,
    pub scenario: Scenario,
    /// That of its namespace, its objects and their outside resources.
    pub name: String,
    pub intent: Intent,
    /// Every intent so far, with when it began.
    pub history: Vec<(Instant, Intent)>,
    /// When each object was first applied, by UID.
    pub births: HashMap<String, Instant>,
    /// The times in which the objects were whole and in sync, and had only their values or specs changed.
    pub calms: Vec<Calm>,
    /// Whether the objects have yet to be applied, since their predecessors are still there.
    pub is_waiting: bool,
    pub has_namespace: bool,
}

pub struct Calm {
    pub since: Instant,
    pub until: Option<Instant>,
    /// The value when they were last found in sync, and the last restart or nudge that each then had.
    pub seen: (u32, Vec<Json>),
}

impl<'a> User<'a> {
    /// A user with a namespace and a Secret.
    pub async fn new(stage: &'a Stage, scenario: Scenario) -> Result<Self> {
        static NEXT: AtomicUsize = AtomicUsize::new(0);
        let (name, intent) = (format!("{PREFIX}{:05}", NEXT.fetch_add(1, Relaxed)), Intent::default());
        let (history, births, calms) = (vec![(Instant::now(), intent)], HashMap::new(), Vec::new());
        let mut user = Self {
            stage,
            scenario,
            name,
            intent,
            history,
            births,
            calms,
            is_waiting: false,
            has_namespace: true,
        };
        user.apply(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": user.name}}))
            .await?;
        user.set_value(0).await?;
        Ok(user)
    }

    pub async fn make(&mut self, edits: &[Edit]) -> Result<()> {
        for edit in edits {
            if self.has_namespace {
                self.edit(*edit).await.with_context(|| format!("the user cannot {edit:?}"))?;
            }
        }
        Ok(())
    }

    async fn edit(&mut self, edit: Edit) -> Result<()> {
        let intent = self.intent;
        let fresh = self.history.iter().map(|(_, intent)| intent.value + 1).max().unwrap_or_default();
        if matches!(edit, Edit::Break | Edit::Delete | Edit::DeleteNamespace) {
            self.calms.last_mut().map(|calm| calm.until.get_or_insert_with(Instant::now));
        }
        match edit {
            Edit::Create if intent.exists => {}
            Edit::Create => {
                self.intend(Intent { exists: true, ..intent });
                self.is_waiting = true;
                self.catch_up().await?;
            }
            Edit::Rotate => self.set_value(fresh).await?,
            Edit::Flip => {
                self.set_value(fresh).await?;
                self.set_value(intent.value).await?;
            }
            Edit::ReplaceSecret => {
                self.delete_secret().await?;
                self.set_value(fresh).await?;
            }
            Edit::Revise => self.respecify(Intent { revision: intent.revision + 1, ..intent }).await?,
            Edit::Break | Edit::Mend => {
                self.respecify(Intent { is_broken: edit == Edit::Break, ..intent }).await?
            }
            Edit::Delete => {
                self.intend(Intent { exists: false, ..intent });
                if intent.exists && !std::mem::take(&mut self.is_waiting) {
                    for path in self.paths() {
                        self.delete(&path).await?;
                    }
                }
            }
            Edit::DeleteNamespace => {
                self.intend(Intent { exists: false, ..intent });
                (self.is_waiting, self.has_namespace) = (false, false);
                self.delete(&self.namespace()).await?;
            }
        }
        Ok(())
    }

    /// Applies the objects that are due, if their predecessors have gone.
    pub async fn catch_up(&mut self) -> Result<()> {
        let has_had_objects = self.history.windows(2).any(|pair| pair[0].1.exists && !pair[1].1.exists);
        for path in self.paths().iter().filter(|_| self.is_waiting && has_had_objects) {
            if !self.stage.get(path).await?.is_null() {
                return Ok(());
            }
        }
        if std::mem::take(&mut self.is_waiting) {
            for manifest in self.manifests() {
                self.apply(&manifest).await?;
            }
        }
        Ok(())
    }

    pub fn calm(&self) -> Option<&Calm> {
        self.calms.last().filter(|calm| calm.until.is_none())
    }

    /// Those of its objects.
    pub fn paths(&self) -> Vec<String> {
        self.manifests().iter().map(|manifest| self.path(manifest)).collect()
    }

    pub fn namespace(&self) -> String {
        self.stage.path("v1", "Namespace", "", &self.name)
    }

    /// The path of the Secret `name`; without a name, of all of them.
    pub fn secret(&self, name: &str) -> String {
        self.stage.path("v1", "Secret", &self.name, name)
    }

    fn intend(&mut self, intent: Intent) {
        self.intent = intent;
        self.history.push((Instant::now(), intent));
    }

    async fn set_value(&mut self, value: u32) -> Result<()> {
        self.intend(Intent { value, ..self.intent });
        let data = json!({PASSWORD: BASE64_STANDARD.encode(self.intent.password())});
        self.apply(
            &json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": PASSWORD}, "data": data}),
        )
        .await
    }

    async fn delete_secret(&self) -> Result<()> {
        match self.delete(&self.secret(PASSWORD)).await.map_err(|error| error.to_string()) {
            Ok(()) => {
                ensure!(self.scenario != Scenario::Rule || self.calm().is_none(), "it was not protected")
            }
            Err(refusal) => ensure!(refusal.contains("is used by App") && !refusal.contains(MARKER), refusal),
        }
        Ok(())
    }

    async fn respecify(&mut self, intent: Intent) -> Result<()> {
        let before = self.manifests();
        self.intend(intent);
        for manifest in self.manifests() {
            if intent.exists && !self.is_waiting && !before.contains(&manifest) {
                self.apply(&manifest).await?;
            }
        }
        Ok(())
    }

    fn manifests(&self) -> Vec<Json> {
        self.scenario.manifests(&self.name, self.intent, &self.stage.relay.credentials())
    }

    fn path(&self, manifest: &Json) -> String {
        let [api_version, kind, name] =
            [&manifest["apiVersion"], &manifest["kind"], &manifest["metadata"]["name"]]
                .map(|text| text.as_str().unwrap());
        self.stage.path(
            api_version,
            kind,
            if matches!(kind, "Namespace" | "Provider" | "KongClusterPlugin") { "" } else { &self.name },
            name,
        )
    }

    async fn apply(&mut self, manifest: &Json) -> Result<()> {
        let (path, now) = (self.path(manifest) + "?fieldManager=user&force=true", Instant::now());
        let object = self.stage.send(Method::PATCH, &path, "application/apply-patch+yaml", manifest).await?;
        let uid = object["metadata"]["uid"].as_str().with_context(|| format!("{path} is not served"))?;
        self.births.entry(uid.to_owned()).or_insert(now);
        Ok(())
    }

    async fn delete(&self, path: &str) -> Result<()> {
        let options = json!({"propagationPolicy": "Background"});
        self.stage.send(Method::DELETE, path, "application/json", &options).await.map(drop)
    }
}
