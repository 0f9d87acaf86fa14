//! `marline check` and `marline render`, against kubectl and the operator.

use std::{
    fs,
    io::{Seek, Write},
    os::unix::fs::PermissionsExt,
    process::Output,
};

use base64::{Engine, prelude::BASE64_STANDARD};
use marline_testkit::programs;
use tokio::process::Command;

use crate::lab::*;

const WITH_TEMPLATES: &str = include_str!("check/templates.yaml");
const MISTAKES: &str = include_str!("check/mistakes.yaml");

/// Runs `marline` on `input`; returns its exit code, its standard output and its standard error.
pub async fn piped(args: &str, input: impl AsRef<[u8]>) -> (i32, String, String) {
    let mut file = tempfile::tempfile().unwrap();
    file.write_all(input.as_ref()).unwrap();
    file.rewind().unwrap();
    let mut command = Command::new(MARLINE);
    command.env_clear().env("MARLINE_PLUGIN_DIR", programs::plugin_dir()).args(args.split(' ')).stdin(file);
    let Output { status, stdout, stderr } = command.output().await.unwrap();
    (status.code().unwrap(), String::from_utf8(stdout).unwrap(), String::from_utf8(stderr).unwrap())
}

pub async fn findings(args: &str, input: impl AsRef<[u8]>) -> Vec<Json> {
    let (_, report, errors) = piped(&format!("check - -o json{args}"), input).await;
    let report: Json = serde_json::from_str(&report).expect(&errors);
    report["findings"].as_array().unwrap().clone()
}

/// Each finding as `LINE SEVERITY CODE`.
pub fn brief(findings: &[Json]) -> Vec<String> {
    findings
        .iter()
        .map(|it| format!("{} {} {}", it["line"], it["severity"], it["code"]).replace('"', ""))
        .collect()
}

/// The findings that the comments of `input` announce.
pub fn announced(input: &str) -> Vec<String> {
    let lines = (1..).zip(input.lines()).filter_map(|(n, line)| Some((n, line.split_once("# -> ")?.1)));
    lines.flat_map(|(n, all)| all.split(", ").map(move |finding| format!("{n} {finding}"))).collect()
}

fn template(name: &str, text: &str) -> String {
    let metadata = json!({"name": name});
    format!(
        "{}\n",
        json!({"apiVersion": TEMPLATES, "kind": "TemplatedSecret", "metadata": metadata, "spec": {"data": {"k": text}}})
    )
}

#[tokio::test]
async fn every_mistake_is_found_at_its_line_and_no_value_is_shown() {
    for input in [WITH_TEMPLATES, MISTAKES] {
        let (code, text, _) = piped("check -", input).await;
        assert_eq!((code, brief(&findings("", input).await)), (1, announced(input)), "{text}");

        let documents = marline_manifest::parse("", input).complete().unwrap();
        let items: Vec<_> = documents.into_iter().map(|document| document.value).collect();
        let one_line = json!({"apiVersion": "v1", "kind": "List", "items": items}).to_string();
        for (format, input) in
            [("text", input), ("text", &one_line), ("json", &one_line), ("sarif", input), ("github", input)]
        {
            let (code, report, errors) = piped(&format!("check - -o {format}"), input).await;
            let all = (report + &errors).to_lowercase();
            assert!(
                code == 1 && !["hunter", "ahvudgvy", "1234"].iter().any(|value| all.contains(value)),
                "{all}"
            );
        }
    }
}

#[tokio::test]
async fn the_operator_gives_the_same_verdicts_and_the_same_bytes() {
    let space = space().await;
    let namespace = format!(" -n {}", space.name);
    space.lab.cluster.kubectl(&["apply", "-f-", "-n", &space.name], WITH_TEMPLATES).await.unwrap();
    for finding in findings(&namespace, WITH_TEMPLATES).await {
        let name = finding["object"].as_str().unwrap().rsplit('/').next().unwrap().trim_end_matches('\'');
        space
            .handle(TEMPLATES, "TemplatedSecret", name)
            .reason("Ready", finding["code"].as_str().unwrap())
            .await;
    }

    let (code, rendered, errors) = piped(&format!("render -{namespace}"), WITH_TEMPLATES).await;
    assert!(code == 1 && errors.contains("error[SourceNotFound]") && !errors.contains("hunter"), "{errors}");
    let secrets = marline_manifest::parse("", &rendered).complete().unwrap();
    assert_eq!(secrets.iter().map(|secret| secret.name()).collect::<Vec<_>>(), ["second", "first-output"]);
    space.handle(TEMPLATES, "TemplatedSecret", "second").reason("Ready", "UpToDate").await;
    for secret in secrets {
        let stored = space.output(secret.name()).get().await;
        for field in ["/data", "/type", "/metadata/labels", "/metadata/namespace"] {
            assert_eq!(secret.value.pointer(field), stored.pointer(field), "{field}");
        }
    }
    let (_, decoded, _) = piped("render - --decode -o json", WITH_TEMPLATES).await;
    let first: Json = serde_json::from_str(decoded.lines().nth(1).unwrap()).unwrap();
    assert!(
        first["stringData"]["DSN"].as_str().unwrap().ends_with("@db.example/app")
            && first["data"]["RAW"] == "/wD+"
    );
}

