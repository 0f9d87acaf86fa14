//! `marline check`: one file against starting at all, and many against kubeconform.

use std::{
    fs,
    path::Path,
    process::{Command, Output},
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use marline_api::Json;
use serde_json::json;

use crate::{
    Setup,
    lab::MARLINE,
    samples::Samples,
    table::{Row, Target},
};

/// How many manifests [`application`] gives.
const PER_APPLICATION: usize = 4;

/// A command, and what it prints if it did the work.
struct Run(Command, String);

pub async fn run(setup: &Setup) -> Result<Vec<Row>> {
    let folder = tempfile::tempdir()?;
    let root = folder.path();
    let version = || Run(marline(&["--version"], root), "marline".to_owned());
    let mut rows = Vec::new();
    for (language, spec, target) in [
        ("`$(a > b)`", "data: {DSN: 'postgres://app:$(db > password)@db'}", Target::Within(2.0)),
        (
            "Jinja",
            "sources: {db: {secret: db}}, render: {DSN: 'postgres://app:{{ db.password }}@db'}",
            Target::Within(2.0),
        ),
    ] {
        fs::write(root.join("one.yaml"), one_file(spec))?;
        let [checked, started] = race([check(root, "one.yaml", 2), version()], setup.size(200))?;
        let work = format!("Check one file: a Secret and a {language} template");
        rows.push(Row::timed(&work, &checked, ("`marline --version`", &started), target));
    }

    let applications = setup.size(10_000).div_ceil(PER_APPLICATION);
    let count = applications * PER_APPLICATION;
    write_applications(&root.join("some"), applications)?;
    write_applications(&root.join("many"), 10 * applications)?;
    write_schemas(root)?;
    let ours = |folder, count| {
        let mut run = check(root, folder, count);
        run.0.arg("widgets.json");
        run
    };
    if let Some(program) = setup.peer("kubeconform") {
        let mut command = Command::new(program);
        // With a location of its own it does not ask the internet.
        command.current_dir(root).args([
            "-summary",
            "-schema-location",
            "schemas/{{ .ResourceKind }}.json",
            "some",
        ]);
        let theirs = Run(command, format!("Valid: {count}, Invalid: 0, Errors: 0"));
        let [checked, peer] = race([ours("some", count), theirs], 5)?;
        rows.push(Row::timed(
            &format!("Check {count} manifests"),
            &checked,
            ("kubeconform", &peer),
            Target::Faster(2.0),
        ));
    }
    let [many, some] = race([ours("many", 10 * count), ours("some", count)], 3)?;
    let work = format!("Check {} manifests", 10 * count);
    rows.push(Row::timed(&work, &many, (&format!("{count} manifests"), &some), Target::Within(12.0)));
    Ok(rows)
}

/// Times each command in turn, `rounds` times after a warm-up.
fn race<const N: usize>(mut runs: [Run; N], rounds: usize) -> Result<[Samples; N]> {
    let mut samples = [(); N].map(|()| Samples::default());
    for round in 0..=rounds {
        for (run, samples) in runs.iter_mut().zip(&mut samples) {
            samples.record(round, run.time()?);
        }
    }
    Ok(samples)
}

impl Run {
    fn time(&mut self) -> Result<Duration> {
        let start = Instant::now();
        let Output { status, stdout, stderr } = self.0.output()?;
        let time = start.elapsed();
        let printed = String::from_utf8([stdout, stderr].concat())?;
        ensure!(status.success() && printed.contains(&self.1), "{:?} printed {printed:.2000}", self.0);
        Ok(time)
    }
}

fn marline(args: &[&str], root: &Path) -> Command {
    let mut command = Command::new(MARLINE);
    command.current_dir(root).args(args);
    command
}

fn check(root: &Path, path: &str, count: usize) -> Run {
    Run(marline(&["check", "--strict", path], root), format!("{count} objects checked"))
}

fn one_file(spec: &str) -> String {
    format!(
        "apiVersion: v1\nkind: Secret\nmetadata: {{name: db}}\nstringData: {{password: example}}\n---\n\
         apiVersion: k8s.basilfx.net/v1alpha1\nkind: TemplatedSecret\nmetadata: {{name: dsn}}\nspec: {{{spec}}}\n"
    )
}

/// One file for each application.
fn write_applications(folder: &Path, count: usize) -> Result<()> {
    fs::create_dir(folder)?;
    (0..count).try_for_each(|n| Ok(fs::write(folder.join(format!("{n}.yaml")), application(n))?))
}

/// A Secret, a ConfigMap, a template that reads the Secret, and a custom resource that reads the output.
fn application(n: usize) -> String {
    let head = |api_version: &str, kind: &str, name: &str| {
        format!(
            "---\napiVersion: {api_version}\nkind: {kind}\nmetadata:\n  name: {name}-{n}\n  namespace: team-{}\n  \
             labels:\n    app.kubernetes.io/name: app-{n}\n",
            n % 50
        )
    };
    [
        head("v1", "Secret", "db"),
        format!("stringData:\n  username: app-{n}\n  password: example-{n}\n"),
        head("v1", "ConfigMap", "settings"),
        "data:\n  LOG_LEVEL: info\n  PORT: '8080'\n".to_owned(),
        head("k8s.basilfx.net/v1alpha1", "TemplatedSecret", "dsn"),
        format!("spec:\n  data:\n    DSN: postgres://$(db-{n} > username):$(db-{n} > password)@db/app\n"),
        head("example.com/v1", "Widget", "widget"),
        format!(
            "spec:\n  replicas: 3\n  mode: Fast\n  dsnSecretRef:\n    name: dsn-{n}\n    key: DSN\n  ports:\n  \
             - name: http\n    port: 8080\n  - name: metrics\n    port: 9090\n"
        ),
    ]
    .concat()
}

/// Widget's CRD for Marline, and the schemas of all four kinds for kubeconform.
fn write_schemas(root: &Path) -> Result<()> {
    let object = |properties: Json| json!({"type": "object", "properties": properties});
    let (string, strings) =
        (json!({"type": "string"}), json!({"type": "object", "additionalProperties": {"type": "string"}}));
    let port = object(json!({"name": string, "port": {"type": "integer", "minimum": 1, "maximum": 65535}}));
    let widget = object(json!({"spec": object(json!({
        "replicas": {"type": "integer", "minimum": 0},
        "mode": {"type": "string", "enum": ["Fast", "Safe"]},
        "dsnSecretRef": object(json!({"name": string, "key": string})),
        "ports": {"type": "array", "items": port},
    }))}));
    let version =
        json!({"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": widget}});
    let crd = json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": "widgets.example.com"},
        "spec": {
            "group": "example.com",
            "names": {"kind": "Widget", "plural": "widgets"},
            "scope": "Namespaced",
            "versions": [version],
        },
    });
    fs::write(root.join("widgets.json"), crd.to_string())?;

    let templates = &marline_schema::builtin_crds()[0]["spec"]["versions"][0]["schema"]["openAPIV3Schema"];
    fs::create_dir(root.join("schemas"))?;
    for (kind, mut schema) in [
        ("secret", object(json!({"type": string, "data": strings, "stringData": strings}))),
        ("configmap", object(json!({"data": strings, "binaryData": strings}))),
        ("templatedsecret", templates.clone()),
        ("widget", widget),
    ] {
        schema["properties"]["metadata"] =
            object(json!({"name": string, "namespace": string, "labels": strings}));
        fs::write(root.join(format!("schemas/{kind}.json")), schema.to_string())?;
    }
    Ok(())
}
