//! The command line, and the CRDs that it prints.

use futures::{StreamExt, stream};
use http::Method;

use crate::lab::*;

#[tokio::test]
async fn crds_are_printed_without_a_cluster_as_yaml_that_kubectl_takes() {
    let lab = Lab::shared().await;
    for (args, expected) in [
        (
            "crds",
            &["templatedsecrets.k8s.basilfx.net", "providers.marline.dev", "referencerules.marline.dev"][..],
        ),
        (
            "crds --provider hashicorp/tls@4.3.0 --resources tls_private_key",
            &[
                "providerconfigs.tls.marline.dev",
                "providerconfigs.tls.m.marline.dev",
                "clusterproviderconfigs.tls.m.marline.dev",
                "privatekeys.tls.marline.dev",
                "privatekeys.tls.m.marline.dev",
            ],
        ),
    ] {
        let (code, yaml) = marline(args, None).await;
        assert_eq!(code, 0, "{yaml}");
        let names =
            lab.cluster.kubectl(&["apply", "--dry-run=server", "-f-", "-o", "name"], &yaml).await.unwrap();
        assert!(
            names.lines().map(|line| line.rsplit('/').next().unwrap()).eq(expected.iter().copied()),
            "{names}"
        );
    }
}

#[tokio::test]
async fn bad_usage_exits_with_two_and_names_the_cause() {
    for (args, expected) in [
        ("crds --provider hashicorp/tls", "SOURCE@VERSION"),
        ("crds --provider ../tls@4.3.0", "invalid provider source"),
        ("crds --provider hashicorp/tls@4.3.0 --resources tls_nothing", "has no resource type 'tls_nothing'"),
        ("run", "set KUBECONFIG"),
        ("run --system-namespace Not/One", "lower-case letters"),
        ("adopt a/../b", "not the name of a CustomResourceDefinition"),
    ] {
        let (code, text) = marline(args, None).await;
        assert!(code == 2 && text.contains(expected), "{args}: {code} {text}");
    }
}

#[tokio::test]
async fn the_api_server_accepts_every_kind_of_aws_and_azurerm() {
    let lab = Lab::bare().await;
    let crds = lab.within("").await.handle("apiextensions.k8s.io/v1", "CustomResourceDefinition", "");
    for provider in ["hashicorp/aws@6.46.0", "hashicorp/azurerm@4.74.0"] {
        let (code, lines) = marline(&format!("crds --provider {provider} -o json"), None).await;
        assert!(code == 0 && lines.lines().count() > 2000, "{lines:.500}");
        let try_out = async |line: &str| {
            // A dry run does not reach etcd, whose limit is 1.5 MiB.
            assert!(line.len() < 1 << 20, "{line:.200}");
            let crd: Json = serde_json::from_str(line).unwrap();
            if let Err(error) =
                crds.send(Method::POST, "?dryRun=All&fieldValidation=Strict", "application/json", &crd).await
            {
                panic!("{}: {:.1000}", crd["metadata"]["name"], error.to_string());
            }
            let (group, names) = (&crd["spec"]["group"], &crd["spec"]["names"]);
            let mut taken = Vec::from(
                ["kind", "listKind", "plural", "singular"].map(|name| format!("{group} {}", names[name])),
            );
            taken.dedup();
            taken
        };
        // Nor does it notice that two kinds share a name.
        let mut names = stream::iter(lines.lines()).map(try_out).buffer_unordered(2).concat().await;
        names.sort();
        assert_eq!(names.windows(2).find(|pair| pair[0] == pair[1]), None);
    }
}