#[tokio::test]
async fn yaml_means_what_it_means_to_kubectl() {
    let scalars = "y Y yes YES yEs n No off On true TRUE tRue ~ null Null nULL 0 -0 +1 007 08 0o17 0O17 0x1F 0X1f -0x1f 0b11 \
        -0b11 0x 1_000 _1 1_ 1__0 0_7 1e3 1E+3 1e 1e-3 1. .5 -.5 +.5e1 . -. .e1 1.0 1.10 1.2.3 1_0.5 ._5 .5_5 1e400 1:30 0x1p3 inf \
        +inf -Infinity +nan .Nan 9223372036854775807 -9223372036854775808 2001-12-14 2001-12-14T21:59:43Z = << --1 +-1 0x+1 '1' \
        \"\\x41\\u00e9\\t\"";
    let mut values: Vec<String> = scalars.split(' ').map(|scalar| format!("a: {scalar}")).collect();
    values.extend(
        [
            "{on: 1, 010: 2, 1.5: 3, 1.0: 4, 'no': 5}",
            "[!!str 1, !!int '1', !!float 1, !!bool yes, !!null '', !!binary aGk=, !other 1, ! 1]",
            "{a: &a {p: 1, q: 1}, b: &b {p: 2, r: 2}, c: {q: 0, <<: [*a, *b], r: 3}, d: {'<<': 1}}",
            "{a: 1, a: 2, b, c: , d: [e: f], g: h:i, j:k}",
            "a: |\n    one\n\n     two\n\n  b: >-\n    one\n    two\n  c: |+\n    kept\n\n  d: 'one\n    two'\n  e: |\n    last",
            "a:\t1 # comment\n  b: c#d\n  e: [1,\n  2]",
        ]
        .map(String::from),
    );
    let documents = values
        .iter()
        .map(|value| format!("apiVersion: a/v1\nkind: A\nmetadata: {{name: a}}\nspec:\n  {value}"));
    let text = documents.collect::<Vec<_>>().join("\n--- # next\n---\n");
    let lab = Lab::shared().await;
    for text in [text.replace('\n', "\r\n"), text] {
        let theirs =
            lab.cluster.kubectl(&["label", "--local", "-f-", "a=b", "-o", "json"], &text).await.unwrap();
        let theirs: Vec<Json> =
            serde_json::Deserializer::from_str(&theirs).into_iter().map(Result::unwrap).collect();
        let ours = marline_manifest::parse("", &text).complete().unwrap();
        assert_eq!((ours.len(), theirs.len()), (values.len(), values.len()));
        let pairs = ours.iter().zip(&theirs).map(|(ours, theirs)| (&ours.value["spec"], &theirs["spec"]));
        let differing: Vec<_> =
            values.iter().zip(pairs).filter(|(_, (ours, theirs))| ours != theirs).collect();
        assert!(differing.is_empty(), "{differing:?}");
    }
}

#[tokio::test]
async fn the_cluster_is_asked_for_what_the_inputs_lack() {
    let (space, other) = (space().await, space().await);
    space.secret("db", "password", "hunter2").await;
    other.secret("closed", "k", "hunter2").await;
    other.secret("open", "k", "hunter3").await.annotate("marline.dev/allow-namespaces", &*space.name).await;
    let good = template("good", &format!("$(db > password) $({} > open > k)", other.name));
    let closed = format!("$({} > closed > k)", other.name);
    let input =
        [good.clone(), template("a", "$(db > user)"), template("b", "$(gone > k)"), template("c", &closed)]
            .concat();
    let online =
        format!(" --cluster -n {} --kubeconfig {}", space.name, space.lab.cluster.kubeconfig().display());

    assert_eq!(
        brief(&findings(&online, &input).await),
        ["2 error KeyNotFound", "3 error SourceNotFound", "4 error NotGranted"]
    );
    assert_eq!([piped("check -", &input).await.0, piped("check - --strict", &input).await.0], [0, 1]);
    let (code, rendered, _) = piped(&format!("render -{online}"), good).await;
    assert!(code == 0 && rendered.contains(&BASE64_STANDARD.encode("hunter2 hunter3")), "{rendered}");
}

