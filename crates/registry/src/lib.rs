//! Downloads Terraform providers into the plugin folder that [`marline_tfplugin::find`] reads.
//!
//! [`download`] speaks OpenTofu's registry protocol, or the network-mirror protocol when given a
//! mirror. It checks the published checksums but no signature: only a pinned checksum protects
//! against the server itself.
//!
//! Connections use https, with the system's CA store (or `SSL_CERT_FILE`) and the proxy variables.
//! Plain http is for loopback addresses only, and is never proxied.
//!
//! | Limit | |
//! |---|---|
//! | Zip | 1 GiB |
//! | Unpacked | 4 GiB in 10,000 entries |
//! | JSON document or sums file | 16 MiB |
//! | Redirects | 10 |
//! | Connecting | 15 s |
//! | Silence from the server | 60 s |

mod checksum;
mod download;
mod error;
mod http;
mod install;
mod mirror;
mod package;
mod registry;
mod release;
mod unpack;

pub use download::{Request, download};
pub use error::Error;
pub use marline_tfplugin::platform;
pub use package::{Package, downloaded};
