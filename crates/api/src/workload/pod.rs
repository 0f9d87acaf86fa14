//! The Secrets and ConfigMaps that a pod names.

use marline_refs::{Input, Kind};

use crate::Json;

/// The volume types that name a Secret for their driver, and where.
const DRIVER_SECRETS: [&str; 9] = [
    "azureFile.secretName",
    "cephfs.secretRef.name",
    "cinder.secretRef.name",
    "csi.nodePublishSecretRef.name",
    "flexVolume.secretRef.name",
    "iscsi.secretRef.name",
    "rbd.secretRef.name",
    "scaleIO.secretRef.name",
    "storageos.secretRef.name",
];

/// One place where a pod names a source.
#[derive(Debug, PartialEq, Eq)]
pub struct Use {
    /// The key, or all of the source.
    pub input: Input,
    /// The field with the source's name, below the pod's spec.
    pub field: String,
    /// Whether the pod can start without it.
    pub is_optional: bool,
    /// Whether a container gets its values, rather than only the kubelet.
    pub is_visible: bool,
}

/// All that the pod with that `spec` names, in `namespace`.
pub fn uses(namespace: &str, spec: &Json) -> Vec<Use> {
    let (secret, config_map) = (Kind::secret(), Kind::config_map());
    let mut uses = Vec::new();
    let mut note = |kind: &Kind, (place, holder): &(String, &Json), path: &str, is_visible: bool| {
        let (reference, name) = path.rsplit_once('.').map_or((*holder, path), |(parent, name)| {
            (parent.split('.').fold(*holder, |value, step| &value[step]), name)
        });
        let Some(name) = reference[name].as_str().filter(|name| !name.is_empty()) else { return };
        let items = each(reference, "", "items").map(|(_, item)| item);
        let mut keys: Vec<&str> = items.chain([reference]).filter_map(|item| item["key"].as_str()).collect();
        keys.extend(keys.is_empty().then_some(Input::ALL));
        uses.extend(keys.into_iter().map(|key| Use {
            input: Input::new(&kind.id(namespace, name), key),
            field: format!("{place}.{path}"),
            is_optional: reference["optional"] == true || !is_visible,
            is_visible,
        }));
    };

    let mut mounted = Vec::new();
    for (place, container) in
        ["containers", "initContainers", "ephemeralContainers"].iter().flat_map(|list| each(spec, "", list))
    {
        for variable in each(container, &place, "env") {
            note(secret, &variable, "valueFrom.secretKeyRef.name", true);
            note(config_map, &variable, "valueFrom.configMapKeyRef.name", true);
        }
        for variables in each(container, &place, "envFrom") {
            note(secret, &variables, "secretRef.name", true);
            note(config_map, &variables, "configMapRef.name", true);
        }
        mounted.extend(each(container, "", "volumeMounts").map(|(_, mount)| &mount["name"]));
    }
    for volume in each(spec, "", "volumes") {
        let is_mounted = mounted.contains(&&volume.1["name"]);
        note(secret, &volume, "secret.secretName", is_mounted);
        note(config_map, &volume, "configMap.name", is_mounted);
        for source in each(&volume.1["projected"], &format!("{}.projected", volume.0), "sources") {
            note(secret, &source, "secret.name", is_mounted);
            note(config_map, &source, "configMap.name", is_mounted);
        }
        DRIVER_SECRETS.iter().for_each(|path| note(secret, &volume, path, false));
    }
    each(spec, "", "imagePullSecrets").for_each(|pull| note(secret, &pull, "name", false));
    uses
}

/// The items of the list `name` of `parent`, which stands at `place`, each with its own place.
fn each<'a>(parent: &'a Json, place: &str, name: &str) -> impl Iterator<Item = (String, &'a Json)> + use<'a> {
    let place = if place.is_empty() { name.to_owned() } else { format!("{place}.{name}") };
    parent[name]
        .as_array()
        .into_iter()
        .flatten()
        .enumerate()
        .map(move |(n, item)| (format!("{place}[{n}]"), item))
}
