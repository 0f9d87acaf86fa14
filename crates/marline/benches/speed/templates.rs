//! One source with its templated Secrets, whoever keeps them.

mod bare;

use std::{
    cell::Cell,
    collections::BTreeSet,
    fs,
    time::{Duration, Instant},
};

use anyhow::Result;
use base64::{Engine, prelude::BASE64_STANDARD};
use marline_api::Json;
use serde_json::json;
use tokio::time::timeout;

use self::bare::Bare;
use crate::{
    keepers::{self, Keeper, URL},
    lab::{Lab, NAMESPACE, concurrently, has_condition, namespace, new_password, object, placed, secret},
    plane::{Plane, collection},
    race::Over,
    watch::{PATIENCE, Watch},
};

/// A peer that is nudged before its cache has the source misses the change. After this long it is nudged again.
const STALL: Duration = Duration::from_millis(250);

pub struct Templates {
    group: Group,
    secrets: Watch,
    /// The outputs that do not have the source's password yet.
    behind: BTreeSet<String>,
}

/// What the benchmark does for the keeper, besides changing the source.
#[derive(Clone)]
pub enum Help {
    None,
    /// It annotates each template.
    Nudge,
    /// It makes the keeper's writes, with the keeper stopped.
    Bare(Bare),
}

/// The times since just before the source was written.
pub struct Rotation {
    /// Until that write was answered.
    pub written: Duration,
    /// Until the watch showed the last output.
    pub seen: Duration,
}

struct Group {
    keeper: &'static Keeper,
    help: Help,
    namespace: String,
    source: String,
    names: BTreeSet<String>,
    spec: Json,
    /// What the source holds.
    password: String,
    /// How many times the source was changed or a template nudged.
    sent: Cell<usize>,
}

impl Templates {
    /// Marline's, Ready and at rest.
    pub async fn create(lab: &Lab, count: usize) -> Result<Self> {
        Self::create_as(lab, count, (keepers::MARLINE.spec)("source")).await
    }

    /// The same in Jinja, where `password` must give the password of the source `db`.
    pub async fn create_jinja(lab: &Lab, count: usize, password: &str) -> Result<Self> {
        let spec = json!({"sources": {"db": {"secret": "source"}}, "render": {"url": URL.join(password)}});
        Self::create_as(lab, count, spec).await
    }

    async fn create_as(lab: &Lab, count: usize, spec: Json) -> Result<Self> {
        let mut templates = Self::many(lab, &keepers::MARLINE, Help::None, count).await?;
        templates.group.spec = spec;
        templates.apply(lab, 10 * PATIENCE).await?;
        lab.settle().await?;
        Ok(templates)
    }

    /// Prepares the namespace `within`, and makes one template there that has a source of its own.
    pub async fn one(
        plane: &Plane,
        keeper: &'static Keeper,
        help: Help,
        within: &str,
        name: &str,
    ) -> Result<Self> {
        plane.apply(&namespace(within)).await?;
        let preparation = (keeper.preparation)(within, &fs::read_to_string(&plane.kubeconfig)?);
        let preparation: Vec<_> = preparation.into_iter().map(|manifest| placed(manifest, within)).collect();
        for manifest in &preparation {
            plane.apply(manifest).await?;
        }
        if let Some(last) = preparation.last() {
            plane.handle(last).until("is Ready", |object| has_condition(object, "Ready")).await;
        }
        let group = Group::new(keeper, help, within, &format!("source-of-{name}"), [name.to_owned()].into());
        // A watch of its own, so that its event does not queue behind those of other outputs.
        let mut one = Self::open(plane, group, &format!("metadata.name%3D{name}")).await?;
        one.apply(plane, PATIENCE).await?;
        Ok(one)
    }

    /// The Secret `source` in [`NAMESPACE`], for templates from `app-0` on that are yet to be applied.
    pub async fn many(plane: &Plane, keeper: &'static Keeper, help: Help, count: usize) -> Result<Self> {
        let names = (0..count).map(|n| format!("app-{n}")).collect();
        Self::open(plane, Group::new(keeper, help, NAMESPACE, "source", names), "").await
    }

    async fn open(plane: &Plane, group: Group, fields: &str) -> Result<Self> {
        plane.apply(&placed(secret(&group.source, &group.password), &group.namespace)).await?;
        let secrets =
            Watch::select(&plane.client, &collection("v1", "Secret", &group.namespace), fields).await?;
        Ok(Self { behind: group.names.clone(), group, secrets })
    }

