//! Installs Java libraries from Maven Central.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};

const COPY: &str = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies";
/// Where Linux distributions keep the machine's authorities for Java. Conda's Java knows only its own list.
const TRUST_STORES: [&str; 2] = ["/etc/ssl/certs/java/cacerts", "/etc/pki/java/cacerts"];

/// Makes `jars` in `prefix`, which must have Java and Maven, hold `specs` and what they depend on. Each
/// is `group:artifact:version`. Downloads are kept in `cache`.
pub fn install(prefix: &Path, specs: &[&str], cache: &Path) -> Result<()> {
    if specs.is_empty() {
        return Ok(());
    }
    let (pom, jars) = (prefix.join("pom.xml"), prefix.join("jars"));
    let dependencies: String =
        specs.iter().map(|spec| format!("<dependency>{}</dependency>", tags(spec))).collect();
    let project = format!("<modelVersion>4.0.0</modelVersion>{}", tags("lab:lab:0"));
    fs::write(&pom, format!("<project>{project}<dependencies>{dependencies}</dependencies></project>"))?;
    if jars.exists() {
        fs::remove_dir_all(&jars)?;
    }
    let trusted = TRUST_STORES.into_iter().find(|store| Path::new(store).exists());
    let status = Command::new(prefix.join("bin/mvn"))
        .args(["--quiet", "--batch-mode", "--strict-checksums", COPY, "--file"])
        .arg(&pom)
        .arg(format!("-DoutputDirectory={}", jars.display()))
        .arg(format!("-Dmaven.repo.local={}", cache.join("maven").display()))
        .args(trusted.map(|store| format!("-Djavax.net.ssl.trustStore={store}")))
        .env("JAVA_HOME", prefix.join("lib/jvm"))
        .status()
        .context("cannot run Maven")?;
    ensure!(status.success(), "Maven ended with {status}");
    Ok(())
}

fn tags(spec: &str) -> String {
    let parts = ["groupId", "artifactId", "version"].into_iter().zip(spec.split(':'));
    parts.map(|(tag, value)| format!("<{tag}>{value}</{tag}>")).collect()
}
