//! The CRDs that Marline makes.

use std::{env, fs, path::Path};

use marline_testkit::Scratch;

use crate::lab::*;

/// The files of the snapshot, and the arguments with which `marline crds` prints each.
const SNAPSHOT: [(&str, &str); 5] = [
    ("marline.json", ""),
    ("kafka.json", " --provider builtin/kafka"),
    ("kong.json", " --provider builtin/kong"),
    (
        "postgresql.json",
        " --provider cyrilgdn/postgresql@1.26.0 --resources postgresql_role,postgresql_grant",
    ),
    (
        "azurerm.json",
        " --provider hashicorp/azurerm@4.74.0 --resources azurerm_key_vault_secret,azurerm_key_vault,azurerm_resource_group",
    ),
];

async fn print(arguments: &str) -> String {
    let (code, lines) = marline(&format!("crds -o json{arguments}"), None).await;
    assert_eq!(code, 0, "{arguments}: {lines:.500}");
    lines
}

fn drop_descriptions(value: &mut Json) {
    match value {
        Json::Array(items) => items.iter_mut().for_each(drop_descriptions),
        Json::Object(fields) => {
            fields.retain(|name, value| name != "description" || !value.is_string());
            fields.values_mut().for_each(drop_descriptions);
        }
        _ => {}
    }
}

/// With `UPDATE_SNAPSHOT` set, it goes on to make the present CRDs the snapshot.
#[tokio::test]
async fn no_crd_breaks_with_its_snapshot() {
    let (snapshot, scratch) =
        (Path::new(env!("CARGO_MANIFEST_DIR")).join("../schema/snapshot"), Scratch::new().unwrap());
    for (file, arguments) in SNAPSHOT {
        let line = |line: &str| {
            let mut crd: Json = serde_json::from_str(line).unwrap();
            drop_descriptions(&mut crd);
            format!("{crd}\n")
        };
        fs::write(scratch.join(file), print(arguments).await.lines().map(line).collect::<String>()).unwrap();
    }
    let diff = tokio::process::Command::new(MARLINE)
        .args(["crd", "diff"])
        .args([&*snapshot, &*scratch])
        .output()
        .await
        .unwrap();
    assert!(diff.status.success(), "{}", String::from_utf8_lossy(&[diff.stdout, diff.stderr].concat()));
    for (file, _) in SNAPSHOT.into_iter().filter(|_| env::var_os("UPDATE_SNAPSHOT").is_some()) {
        fs::copy(scratch.join(file), snapshot.join(file)).unwrap();
    }
}

#[tokio::test]
async fn every_crd_passes_the_lint() {
    let scratch = Scratch::new().unwrap();
    let file = scratch.join("crds.json");
    let providers = "builtin/kafka builtin/kong cyrilgdn/postgresql@1.26.0 hashicorp/aws@6.46.0 hashicorp/azurerm@4.74.0 \
                     hashicorp/helm@3.1.2 hashicorp/kubernetes@3.1.0 hashicorp/random@3.9.0 hashicorp/tls@4.3.0 \
                     hashicorp/vault@5.9.0";
    for arguments in
        providers.split(' ').map(|provider| format!(" --provider {provider}")).chain([String::new()])
    {
        fs::write(&file, print(&arguments).await).unwrap();
        let (code, report) = marline(&format!("crd lint --strict {}", file.display()), None).await;
        assert_eq!(code, 0, "{arguments}: {report:.3000}");
    }
}
