use std::{
    env, fs,
    path::{Path, PathBuf},
    process::Stdio,
    time::Duration,
};

use marline_tfplugin::{Error, Plugin};
use rustix::process::{Pid, Signal, WaitOptions, kill_process, waitpid};
use serde_json::json;
use tempfile::TempDir;
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    process::Command,
    runtime, time,
};

use crate::{RANDOM, Subject, launch};

fn proc(pid: u32) -> PathBuf {
    format!("/proc/{pid}").into()
}

/// A shell script in place of a provider. Another process writes it, because a file that this one has
/// open for writing could be inherited by a concurrent fork, and then cannot be run.
async fn script(folder: &TempDir, body: &str) -> PathBuf {
    let path = folder.path().join("provider");
    let write = r#"printf '#!/bin/sh\n%s\n' "$1" > "$0" && chmod +x "$0""#;
    assert!(Command::new("sh").args(["-c", write]).arg(&path).arg(body).status().await.unwrap().success());
    path
}

#[tokio::test]
async fn dropping_leaves_no_process_not_even_a_zombie() {
    let plugin = launch(RANDOM, &[]).await;
    let entry = proc(plugin.pid());
    assert!(plugin.is_running() && entry.exists());
    drop(plugin);
    assert!(!entry.exists());
}

#[tokio::test]
async fn the_environment_holds_only_the_handshake_and_what_was_given() {
    let plugin = launch(RANDOM, &[("GIVEN".to_owned(), "1".to_owned())]).await;
    let environ = fs::read_to_string(proc(plugin.pid()).join("environ")).unwrap();
    let mut names: Vec<_> = environ.split('\0').filter_map(|pair| Some(pair.split_once('=')?.0)).collect();
    names.sort_unstable();
    assert_eq!(
        names.join(" "),
        "CHECKPOINT_DISABLE GIVEN PLUGIN_PROTOCOL_VERSIONS PLUGIN_UNIX_SOCKET_DIR \
         TF_LOG_PROVIDER_RANDOM TF_LOG_SDK TF_PLUGIN_MAGIC_COOKIE"
    );
}

#[tokio::test]
async fn a_busy_provider_answers_a_ping_a_frozen_one_does_not_and_a_stop_ends_its_work() {
    let sleep = Subject::new(("time", "0.14.0"), "time_sleep").await;
    let plan = sleep.plan(None, json!({"create_duration": "1h"})).await;
    let pid = Pid::from_raw(sleep.plugin.pid().try_into().unwrap()).unwrap();
    let meanwhile = async {
        sleep.plugin.ping().await;
        kill_process(pid, Signal::STOP).unwrap();
        waitpid(Some(pid), WaitOptions::UNTRACED).unwrap();
        assert!(time::timeout(Duration::from_millis(300), sleep.plugin.ping()).await.is_err());
        kill_process(pid, Signal::CONT).unwrap();
        sleep.plugin.ping().await;
        assert!(sleep.plugin.is_running());
        sleep.plugin.stop().await;
    };
    let both = async { tokio::join!(sleep.plugin.apply(sleep.resource(), &plan), meanwhile) };
    let (applied, ()) = time::timeout(Duration::from_secs(30), both).await.unwrap();
    assert!(matches!(applied.error, Some(Error::Interrupted)) && !sleep.plugin.is_running());
    assert!(matches!(sleep.plugin.apply(sleep.resource(), &plan).await.error, Some(Error::Stopped)));
}

#[test]
fn a_provider_outlives_the_thread_that_launched_it() {
    let runtime = runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let launcher = || runtime.block_on(launch(RANDOM, &[]));
    let plugin = std::thread::scope(|scope| scope.spawn(launcher).join().unwrap());
    assert!(!runtime.block_on(plugin.schema(|_| false)).unwrap().resource_names.is_empty());
}

/// The test runs itself again as the parent that gets killed.
#[tokio::test]
async fn a_killed_parent_leaves_no_provider_and_no_file() {
    const AS_PARENT: &str = "MARLINE_TEST_AS_PARENT";
    if env::var_os(AS_PARENT).is_some() {
        let plugin = launch(RANDOM, &[]).await;
        eprintln!("{}", plugin.pid());
        // Its input ends with the test that started this process, should that fail before the kill.
        std::io::stdin().read_line(&mut String::new()).unwrap();
        return;
    }

    let temp = TempDir::new().unwrap();
    let mut parent = Command::new(env::current_exe().unwrap())
        .args(["--exact", "process::a_killed_parent_leaves_no_provider_and_no_file", "--nocapture"])
        .env(AS_PARENT, "1")
        .env("TMPDIR", temp.path())
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let line = BufReader::new(parent.stderr.take().unwrap()).lines().next_line().await.unwrap().unwrap();
    // A process that is dead, whether or not init has reaped it, has no executable.
    let executable = proc(line.parse().unwrap()).join("exe");
    assert!(executable.exists());

    parent.kill().await.unwrap();
    let death = async {
        while executable.exists() {
            time::sleep(Duration::from_millis(10)).await;
        }
    };
    time::timeout(Duration::from_secs(10), death).await.expect("the provider outlived its parent");
    assert_eq!(fs::read_dir(temp.path()).unwrap().count(), 0);
}

#[tokio::test]
async fn a_failed_launch_says_why_without_quoting_the_program() {
    let folder = TempDir::new().unwrap();
    for (body, reason) in [
        ("exit 1", "it exited before the handshake"),
        ("echo hunter2", "it is not a Terraform provider"),
        (r#"echo "1|4|unix|$PWD/s|grpc|""#, "it does not offer protocol 5 or 6 on a Unix socket"),
        (r#"echo "1|5|unix|$PWD/s|grpc|""#, "cannot connect to its socket"),
    ] {
        let binary = script(&folder, body).await;
        let error = Plugin::launch(&binary, "fake", &[]).await.unwrap_err();
        assert_eq!(error.to_string(), format!("cannot launch {}: {reason}", binary.display()));
    }
    let missing = Plugin::launch(folder.path().join("missing"), "fake", &[]).await.unwrap_err();
    assert!(matches!(missing, Error::Launch { cause, .. } if cause.kind() == std::io::ErrorKind::NotFound));
}

#[tokio::test]
async fn a_silent_program_is_given_up_on_and_killed() {
    let folder = TempDir::new().unwrap();
    let report = folder.path().join("report");
    let body = format!(r#"echo "$$ $(stat -c %a .) $PWD" > {}; exec sleep 600"#, report.display());
    let binary = script(&folder, &body).await;
    let launch = tokio::spawn(async { Plugin::launch(binary, "fake", &[]).await });
    let report = loop {
        match fs::read_to_string(&report) {
            Ok(line) if line.ends_with('\n') => break line,
            _ => assert!(!launch.is_finished()),
        }
        time::sleep(Duration::from_millis(10)).await;
    };

    time::pause();
    let error = launch.await.unwrap().unwrap_err();
    assert!(error.to_string().ends_with("no handshake in time"), "{error}");
    let [pid, mode, directory] = report.trim().splitn(3, ' ').collect::<Vec<_>>()[..] else {
        panic!("{report}")
    };
    assert_eq!(mode, "700");
    assert!(!proc(pid.parse().unwrap()).exists() && !Path::new(directory).exists());
}
