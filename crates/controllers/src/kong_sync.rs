//! Keeps a managed Plugin, its *mirror*, for each global KongClusterPlugin and each gateway that opts in.
//!
//! The managed reconciler does the rest: Secrets, the gateway, the last good configuration. A mirror orphans
//! its plugin, so losing one takes nothing from the gateway. Only this controller makes one delete, once the
//! API server confirms that somebody removed the KongClusterPlugin.

mod mirror;
mod report;

use std::{sync::Arc, time::Duration};

use http::Method;
use marline_api::{
    Json,
    meta::{Meta, Partial},
    resource::Resource,
    status::{Problem, Reason},
};
use marline_kong::KongKind;
use marline_kong_admin::resource;
use marline_refs::{Access, Facet, Id};
use marline_runtime::{Controller, Failure, Limits, Object, Objects, Runtime, Tasks, View};
use serde_json::json;

use self::{
    mirror::{Global, Mirror, is_global},
    report::Reports,
};

/// The annotation by which a ProviderConfig of `builtin/kong` opts in.
const SYNC: &str = "marline.dev/sync-global-plugins";

/// Runs its controllers on `tasks`, from the moment that a Provider has installed the kinds of `builtin/kong`.
pub fn start(runtime: &Arc<Runtime>, tasks: &Tasks) {
    let (runtime, spawner) = (runtime.clone(), tasks.clone());
    tasks.spawn_until_stopped(async move {
        let mut changes = runtime.crd_changes();
        while runtime.crd(&resource("Plugin").crd()).is_none() {
            changes.changed().await.ok();
        }
        let gateways = Gateways::watch(&runtime, &spawner);
        tokio::join!(gateways.globals.known(), gateways.mirrors.served());
        spawner.run(gateways.reports.clone());
        spawner.run(Arc::new(gateways));
    });
}

/// The controller of the configs that opt in. A gateway has few global plugins, so each pass looks at all.
struct Gateways {
    configs: Arc<Objects<()>>,
    globals: Arc<Objects<Global>>,
    mirrors: Arc<Objects<Mirror>>,
    reports: Arc<Reports>,
}

impl Gateways {
    fn watch(runtime: &Arc<Runtime>, tasks: &Tasks) -> Self {
        let kinds =
            [resource("ProviderConfig"), KongKind::ClusterPlugin.resource().clone(), resource("Plugin")];
        let edges =
            Vec::from_iter(kinds[1..].iter().map(|followed| Access::Observes.to(followed.kind.id("", ""))));
        let [configs, globals, mirrors] = kinds.map(|kind| kind.facet(Facet::Synced));
        let opts_in =
            |_: &Id, meta: &mut Meta, _: &[u8]| (meta.flag(SYNC) && !meta.is_deleting()).then_some(());
        let configs =
            Objects::projected(runtime, configs, View::Metadata, tasks, opts_in, move |_, _| edges.clone());
        let globals = Objects::projected(runtime, globals, View::Whole, tasks, Global::of, |_, _| Vec::new());
        let mirrors = Objects::projected(runtime, mirrors, View::Whole, tasks, Mirror::of, |_, _| Vec::new());
        let reports = Arc::new(Reports::new(globals.clone(), mirrors.clone()));
        Self { configs, globals, mirrors, reports }
    }

