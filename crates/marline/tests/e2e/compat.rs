//! `marline crd diff` and `marline crd lint`, and Marline's own CRDs under both.

mod generate;
mod own;
mod verdicts;

use std::{fs, path::Path};

use marline_testkit::{Handle, Scratch};

use crate::lab::*;

fn yaml(text: &str) -> Json {
    serde_saphyr::from_str(text).unwrap_or_else(|error| panic!("{text}: {error}"))
}

/// The kind `Thing` of `group`, with that schema.
fn definition(group: &str, schema: Json) -> Json {
    let version =
        json!({"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": schema}});
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("things.{group}")},
        "spec": {"group": group, "names": {"kind": "Thing", "plural": "things"}, "scope": "Namespaced", "versions": [version]},
    })
}

fn with_spec(group: &str, spec: Json) -> Json {
    definition(group, json!({"type": "object", "properties": {"spec": spec}}))
}

async fn install(space: &Space, definition: &Json) -> Handle {
    let crd = space.global().apply(definition.clone()).await;
    let is_established =
        |condition: &Json| condition["type"] == "Established" && condition["status"] == "True";
    crd.until("is established", |crd| {
        crd["status"]["conditions"].as_array().is_some_and(|all| all.iter().any(is_established))
    })
    .await;
    crd
}

fn save(folder: &Path, name: &str, definition: &Json) -> String {
    fs::create_dir_all(folder).unwrap();
    fs::write(folder.join(name), serde_saphyr::to_string(definition).unwrap()).unwrap();
    folder.join(name).display().to_string()
}

fn reference() -> Json {
    yaml("{type: object, required: [name, key], properties: {name: {type: string}, key: {type: string}}}")
}

/// Before and after a Secret reference is added under `initProvider`, as a required field.
fn with_initial_reference(group: &str) -> [Json; 2] {
    let mut spec = yaml(
        "{type: object, properties: {initProvider: {type: object, properties: {name: {type: string}}}}}",
    );
    let before = with_spec(group, spec.clone());
    spec["properties"]["initProvider"]["properties"]["valueSecretRef"] = reference();
    spec["properties"]["initProvider"]["required"] = json!(["valueSecretRef"]);
    [before, with_spec(group, spec)]
}

/// Before and after the only member of `configFrom` becomes required.
fn with_wrapper(group: &str) -> [Json; 2] {
    [json!([]), json!(["secretKeyRef"])].map(|required| {
        let wrapper =
            json!({"type": "object", "required": required, "properties": {"secretKeyRef": reference()}});
        definition(group, json!({"type": "object", "properties": {"configFrom": wrapper}}))
    })
}

#[tokio::test]
async fn a_diff_of_files_or_folders_names_each_break_and_lint_each_bad_reference() {
    let scratch = Scratch::new().unwrap();
    let (old, new) = (scratch.join("old"), scratch.join("new"));
    let [initial, wrapped] =
        [("a.yaml", with_initial_reference("a.example.com")), ("b.yml", with_wrapper("b.example.com"))]
            .map(|(name, [before, after])| [save(&old, name, &before), save(&new, name, &after)]);
    let other = save(&new, "other.yaml", &json!({"apiVersion": "v1", "kind": "Namespace"}));
    let run = async |args: String| marline(&format!("crd {args}"), None).await;

    let (code, text) = run(format!("diff {} {}", initial[0], initial[1])).await;
    let expected = "things.a.example.com
  breaking: v1 spec.initProvider.valueSecretRef: is now required
    stored objects: those in breach cannot be edited there, or restored from a backup
    manifests: those in breach are refused
1 CRD compared: 1 breaking change, 1 compatible
";
    assert_eq!((code, &*text), (1, expected));
    let (code, text) = run(format!("diff {} {} -o json", old.display(), new.display())).await;
    let report: Json = serde_json::from_str(&text).unwrap();
    assert_eq!(json!([code, report["compared"], report["breaking"]]), json!([1, 2, 2]));
    let change = json!({
        "version": "v1", "path": "configFrom.secretKeyRef", "class": "Required", "message": "is now required",
        "stored": "Ratcheted", "manifests": "Refused",
    });
    assert_eq!(
        report["crds"][1],
        json!({"name": "things.b.example.com", "changes": [change], "objects": []})
    );

    let broken = scratch.join("broken.yaml");
    fs::write(&broken, "a: b\n c: d: e\n").unwrap();
    let unreadable =
        save(&scratch, "unreadable.yaml", &with_spec("a.example.com", json!({"type": "strnig"})));
    for (args, code, expected) in [
        (format!("diff {} {}", wrapped[1], wrapped[0]), 0, "0 breaking changes, 1 compatible"),
        (
            format!("diff {} {} --all", wrapped[1], wrapped[0]),
            0,
            "compatible: v1 configFrom.secretKeyRef: is no longer required",
        ),
        (format!("diff {} {}", old.display(), initial[0]), 1, "breaking: the definition was removed"),
        (format!("diff {} {other}", wrapped[0]), 2, "other.yaml holds no CustomResourceDefinition"),
        (format!("diff {} {}", wrapped[0], broken.display()), 2, "broken.yaml:2"),
        (format!("diff {} {unreadable}", initial[0]), 2, "properties.spec.type: unknown variant `strnig`"),
        (format!("diff {}", wrapped[0]), 2, "give OLD and NEW"),
        (
            format!("lint {}", wrapped[0]),
            1,
            "error[HollowWrapper]: things.b.example.com v1: configFrom.secretKeyRef",
        ),
        (format!("lint {}", wrapped[1]), 0, "0 errors, 2 warnings"),
        (format!("lint --strict {}", wrapped[1]), 1, "2 errors"),
        (format!("lint {} -o json", initial[1]), 1, "\"field\": \"spec.initProvider.valueSecretRef\""),
        (format!("lint {unreadable}"), 1, "error[InvalidDefinition]"),
    ] {
        let said = run(args).await;
        assert!(said.0 == code && said.1.contains(expected), "{expected}: {said:?}");
    }
}

#[tokio::test]
async fn a_diff_with_the_cluster_lists_the_stored_objects_that_would_suffer() {
    let (space, scratch) = (space().await, Scratch::new().unwrap());
    let [mut before, after] = with_initial_reference("stored.example.com");
    before["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"]["properties"]["note"] =
        json!({"type": "string"});
    let path = save(&scratch, "after.yaml", &after);
    let diff = async |more: &str| space.lab.marline(&format!("crd diff --cluster {path}{more}")).await;
    assert_eq!(diff("").await, (0, "1 CRD compared: 0 breaking changes, 1 compatible\n".into()));

    install(&space, &before).await;
    let make = |name, spec| space.make("stored.example.com/v1", "Thing", name, yaml(spec));
    tokio::join!(make("empty", "initProvider: {}"), make("fine", "{}"), make("noted", "note: hunter2"));
    let (code, text) = diff("").await;
    let listed: Vec<_> = text.lines().filter(|line| line.starts_with("  stored: ")).collect();
    let line = |name, rest| format!("  stored: Thing '{}/{name}' (v1): {rest}", space.name);
    assert_eq!(
        listed,
        [
            line("empty", "spec.initProvider.valueSecretRef: is required"),
            line("noted", "spec.note: would be erased")
        ]
    );
    assert!(code == 1 && !text.contains("hunter2"), "{text}");
    let report: Json = serde_json::from_str(&diff(" -o json").await.1).unwrap();
    let object = &report["crds"][0]["objects"][1];
    assert_eq!(json!([object["name"], object["path"]]), json!(["noted", "spec.note"]));
}
