//! What templates render to, and how bad ones are reported.

use crate::lab::*;

#[tokio::test]
async fn an_output_follows_its_source_through_creation_change_and_loss() {
    let space = space().await;
    let (template, output) = (space.template("t", "<$(a > b)|$(a>b)>").await, space.output("t"));
    let message = template.reason("Ready", "SourceNotFound").await;
    let sentence = "Unable to resolve variable '$(a > b)' because the secret does not exist.";
    assert_eq!(message, format!("spec.data[k]: {sentence}"));
    assert_eq!(template.get().await["status"]["message"], sentence);
    assert!(space.event("SourceNotFound").await.contains(sentence));
    assert!(output.get().await.is_null());

    let source = space.secret("a", "b", "1").await;
    output.holds("k", "<1|1>").await;
    assert_eq!(
        template.reason("Ready", "UpToDate").await,
        format!("Secret '{}/t' is up to date.", space.name)
    );
    source.set("b", "2").await;
    output.holds("k", "<2|2>").await;

    source.patch(json!({"data": {"b": null}})).await;
    template.says("Ready", "KeyNotFound", "the key 'b' was not found in secret 'a'").await;
    source.delete().await;
    template.reason("Ready", "SourceNotFound").await;
    output.holds("k", "<2|2>").await;
    space.secret("a", "b", "").await;
    output.holds("k", "<|>").await;
}

#[tokio::test]
async fn values_are_copied_byte_for_byte_and_never_scanned() {
    let space = space().await;
    let bytes = b"\x30\x82\x00\xff\xfe\x0a";
    space.secret("binary", "v", bytes).await;
    space.secret("sly", "v", "$(binary > v)").await;
    space.templated("t", json!({"data": {"copy": "$(binary > v)", "both": "$(sly > v)$(binary > v)"}})).await;
    space.output("t").holds("copy", bytes).await;
    space.output("t").holds("both", [b"$(binary > v)", &bytes[..]].concat()).await;
}

#[tokio::test]
async fn a_bad_template_is_named_and_harms_neither_its_output_nor_its_neighbour() {
    let space = space().await;
    let source = space.secret("a", "b", "good").await;
    space.secret("big", "v", vec![b'x'; 600_000]).await;
    space.template("neighbour", "$(a > b)").await;
    space.template("t", "$(a > b)").await.reason("Ready", "UpToDate").await;
    let before = space.output("t").get().await;
    let typed = |r#type: &str| json!({"data": {"k": "x"}, "template": {"type": r#type}});
    for (spec, expected) in [
        (json!({"data": {"k": "x", "a/b": "x"}}), "spec.data[a/b]: a key is"),
        (
            json!({"data": {"k": "$(a > b > c > d)"}}),
            "spec.data[k]: the reference '$(a > b > c > d)' has too many parts",
        ),
        (json!({"data": {"k": "$(big > v)$(big > v)"}}), "spec.data[k]: the output would exceed 1 MiB"),
        (
            typed("kubernetes.io/service-account-token"),
            "spec.template.type: a Secret of type kubernetes.io/service",
        ),
        (typed("bootstrap.kubernetes.io/token"), "spec.template.type: a Secret of type bootstrap"),
        (typed("kubernetes.io/tls"), "needs the keys tls.crt and tls.key"),
    ] {
        space.templated("t", spec).await.says("Ready", "InvalidTemplate", expected).await;
        source.set("b", expected).await;
        space.output("neighbour").holds("k", expected).await;
        assert_eq!(space.output("t").get().await, before);
    }
}

#[tokio::test]
async fn a_name_that_no_secret_can_have_is_simply_not_found() {
    let space = space().await;
    for (n, reference) in ["$(.. > k)", "$(UPPER_case > k)"].into_iter().enumerate() {
        space.template(&format!("t{n}"), reference).await.reason("Ready", "SourceNotFound").await;
    }
}

#[tokio::test]
async fn kubectl_shows_readiness_and_an_absent_spec_gives_an_empty_secret() {
    let space = space().await;
    let empty = space
        .apply(json!({"apiVersion": TEMPLATES, "kind": "TemplatedSecret", "metadata": {"name": "empty"}}))
        .await;
    empty.reason("Ready", "UpToDate").await;
    assert!(space.output("empty").data().await.unwrap().is_empty());
    space.template("lost", "$(a > b)").await.reason("Ready", "SourceNotFound").await;
    let table = space.lab.kubectl(&format!("get templatedsecrets -n {}", space.name)).await;
    let rows: Vec<Vec<&str>> = table.lines().map(|line| line.split_whitespace().take(3).collect()).collect();
    assert_eq!(
        rows,
        [["NAME", "READY", "REASON"], ["empty", "True", "UpToDate"], ["lost", "False", "SourceNotFound"]]
    );
}

#[tokio::test]
async fn a_cycle_is_reported_on_every_member_and_ends_when_one_changes() {
    let space = space().await;
    let first = space.template("first", "start").await;
    let second = space.template("second", "2$(first > k)").await;
    let bystander = space.template("bystander", "3$(second > k)").await;
    space.output("bystander").holds("k", "32start").await;

    space.template("first", "1$(second > k)").await;
    let name = &space.name;
    assert_eq!(
        first.reason("Ready", "Cycle").await,
        format!(
            "TemplatedSecret '{name}/first' reads Secret '{name}/second', whose writer \
             TemplatedSecret '{name}/second' reads Secret '{name}/first', its own output"
        )
    );
    second.reason("Ready", "Cycle").await;
    bystander.reason("Ready", "UpToDate").await;
    space.output("first").holds("k", "start").await;

    space.template("second", "free").await;
    space.output("first").holds("k", "1free").await;
    space.template("first", "x$(first > k)").await.reason("Ready", "Cycle").await;
    a_moment().await;
    space.output("first").holds("k", "1free").await;
}

#[tokio::test]
async fn a_claim_on_anothers_secret_closes_no_cycle() {
    let space = space().await;
    let source = space.secret("source", "k", "1").await;
    let honest = space.template("honest", "$(source > k)").await;
    space.output("honest").holds("k", "1").await;
    space.template("source", "$(honest > k)").await.reason("Ready", "Conflict").await;
    source.set("k", "2").await;
    space.output("honest").holds("k", "2").await;
    honest.reason("Ready", "UpToDate").await;
}