    /// Gives `global` its mirror on `gateway`.
    async fn keep(&self, gateway: &str, global: &Object<Global>) -> Result<(), Failure> {
        let Global { arguments, .. } = global.spec.as_ref().map_err(Problem::clone)?;
        let arguments = arguments.as_ref().map_err(Problem::clone)?;
        let (runtime, plugins) = (&self.mirrors.runtime, &self.mirrors.resource);
        let crd = runtime.crd(&self.globals.resource.crd()).ok_or(Failure::Stale)?.uid;
        let id = plugins.kind.id("", &mirror::name(&global.id.name, gateway));
        let Some(object) = self.mirrors.get(&id) else {
            let manifest = mirror::manifest(plugins, &global.id.name, gateway, &crd, arguments);
            return Ok(runtime
                .client
                .write(Method::POST, &plugins.collection(""), &manifest)
                .await
                .map(drop)?);
        };
        let mirror = object.spec.as_ref().map_err(Problem::clone)?;
        if mirror.source != *global.id.name || mirror.gateway != gateway {
            Err(Reason::Conflict.because(format_args!("{id} exists, and is not this plugin's")).into())
        } else if object.meta.is_deleting() {
            Ok(())
        } else if mirror.arguments["name"] != arguments["name"] {
            self.remove(&object, mirror).await
        } else if mirror.arguments != *arguments || mirror.crd != crd || !mirror.orphans {
            let patch = mirror::update(&object.meta, &crd, arguments);
            Ok(runtime.client.write(Method::PATCH, &plugins.path(&id), &patch).await.map(drop)?)
        } else {
            Ok(())
        }
    }

    /// Removes a mirror whose KongClusterPlugin the watch no longer shows, unless that went with its kind.
    async fn retire(&self, object: &Object<Mirror>, mirror: &Mirror) -> Result<(), Failure> {
        let (client, kind) = (&self.mirrors.runtime.client, &self.globals.resource);
        let metadata = async |path: String| client.get::<Partial>(&path, View::Metadata).await;
        let source = metadata(kind.path(&kind.kind.id("", &mirror.source))).await?;
        if source.as_ref().is_some_and(|source| is_global(&source.metadata)) {
            return Err(Failure::Stale);
        }
        // Asked second, so that a deletion of the CRD which took the object cannot be missed.
        let crd = metadata(Resource::crds().path(&kind.crd())).await?.map(|crd| crd.metadata);
        if crd.is_some_and(|crd| crd.uid == mirror.crd && !crd.is_deleting()) {
            self.remove(object, mirror).await
        } else {
            self.reports.stranded(object, mirror).await;
            Ok(())
        }
    }

    async fn remove(&self, object: &Object<Mirror>, mirror: &Mirror) -> Result<(), Failure> {
        // A successor takes the plugin over in place, so that no request passes without it.
        let is_successor = |other: &Arc<Object<Global>>| {
            other
                .spec
                .as_ref()
                .is_ok_and(|other| mirror.arguments["name"] == other.plugin && other.arguments.is_ok())
        };
        if !self.globals.all().iter().any(is_successor) {
            self.mirrors.amend(object, json!({"spec": {"deletionPolicy": "Delete"}})).await?;
        }
        let options: Json = json!({"preconditions": {"uid": object.meta.uid}});
        let path = self.mirrors.resource.path(&object.id);
        match self.mirrors.runtime.client.write(Method::DELETE, &path, &options).await {
            Err(error) if error.code != 404 => Err(error.into()),
            _ => Ok(()),
        }
    }
}

impl Controller for Gateways {
    type Spec = ();

    fn limits(&self) -> Limits {
        Limits { lane: 4, total: 4 }
    }

    fn objects(&self) -> &Objects<()> {
        &self.configs
    }

    async fn reconcile(&self, config: &Object<()>) -> Result<Option<Duration>, Failure> {
        let (gateway, mut retry) = (&*config.id.name, None);
        for global in self.globals.all() {
            let failure = self.keep(gateway, &global).await.err();
            self.reports.mirrored(gateway, &global, failure.as_ref().and_then(Failure::problem)).await;
            retry = failure.filter(|failure| !matches!(failure, Failure::Blocked(_))).or(retry);
        }
        for object in self.mirrors.all().iter().filter(|object| !object.meta.is_deleting()) {
            if let Ok(mirror) = &object.spec
                && mirror.gateway == gateway
                && !mirror.source.is_empty()
                && self.globals.get(&self.globals.resource.kind.id("", &mirror.source)).is_none()
            {
                retry = self.retire(object, mirror).await.err().or(retry);
            }
        }
        retry.map_or(Ok(None), Err)
    }
}
