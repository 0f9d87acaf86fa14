use std::{
    fs::{self, Permissions},
    os::unix::fs::PermissionsExt,
    path::PathBuf,
};

use marline_testkit::programs::plugin_dir;
use marline_tfplugin::{Error, Source, find};
use tempfile::TempDir;

/// Installs an empty `terraform-provider-db` under `folder`, beside a file that is no program.
fn install(mirror: &TempDir, folder: &str) -> PathBuf {
    let real = find(plugin_dir(), "hashicorp/random", crate::RANDOM.1).unwrap();
    let folder = mirror.path().join(folder).join(real.parent().unwrap().file_name().unwrap());
    let binary = folder.join("terraform-provider-db_v1");
    fs::create_dir_all(&folder).unwrap();
    fs::write(folder.join("terraform-provider-db.txt"), "").unwrap();
    fs::write(&binary, "").unwrap();
    fs::set_permissions(&binary, Permissions::from_mode(0o755)).unwrap();
    binary
}

#[test]
fn both_registries_are_tried_unless_a_host_is_named() {
    let mirror = TempDir::new().unwrap();
    let terraform = install(&mirror, "registry.terraform.io/acme/db/1.0.0");
    assert_eq!(find(&mirror, "Acme/DB", "1.0.0").unwrap(), terraform);

    let opentofu = install(&mirror, "registry.opentofu.org/acme/db/1.0.0");
    assert_eq!(find(&mirror, "acme/db", "1.0.0").unwrap(), opentofu);
    assert_eq!(find(&mirror, "registry.terraform.io/acme/db", "1.0.0").unwrap(), terraform);
    assert!(matches!(find(&mirror, "example.com/acme/db", "1.0.0"), Err(Error::NotFound { .. })));
}

#[test]
fn hashicorp_stands_in_only_for_a_provider_with_no_folder() {
    let mirror = TempDir::new().unwrap();
    let fallback = install(&mirror, "registry.terraform.io/hashicorp/db/1.0.0");
    assert_eq!(find(&mirror, "acme/db", "1.0.0").unwrap(), fallback);

    install(&mirror, "registry.terraform.io/acme/db/2.0.0");
    let message = find(&mirror, "acme/db", "1.0.0").unwrap_err().to_string();
    let looked = mirror.path().join("registry.opentofu.org/acme/db/1.0.0");
    let start = format!("cannot find provider acme/db 1.0.0: looked in {}", looked.display());
    assert!(message.starts_with(&start) && message.ends_with("; versions there: 2.0.0"), "{message}");
}

#[test]
fn a_source_is_shown_in_full() {
    let shown = |source: &str| source.parse::<Source>().unwrap().to_string();
    assert_eq!(shown("Acme/DB"), "registry.opentofu.org/acme/db");
    assert_eq!(shown("127.0.0.1:8080/acme/db"), "127.0.0.1:8080/acme/db");
}

#[test]
fn sources_and_versions_cannot_leave_the_mirror() {
    assert_eq!("example.com:8443/Acme/My-DB".parse::<Source>().unwrap().type_name(), "my-db");
    for source in ["", "db", "acme/", "/acme/db", "../acme/db", "acme/..", "a/b/c/d", "acme/d b", "a..b/c/d"]
    {
        assert!(matches!(source.parse::<Source>(), Err(Error::InvalidSource { .. })), "{source}");
    }
    let mirror = TempDir::new().unwrap();
    for version in ["", ".", "..", "1/2", "~> 1.0"] {
        let found = find(&mirror, "acme/db", version);
        assert!(matches!(found, Err(Error::InvalidSource { what: "version", .. })), "{version}");
    }
}