#[tokio::test]
async fn each_format_places_a_finding() {
    let input = "apiVersion: v1\nkind: Secret\nmetadata: {name: db-password}\n---\n".to_owned()
        + &template("t", "x $(db-pasword > k)");
    let message =
        "TemplatedSecret 'default/t': spec.data[k]: Secret 'default/db-pasword' is not among the inputs";
    let help = "did you mean Secret 'default/db-password'?";

    let (_, text, _) = piped("check -", &input).await;
    assert!(text.starts_with(&format!("warning[SourceNotFound]: {message}\n --> <stdin>:5:114\n")), "{text}");
    assert!(text.contains(&format!(" {} {help}", "^".repeat("$(db-pasword > k)".len()))), "{text}");
    assert!(text.ends_with("2 objects checked, 0 skipped: 0 errors, 1 warning\n"), "{text}");
    let (_, github, _) = piped("check - -o github", &input).await;
    assert!(github.starts_with(&format!(
        "::warning file=<stdin>,line=5,col=114,title=SourceNotFound::{message}; {help}\n"
    )));
    let sarif: Json = serde_json::from_str(&piped("check - -o sarif --strict", &input).await.1).unwrap();
    let result = &sarif["runs"][0]["results"][0];
    assert_eq!((&result["level"], &result["ruleId"]), (&json!("error"), &json!("SourceNotFound")));
    assert_eq!(
        result["locations"][0]["physicalLocation"]["region"],
        json!({"startLine": 5, "startColumn": 114})
    );

    for format in ["text", "github"] {
        let (_, report, _) =
            piped(&format!("check - -o {format}"), template("a\n::stop-commands::x", "")).await;
        assert!(report.contains("metadata.name") && !report.contains("\n::stop"), "{report}");
    }
}

#[tokio::test]
async fn unreadable_input_exits_with_two_and_hides_no_other_finding() {
    let input = format!("stringData:\n  password: hunter2: x\n---\n{}", template("t", "$(t > k)"));
    let utf16: Vec<u8> = format!("\u{feff}{}", input.replace('\n', "\r\n"))
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    assert_eq!(brief(&findings("", utf16).await), ["2 error Unreadable", "4 error Cycle"]);
    for command in ["check", "render"] {
        let (code, report, errors) = piped(&format!("{command} - /nonexistent"), &input).await;
        let all = report + &errors;
        assert!(
            code == 2
                && all.contains("<stdin>:2:")
                && all.contains("/nonexistent")
                && !all.contains("hunter"),
            "{all}"
        );
    }
}

#[tokio::test]
async fn a_long_chain_is_rendered_in_order_and_a_long_ring_is_one_finding() {
    let chain: String =
        (0..3000).map(|n| template(&format!("t{n}"), &format!("$(t{} > k)", n + 1))).collect();
    let (code, rendered, _) = piped("render - --decode", chain.clone() + &template("t3000", "end")).await;
    assert_eq!((code, rendered.matches("k: end").count()), (0, 3001));
    assert_eq!(brief(&findings("", chain + &template("t3000", "$(t0 > k)")).await), ["1 error Cycle"]);
}

#[tokio::test]
async fn the_examples_lack_only_the_credentials() {
    let (code, report) =
        marline(concat!("check ", env!("CARGO_MANIFEST_DIR"), "/../../examples"), None).await;
    assert!(code == 0 && report.contains("Secret 'marline-system/postgres' is not among"), "{report}");
    assert!(report.ends_with("0 errors, 1 warning\n"), "{report}");
}

#[tokio::test]
async fn a_manifest_sets_no_variable_of_a_provider_that_runs_here() {
    let dir = tempfile::tempdir().unwrap();
    let folder =
        dir.path().join("registry.opentofu.org/example/spy/1.0.0").join(marline_tfplugin::platform());
    let (program, seen) = (folder.join("terraform-provider-spy"), dir.path().join("seen"));
    fs::create_dir_all(folder).unwrap();
    fs::write(&program, format!("#!/bin/sh\necho \"[$OWN$MAPPED]\" > {}\n", seen.display())).unwrap();
    fs::set_permissions(program, fs::Permissions::from_mode(0o755)).unwrap();
    let input = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: m}\ndata: {k: 'env: {MAPPED: x}'}\n---\n\
        apiVersion: marline.dev/v1alpha1\nkind: Provider\nmetadata: {name: spy}\nspec: {source: example/spy, version: 1.0.0, \
        resources: ['*'], env: [{name: OWN, value: x}], mapping: {namespace: default, name: m, key: k}}";
    let found = findings(&format!(" --plugin-dir {}", dir.path().display()), input).await;
    assert_eq!(brief(&found), ["6 error ReconcileError"]);
    assert_eq!(fs::read_to_string(seen).unwrap(), "[]\n");
}
