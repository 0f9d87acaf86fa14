//! Keeps the operator's token from its providers. Many resources take the path of a file and send its content
//! away, so whoever may write one could otherwise have the token.
//!
//! Landlock only allows, so a folder is hidden by allowing everything beside it and beside each of its parents.
//! Without capabilities, the process also cannot read the operator's memory and environment through `/proc`.

use std::{env, fs, io, os::unix::process::CommandExt, path::Path, process::Command};

use landlock::{
    AccessFs, CompatLevel, Compatible, PathBeneath, PathFd, Ruleset, RulesetAttr, RulesetCreated,
    RulesetCreatedAttr,
};

/// Where a pod has its service account.
pub(crate) const SERVICE_ACCOUNT: &str = "/var/run/secrets/kubernetes.io/serviceaccount";
const ALLOW_UNCONFINED: &str = "MARLINE_ALLOW_UNCONFINED_PROVIDERS";

/// Has `command` run unable to read the files in `folder`, if there is such a folder.
pub(crate) fn hide(command: &mut Command, folder: &Path) -> io::Result<()> {
    let folder = match folder.canonicalize() {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
        folder => folder?,
    };
    match empty_ruleset() {
        Ok(ruleset) => restrict(command, allow_all_but(ruleset, &folder)?),
        Err(_) if env::var_os(ALLOW_UNCONFINED).is_some_and(|value| value == "true") => {}
        Err(_) => {
            return Err(io::Error::other(format!(
                "this node has no Landlock (Linux 5.13), so the provider could read the operator's token; to \
                 accept that, set {ALLOW_UNCONFINED}=true"
            )));
        }
    }
    Ok(())
}

fn empty_ruleset() -> Result<RulesetCreated, landlock::RulesetError> {
    let reading = Ruleset::default()
        .set_compatibility(CompatLevel::HardRequirement)
        .handle_access(AccessFs::ReadFile)?;
    // Unless it is handled and allowed, moving a file to another folder is refused.
    reading.set_compatibility(CompatLevel::BestEffort).handle_access(AccessFs::Refer)?.create()
}

fn allow_all_but(mut ruleset: RulesetCreated, folder: &Path) -> io::Result<RulesetCreated> {
    for (way, parent) in folder.ancestors().zip(folder.ancestors().skip(1)) {
        for entry in fs::read_dir(parent)? {
            let (path, kind) = entry.and_then(|entry| Ok((entry.path(), entry.file_type()?)))?;
            // A link may lead into the hidden folder. Any other target is allowed where it stands.
            if path == way || kind.is_symlink() {
                continue;
            }
            let Ok(opened) = PathFd::new(&path) else { continue };
            let access =
                if kind.is_dir() { AccessFs::ReadFile | AccessFs::Refer } else { AccessFs::ReadFile.into() };
            ruleset = ruleset.add_rule(PathBeneath::new(opened, access)).map_err(io::Error::other)?;
        }
    }
    Ok(ruleset)
}

#[expect(unsafe_code, reason = "only the child is to be restricted, so it happens between fork and exec")]
fn restrict(command: &mut Command, ruleset: RulesetCreated) {
    let mut ruleset = Some(ruleset);
    let enforce = move || match ruleset.take().map(RulesetCreated::restrict_self) {
        Some(Ok(_)) => Ok(()),
        _ => Err(io::ErrorKind::PermissionDenied.into()),
    };
    // SAFETY: `enforce` makes three system calls, and neither allocates nor takes a lock.
    unsafe { command.pre_exec(enforce) };
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use marline_testkit::programs::plugin_dir;
    use rustix::thread::{self, CapabilitySet, CapabilitySets};

    use super::*;
    use crate::{Plugin, find};

    /// A folder laid out as a pod's: the token is a link into a subfolder, and its parent has another name too.
    fn pod() -> tempfile::TempDir {
        let root = tempfile::tempdir().unwrap();
        let path = |name| root.path().join(name);
        for folder in ["run/account/..data", "run/other", "tmp/a", "tmp/b"] {
            fs::create_dir_all(path(folder)).unwrap();
        }
        for file in ["run/account/..data/token", "run/other/file", "run/file"] {
            fs::write(path(file), "text").unwrap();
        }
        symlink("..data/token", path("run/account/token")).unwrap();
        symlink("run", path("link")).unwrap();
        root
    }

    #[test]
    fn the_hidden_folder_alone_is_out_of_reach() {
        let root = pod();
        let succeeds = |script: &str| {
            let mut command = Command::new("sh");
            hide(command.args(["-c", script]).current_dir(&root), &root.path().join("link/account")).unwrap();
            command.output().unwrap().status.success()
        };
        assert!(succeeds(
            "cat run/other/file run/file link/file && echo a >tmp/a/f && ln tmp/a/f tmp/b && cat tmp/b/f"
        ));
        for script in [
            "cat run/account/token",
            "cat link/account/..data/token",
            "ln -s ../run/account/token tmp/soft; cat tmp/soft",
            "ln run/account/..data/token tmp/hard && cat tmp/hard",
        ] {
            assert!(!succeeds(script), "{script}");
        }
        assert_eq!(fs::read_to_string(root.path().join("run/account/token")).unwrap(), "text");
    }

    #[test]
    fn the_environment_of_a_process_outside_is_out_of_reach() {
        // As in the pod. With CAP_PERFMON the kernel lets a process read any other.
        let none = CapabilitySet::empty();
        thread::set_no_new_privs(true).unwrap();
        thread::set_capabilities(
            None,
            CapabilitySets { effective: none, permitted: none, inheritable: none },
        )
        .unwrap();
        let (root, mut outside) = (pod(), Command::new("sleep").arg("60").env_clear().spawn().unwrap());
        let reads = ["absent", "run/account"].map(|hidden| {
            let mut command = Command::new("cat");
            hide(command.arg(format!("/proc/{}/environ", outside.id())), &root.path().join(hidden)).unwrap();
            command.output().unwrap().status.success()
        });
        outside.kill().and_then(|()| outside.wait()).unwrap();
        assert_eq!(reads, [true, false]);
    }

    #[tokio::test]
    async fn a_provider_runs_confined() {
        let hidden = tempfile::tempdir().unwrap();
        let binary = find(plugin_dir(), "hashicorp/random", "3.9.0").unwrap();
        let plugin = Plugin::start(&binary, "random", &[], hidden.path()).await.unwrap();
        assert!(plugin.schema(|_| true).await.unwrap().resources.contains_key("random_password"));

        // The kernel reads a program to run it, so one that is hidden cannot start.
        let refused =
            Plugin::start(&binary, "random", &[], binary.canonicalize().unwrap().parent().unwrap()).await;
        assert_eq!(refused.unwrap_err().kind(), io::ErrorKind::PermissionDenied);
    }
}
