//! Real servers on loopback, for the tests, the demo and the benchmark.
//!
//! `cargo xtask install` provides the programs. Every server ends when its value is dropped or when this
//! process dies, however it dies. [`Cluster`], [`Postgres`], [`Vault`] and [`Moto`] belong to no async
//! runtime, so tests can share them through a static:
//!
//! ```no_run
//! # use marline_testkit::Cluster;
//! # use tokio::sync::OnceCell;
//! async fn cluster() -> anyhow::Result<&'static Cluster> {
//!     static CLUSTER: OnceCell<Cluster> = OnceCell::const_new();
//!     CLUSTER.get_or_try_init(Cluster::start).await
//! }
//! ```

mod authority;
mod azure;
mod cluster;
mod eventually;
pub mod fault_proxy;
mod json_api;
pub mod kafka;
pub mod kong;
mod moto;
mod objects;
mod operator;
mod port;
mod postgres;
pub mod process;
pub mod programs;
mod proxy;
mod scratch;
mod trap;
mod vault;

pub use azure::{Azure, StoredSecret};
pub use cluster::{Cluster, Request, Snapshot, client_config};
pub use eventually::{eventually, eventually_within};
pub use moto::Moto;
pub use objects::Handle;
pub use operator::Operator;
pub use port::Port;
pub use postgres::{ClientTls, Commit, HeldBegin, HeldCommit, Postgres, SqlRelay};
pub use process::Process;
pub use proxy::Proxy;
pub use scratch::Scratch;
pub use trap::Trap;
pub use vault::Vault;

/// A fresh password or token for a server of the kit.
fn random_secret() -> String {
    std::iter::repeat_with(fastrand::alphanumeric).take(32).collect()
}
