//! Jinja templates: their sources, what real programs make of their outputs, and those that run away.

use std::{fs, path::Path};

use futures::future::join_all;
use marline_testkit::{Handle, programs};
use tokio::process::Command;

use crate::lab::*;

/// Applies a TemplatedSecret that renders `text` as the key `k`, with the Secret `db` as its source.
async fn jinja(space: &Space, name: &str, text: &str) -> Handle {
    space.templated(name, json!({"sources": {"db": {"secret": "db"}}, "render": {"k": text}})).await
}

async fn config_map(space: &Space, name: &str, data: Json) -> Handle {
    space
        .apply(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": data}))
        .await
}

/// Runs a program of the lab in `folder`, and returns what it printed.
async fn run(folder: &Path, line: &str) -> String {
    let (program, args) = line.split_once(' ').unwrap();
    let output =
        Command::new(programs::bin(program)).args(args.split(' ')).current_dir(folder).output().await;
    let output = output.unwrap();
    assert!(output.status.success(), "{line}: {output:?}");
    String::from_utf8(output.stdout).unwrap()
}

#[tokio::test]
async fn an_output_follows_secrets_and_config_maps_and_only_the_keys_that_it_reads() {
    let space = space().await;
    let sources = json!({
        "db": {"secret": "db"},
        "settings": {"configMap": "settings"},
        "extra": {"configMap": "extra", "optional": true},
    });
    let url =
        "postgres://app:{{ db.password | urlencode }}@{{ settings.host }}:{{ extra.port | default(5432) }}";
    let spec = json!({"sources": sources, "render": {"url": url}, "data": {"raw": "$(db > password)"}});
    let db = space.secret("db", "password", "p@ss/word").await;
    let (template, output) = (space.templated("t", spec).await, space.output("t"));
    template.says("Ready", "SourceNotFound", "spec.sources[settings]: ConfigMap").await;

    let settings = config_map(&space, "settings", json!({"other": ""})).await;
    let message = template.says("Ready", "KeyNotFound", "has no key 'host'").await;
    assert!(message.starts_with("spec.render[url]: line 1, column 49: ConfigMap"), "{message}");
    assert_eq!(template.get().await["status"]["message"], message);
    settings.patch(json!({"data": {"host": "db"}})).await;
    output.holds("url", "postgres://app:p%40ss%2Fword@db:5432").await;
    output.holds("raw", "p@ss/word").await;

    let before = output.get().await;
    db.set("unread", "1").await;
    settings.patch(json!({"data": {"other": "1"}})).await;
    let extra = config_map(&space, "extra", json!({"unread": "1"})).await;
    a_moment().await;
    assert_eq!(output.get().await, before);

    extra.patch(json!({"data": {"port": "6432"}})).await;
    db.set("password", "new").await;
    output.holds("url", "postgres://app:new@db:6432").await;
    extra.delete().await;
    output.holds("url", "postgres://app:new@db:5432").await;
}

#[tokio::test]
async fn a_source_is_whole_and_has_consented_even_if_it_is_optional() {
    let (admin, app) = tokio::join!(space(), space());
    for source in [json!({}), json!({"secret": "a", "configMap": "a"})] {
        let refusal = app.refusal(TEMPLATES, "TemplatedSecret", json!({"sources": {"a": source}})).await;
        assert!(refusal.contains("either a secret or a configMap"), "{refusal}");
    }
    let sources = json!({"a": {"configMap": "shared", "namespace": admin.name, "optional": true}});
    let template = app.templated("t", json!({"sources": sources, "render": {"k": "{{ a | tojson }}"}})).await;
    let while_absent = template.reason("Ready", "NotGranted").await;
    let shared = config_map(&admin, "shared", json!({"x": "1"})).await;
    a_moment().await;
    assert_eq!(template.reason("Ready", "NotGranted").await, while_absent);

    shared.annotate("marline.dev/allow-namespaces", app.name.as_str()).await;
    app.output("t").holds("k", r#"{"x": "1"}"#).await;
    shared.patch(json!({"binaryData": {"y": "Mg=="}})).await;
    app.output("t").holds("k", r#"{"x": "1", "y": "2"}"#).await;
}

#[tokio::test]
async fn binary_values_survive_with_and_without_a_worker() {
    let space = space().await;
    let bytes = b"\x30\x82\x00\xff\xfe\x0a";
    let db = space.secret("db", "v", bytes).await;
    jinja(&space, "plain", "{{ db.v }}{{ db.v | b64encode }}").await;
    jinja(&space, "looped", "{% for value in db.values() %}{{ value }}{% endfor %}").await;
    space.output("plain").holds("k", [bytes, &b"MIIA//4K"[..]].concat()).await;
    space.output("looped").holds("k", bytes).await;

    let large: Vec<u8> = (0..=255).cycle().take(1_000_000).collect();
    db.set("v", &large).await;
    space.output("looped").holds("k", &large).await;
}

#[tokio::test]
async fn kubectl_and_postgresql_agree_with_the_credentials() {
    let space = space().await;
    let password = "p@ss:wörd/\"%";
    space.secret("db", "password", password).await;
    let login = "{{ {'r.example': {'username': 'app', 'password': db.password} } | dockerconfigjson }}";
    let render = json!({
        ".dockerconfigjson": login,
        "bcrypt": "{{ db.password | bcrypt }}",
        "htpasswd": "{{ db.password | htpasswd('app', cost=5) }}",
        "encoded": "{{ db.password | urlencode }}",
    });
    let spec = json!({"sources": {"db": {"secret": "db"}}, "render": render, "template": {"type": "kubernetes.io/dockerconfigjson"}});
    space.templated("t", spec).await.reason("Ready", "UpToDate").await;
    let data = space.output("t").data().await.unwrap();
    let text = |key: &str| String::from_utf8(data[key].clone()).unwrap();

    let flags = format!("--docker-server=r.example --docker-username=app --docker-password={password}");
    space.lab.kubectl(&format!("create secret docker-registry theirs -n {} {flags}", space.name)).await;
    let theirs = space.output("theirs").data().await.unwrap();
    let parse = |json: &[u8]| serde_json::from_slice::<Json>(json).unwrap();
    assert_eq!(parse(&data[".dockerconfigjson"]), parse(&theirs[".dockerconfigjson"]));

    let postgres = space.lab.postgres().await;
    postgres.run("CREATE EXTENSION IF NOT EXISTS pgcrypto").await;
    assert!(text("bcrypt").starts_with("$2a$10$"));
    // The two prefixes name one algorithm, and pgcrypto knows only the first.
    for hash in [text("bcrypt"), format!("$2a$05${}", text("htpasswd").strip_prefix("app:$2y$05$").unwrap())]
    {
        assert_eq!(postgres.ask(&format!("SELECT crypt('{password}', '{hash}')")).await, Some(hash));
    }

    let (role, settings) = (space.unique("dsn"), postgres.credentials());
    postgres.run(&format!("CREATE ROLE \"{role}\" LOGIN PASSWORD '{password}'")).await;
    let url = format!("postgres://{role}:{}@127.0.0.1:{}/postgres", text("encoded"), settings["port"]);
    assert_eq!(run(Path::new("/"), &format!("psql -XAtwc SELECT(user) {url}")).await.trim(), role);
}

#[tokio::test]
async fn openssl_and_java_open_the_key_stores() {
    let (space, folder) = (space().await, tempfile::tempdir().unwrap());
    let openssl = async |args: &str| run(folder.path(), &format!("openssl {args}")).await;
    let read = |name: &str| fs::read_to_string(folder.path().join(name)).unwrap();
    openssl("req -config /dev/null -x509 -newkey ed25519 -noenc -subj /CN=ca -keyout ca.key -out ca.crt")
        .await;
    let db = space.secret("db", "ca.crt", read("ca.crt")).await;
    let render = json!({
        // The leaf need not come first.
        "keys.p12": "{{ (db['ca.crt'] ~ db['tls.crt']) | pkcs12('pässword', key=db['tls.key'], alias='web') }}",
        "trust.p12": "{{ db['ca.crt'] | pkcs12('changeit') }}",
        "java.p12": "{{ (db['tls.crt'] ~ db['ca.crt'] ~ db['ca.crt']) | pkcs12('changeit', key=db['tls.key']) }}",
    });
    for (name, algorithm, form) in [
        ("rsa", "RSA", "pkey"),
        ("pkcs1", "RSA", "pkey -traditional"),
        ("p256", "EC -pkeyopt ec_paramgen_curve:P-256", "pkey"),
        ("sec1", "EC -pkeyopt ec_paramgen_curve:P-384", "pkey -traditional"),
        ("ed25519", "ED25519", "pkey"),
    ] {
        openssl(&format!("genpkey -algorithm {algorithm} -out tls.key")).await;
        let issue = "req -config /dev/null -x509 -key tls.key -subj /CN=web -CA ca.crt -CAkey ca.key";
        let (certificate, key) = (openssl(issue).await, openssl(&format!("{form} -in tls.key")).await);
        db.patch(json!({"stringData": {"tls.crt": certificate, "tls.key": key}})).await;
        let template =
            space.templated(name, json!({"sources": {"db": {"secret": "db"}}, "render": render})).await;
        template.reason("Ready", "UpToDate").await;
        for (key, bytes) in space.output(name).data().await.unwrap() {
            fs::write(folder.path().join(key), bytes).unwrap();
        }

        let open = async |args: &str| openssl(&format!("pkcs12 -passin pass:pässword -in {args}")).await;
        let leaf = open("keys.p12 -nokeys -clcerts").await;
        assert!(leaf.contains("friendlyName: web") && leaf.ends_with(&certificate), "{leaf}");
        assert!(open("keys.p12 -nokeys -cacerts").await.ends_with(&read("ca.crt")));
        assert!(openssl("pkcs12 -passin pass:changeit -in trust.p12").await.ends_with(&read("ca.crt")));
        open("keys.p12 -nocerts -noenc -out opened.key").await;
        assert_eq!(openssl("pkey -in opened.key -text").await, openssl("pkey -in tls.key -text").await);
    }
    let keytool = async |args: &str| run(folder.path(), &format!("keytool {args} -storepass changeit")).await;
    let keys = keytool("-list -v -keystore java.p12").await;
    assert!(keys.contains("PrivateKeyEntry") && keys.contains("chain length: 2"), "{keys}");
    assert!(keytool("-certreq -alias certificate -keystore java.p12").await.contains("CERTIFICATE REQUEST"));
    assert!(keytool("-list -alias ca -keystore trust.p12").await.contains("trustedCertEntry"));

    db.set("tls.key", openssl("genpkey -algorithm ED25519").await).await;
    let template = space.handle(TEMPLATES, "TemplatedSecret", "rsa");
    template.says("Ready", "InvalidTemplate", "the key belongs to none of the certificates").await;
}

#[tokio::test]
async fn runaways_end_and_salted_outputs_outlast_the_worker_and_the_operator() {
    let lab = Lab::own().await;
    let (wild, tame) = tokio::join!(lab.space(), lab.space());
    let (_, db) = tokio::join!(wild.secret("db", "v", "canary-7391"), tame.secret("db", "v", "first"));
    jinja(&tame, "plain", "{{ db.v | urlencode }}").await.reason("Ready", "UpToDate").await;
    assert!(lab.operator().children().is_empty());

    let folder = tempfile::tempdir().unwrap();
    let pem = "openssl req -config /dev/null -x509 -newkey ed25519 -noenc -subj /CN=a -keyout -";
    db.set("pem", run(folder.path(), pem).await).await;
    let salted = "{{ db.v | htpasswd('app', 4) }}{{ db.pem | pkcs12(db.v, key=db.pem) }}";
    jinja(&tame, "salted", salted).await.reason("Ready", "UpToDate").await;
    jinja(&tame, "looped", "{% for n in range(2) %}{{ db.v }}{% endfor %}").await;
    jinja(&wild, "kept", "good").await.reason("Ready", "UpToDate").await;

    let repeat = |times: u32, step: &str| {
        format!(
            "{{% set s = namespace(a=db.v, b=db.v) %}}{{% for n in range({times}) %}}{step}{{% endfor %}}"
        )
    };
    let forking = repeat(99, "{% set s.a = [s.a, s.a] %}{% set s.b = [s.b, s.b] %}");
    let runaways = [
        (repeat(99_999, "{% for m in range(99999) %}{% endfor %}"), "runaway loop"),
        (repeat(99, "{% set s.a = s.a ~ s.a %}"), "runaway loop"),
        ("{% macro f(n) %}{{ f(n + 1) }}{% endmacro %}{{ f(0) }}".into(), "recursion limit"),
        (format!("{{{{ {}1{} }}}}", "(".repeat(9999), ")".repeat(9999)), "recursion limit"),
        (format!("{{{{ db{} }}}}", ".v".repeat(200_000)), "nests too deeply"),
        ("{{ db.v | bcrypt(31) }}".into(), "from 4 to 14"),
        ("{{ db.v * 99999 }}".into(), "exceed 1 MiB"),
        // No amount of fuel would see these.
        (repeat(1, "{% set s.a = s %}") + "{{ s ~ '' }}", "nests too deeply"),
        ("{{ ([db.v * 99999] * 9999) ~ '' }}".into(), "more than 64 MiB"),
        (forking + "{{ s.a == s.b }}", "more than 5 seconds"),
    ];
    for (text, expected) in &runaways {
        let template = jinja(&wild, "kept", text).await;
        let message = template.says("Ready", "InvalidTemplate", expected).await;
        assert!(message.starts_with("spec.render[k]: ") && !message.contains("canary"), "{message}");
    }
    let spec = json!({"sources": {"db": {"secret": "db"}}, "render": {"a": "", "k": runaways[8].0}});
    wild.templated("kept", spec)
        .await
        .says("Ready", "InvalidTemplate", "spec.render[k]: rendering needs")
        .await;
    wild.output("kept").holds("k", "good").await;
    // With two workers of 64 MiB, that makes 200.
    assert!(lab.operator().resident().peak < 72 << 20 && lab.operator().children().len() <= 2);
    assert!(!lab.operator().log().contains("canary"));

    // A worker that is killed is no template's fault.
    db.set("v", "third").await;
    tame.output("looped").holds("k", "thirdthird").await;
    lab.operator().kill_children();
    db.set("v", "fourth").await;
    tame.output("looped").holds("k", "fourthfourth").await;

    let (requests, before) = (lab.settle().await, tame.output("salted").get().await);
    lab.stop().await;
    lab.start().await;
    db.set("unread", "1").await;
    lab.settle().await;
    assert_eq!(lab.writes(requests), [""; 0]);
    db.set("v", "fifth").await;
    tame.output("salted").until("has changed", |secret| secret["data"] != before["data"]).await;
    db.set("v", "fourth").await;
    tame.output("salted").until("is as it was", |secret| secret["data"] == before["data"]).await;

    // Minutes of work in one namespace hold up neither another nor the operator's exit.
    let slow = async |n| jinja(&wild, &format!("slow{n}"), &runaways[9].0).await;
    let slow = join_all((0..40).map(slow)).await;
    db.set("v", "sixth").await;
    tame.output("looped").holds("k", "sixthsixth").await;
    let slow = join_all(slow.iter().map(Handle::get)).await;
    assert!(slow.iter().filter(|template| template["status"]["conditions"].is_null()).count() > 30);
    lab.stop().await;
    assert!(!lab.operator().log().contains("unfinished"));
}