    /// Applies them; the time is until all are Ready and all outputs are right.
    pub async fn apply(&mut self, plane: &Plane, limit: Duration) -> Result<Duration> {
        let Self { group, secrets, behind } = self;
        let path = collection(group.keeper.api_version, group.keeper.kind, &group.namespace);
        let (mut templates, mut unready) = (Watch::open(&plane.client, &path).await?, group.names.clone());
        let apply = async |name: &String| match &group.help {
            Help::Bare(bare) => bare.create(plane, &group.manifest(name), &group.password).await,
            _ => plane.apply(&group.manifest(name)).await,
        };
        let (data, start) = (data(&group.password), Instant::now());
        let work = async {
            tokio::try_join!(
                concurrently(group.names.iter().map(apply)),
                templates.strike(&mut unready, group.keeper.is_ready),
                secrets.strike(behind, |secret| secret["data"] == data),
            )
        };
        let ((), ready, right) = timeout(limit, work).await.map_err(|_| group.over(limit, &unready))??;
        Ok(ready.max(right) - start)
    }

    /// Changes the source, and waits for the outputs.
    pub async fn rotate(&mut self, plane: &Plane, limit: Duration) -> Result<Rotation> {
        let start = Instant::now();
        self.change_source(plane).await?;
        let written = start.elapsed();
        Ok(Rotation { written, seen: self.follow(plane, limit).await? - start })
    }

    pub async fn change_source(&mut self, plane: &Plane) -> Result<()> {
        let group = &mut self.group;
        (group.password, self.behind) = (new_password(), group.names.clone());
        group.sent.update(|sent| sent + 1);
        plane.set_password_in(&group.namespace, &group.source, &group.password).await
    }

    /// Gives the keeper its help, and returns when the last output was seen with the changed source's password.
    pub async fn follow(&mut self, plane: &Plane, limit: Duration) -> Result<Instant> {
        let Self { group, secrets, behind } = self;
        let (data, has_helped) = (data(&group.password), Cell::new(false));
        let help = async {
            concurrently(group.names.iter().map(|name| group.help(plane, name))).await?;
            has_helped.set(true);
            anyhow::Ok(())
        };
        let seen = async {
            loop {
                let before = behind.len();
                if let Ok(at) = timeout(STALL, secrets.strike(behind, |secret| secret["data"] == data)).await
                {
                    return at;
                }
                if matches!(group.help, Help::Nudge) && has_helped.get() && behind.len() == before {
                    concurrently(behind.iter().take(16).map(|name| group.help(plane, name))).await?;
                }
            }
        };
        let both = timeout(limit, async { tokio::try_join!(help, seen) }).await;
        Ok(both.map_err(|_| group.over(limit, behind))??.1)
    }

    pub fn count(&self) -> usize {
        self.group.names.len()
    }

    /// How many times the benchmark has changed the source or nudged a template.
    pub fn sent(&self) -> f64 {
        self.group.sent.get() as f64
    }
}

impl Help {
    /// That of a bare client whose objects are like Marline's, which must be running for this.
    pub async fn bare(plane: &Plane) -> Result<Self> {
        let sample = Templates::one(plane, &keepers::MARLINE, Self::None, NAMESPACE, "sample").await?;
        Ok(Self::Bare(Bare::learn(plane, &sample.group.manifest("sample")).await))
    }
}

impl Group {
    fn new(
        keeper: &'static Keeper,
        help: Help,
        namespace: &str,
        source: &str,
        names: BTreeSet<String>,
    ) -> Self {
        let (spec, password, sent) = ((keeper.spec)(source), new_password(), Cell::new(0));
        Self { keeper, help, namespace: namespace.into(), source: source.into(), names, spec, password, sent }
    }

    fn manifest(&self, name: &str) -> Json {
        placed(object(self.keeper.api_version, self.keeper.kind, name, self.spec.clone()), &self.namespace)
    }

    async fn help(&self, plane: &Plane, name: &str) -> Result<()> {
        match self.help {
            Help::None => Ok(()),
            Help::Nudge => {
                self.sent.update(|sent| sent + 1);
                plane.nudge(&self.manifest(name)).await
            }
            Help::Bare(_) => bare::update(plane, &self.manifest(name), &self.password).await,
        }
    }

    fn over(&self, limit: Duration, missing: &BTreeSet<String>) -> Over {
        Over { limit, done: self.names.len() - missing.len(), count: self.names.len() }
    }
}

fn data(password: &str) -> Json {
    json!({"url": BASE64_STANDARD.encode(URL.join(password))})
}
