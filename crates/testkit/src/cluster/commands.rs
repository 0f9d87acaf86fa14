//! The command lines of the control plane.

use std::path::{Path, PathBuf};
use std::process::Command;

use super::Site;
use super::access::{SERVER_CERTIFICATE, SERVER_KEY, SIGNING_KEY, TOKENS, VERIFYING_KEY};
use crate::programs;

pub(super) const ETCD_DATA: &str = "etcd";

pub(super) fn etcd(site: &Site) -> Command {
    let clients = format!("http://{}", site.etcd_port.address());
    let peers = format!("http://{}", site.etcd_peer_port.address());
    let mut command = server(programs::etcd(), site);
    command
        .args(["--data-dir", ETCD_DATA, "--logger", "zap", "--unsafe-no-fsync"])
        .args(["--listen-client-urls", &clients, "--advertise-client-urls", &clients])
        .args(["--listen-peer-urls", &peers, "--initial-advertise-peer-urls", &peers])
        .args(["--initial-cluster", &format!("default={peers}")])
        // A lone member still waits out part of an election timeout before it serves.
        .args(["--heartbeat-interval", "20", "--election-timeout", "100"]);
    command
}

pub(super) fn save_snapshot(site: &Site, file: &Path) -> Command {
    let mut command = server(programs::bin("etcdctl"), site);
    command.args(["--endpoints", &site.etcd_port.address().to_string(), "snapshot", "save"]).arg(file);
    command
}

pub(super) fn restore_snapshot(site: &Site, file: &Path) -> Command {
    let peers = format!("http://{}", site.etcd_peer_port.address());
    let mut command = server(programs::bin("etcdctl"), site);
    command
        .args(["snapshot", "restore", "--data-dir", ETCD_DATA, "--initial-advertise-peer-urls", &peers])
        .args(["--initial-cluster", &format!("default={peers}")])
        .arg(file);
    command
}

pub(super) fn api_server(site: &Site) -> Command {
    let mut command = server(programs::bin("kube-apiserver"), site);
    command
        .args(["--etcd-servers", &format!("http://{}", site.etcd_port.address())])
        .args(["--bind-address", "127.0.0.1", "--secure-port", &site.api_port.number().to_string()])
        .arg("--permit-address-sharing")
        // Endpoints may not name a loopback address, so the `kubernetes` Service gets none.
        .args(["--advertise-address", "127.0.0.1", "--endpoint-reconciler-type", "none"])
        .args(["--service-cluster-ip-range", "10.96.0.0/24"])
        .args(["--tls-cert-file", SERVER_CERTIFICATE, "--tls-private-key-file", SERVER_KEY])
        .args(["--token-auth-file", TOKENS, "--authorization-mode", "RBAC"])
        .args(["--service-account-signing-key-file", SIGNING_KEY])
        .args(["--service-account-key-file", VERIFYING_KEY])
        .args(["--service-account-issuer", "https://kubernetes.default.svc"]);
    if let Some(log) = &site.audit_log {
        log.enable(&mut command);
    }
    command
}

pub(super) fn controllers(site: &Site) -> Command {
    let mut command = server(programs::bin("kube-controller-manager"), site);
    command
        .arg("--kubeconfig")
        .arg(&site.kubeconfig)
        .args(["--controllers", "garbagecollector,namespace,clusterrole-aggregation,serviceaccount"])
        .args(["--leader-elect=false", "--secure-port", "0"])
        .args(["--kube-api-qps", "1000", "--kube-api-burst", "2000"]);
    command
}

/// A server that works in the site's folder and takes no settings from the user's environment.
fn server(program: PathBuf, site: &Site) -> Command {
    let mut command = Command::new(program);
    command.current_dir(&*site.folder).env_clear();
    command
}
