//! Tells a KongClusterPlugin by event how its sync goes. Its status is not Marline's to write.

use std::{collections::HashMap, sync::Arc, time::Duration};

use marline_api::status::{Problem, Reason};
use marline_refs::Id;
use marline_runtime::{Controller, Failure, Limits, Object, Objects, Severity};
use parking_lot::Mutex;

use super::mirror::{self, Global, Mirror};

/// The controller of mirrors, which passes on what their status says.
pub struct Reports {
    globals: Arc<Objects<Global>>,
    mirrors: Arc<Objects<Mirror>>,
    /// The warning that stands for each mirror and step, so that none is repeated.
    warnings: Mutex<HashMap<(String, Step), String>>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Step {
    Mirroring,
    Syncing,
}

impl Reports {
    pub fn new(globals: Arc<Objects<Global>>, mirrors: Arc<Objects<Mirror>>) -> Self {
        Self { globals, mirrors, warnings: Mutex::default() }
    }

    /// Says whether `global` could be given its mirror on `gateway`.
    pub async fn mirrored(&self, gateway: &str, global: &Object<Global>, problem: Option<&Problem>) {
        self.tell(gateway, global, Step::Mirroring, problem.map(Problem::to_string)).await;
    }

    /// Says that the KongClusterPlugin of a mirror went with its kind.
    pub async fn stranded(&self, object: &Object<Mirror>, mirror: &Mirror) {
        let warning = format!(
            "KongClusterPlugin '{}' went with its CRD, so the plugin stays on the gateway; to remove it there, set \
             spec.deletionPolicy to Delete and delete this object",
            mirror.source
        );
        if self.note(&object.id.name, Step::Mirroring, Some(&warning)) {
            let Objects { runtime, resource, .. } = &*self.mirrors;
            runtime.event(resource, &object.meta, Severity::Warning, "KongPluginKept", &warning).await;
        }
    }

    async fn tell(&self, gateway: &str, global: &Object<Global>, step: Step, warning: Option<String>) {
        if !self.note(&mirror::name(&global.id.name, gateway), step, warning.as_deref()) {
            return;
        }
        let (severity, reason, message) = match (warning, step) {
            (Some(warning), _) => {
                (Severity::Warning, "KongSyncFailed", format!("not synced to gateway '{gateway}': {warning}"))
            }
            (None, Step::Syncing) => {
                (Severity::Normal, "KongSynced", format!("gateway '{gateway}' is up to date"))
            }
            (None, Step::Mirroring) => return,
        };
        self.globals.runtime.event(&self.globals.resource, &global.meta, severity, reason, &message).await;
    }

    /// Returns whether `warning`, or that there is none, is news.
    fn note(&self, mirror: &str, step: Step, warning: Option<&str>) -> bool {
        let (mut warnings, key) = (self.warnings.lock(), (mirror.to_owned(), step));
        let before = match warning {
            Some(warning) => warnings.insert(key, warning.to_owned()),
            None => warnings.remove(&key),
        };
        before.as_deref() != warning
    }
}

impl Controller for Reports {
    type Spec = Mirror;

    fn limits(&self) -> Limits {
        Limits { lane: 4, total: 4 }
    }

    fn objects(&self) -> &Objects<Mirror> {
        &self.mirrors
    }

    async fn reconcile(&self, object: &Object<Mirror>) -> Result<Option<Duration>, Failure> {
        if let Ok(Mirror { source, gateway, synced: Some(synced), .. }) = &object.spec
            && let Some(global) = self.globals.get(&self.globals.resource.kind.id("", source))
            && synced.reason != Reason::Waiting.to_string()
        {
            let warning = (synced.status != "True")
                .then(|| format!("{} has {}: {}", object.id, synced.reason, synced.message));
            self.tell(gateway, &global, Step::Syncing, warning).await;
        }
        Ok(None)
    }

    async fn forget(&self, id: &Id) {
        for step in [Step::Mirroring, Step::Syncing] {
            self.note(&id.name, step, None);
        }
    }
}
