//! Takes CONNECT requests, and answers what comes through the tunnels itself.

use std::convert::Infallible;
use std::future::ready;
use std::sync::Arc;

use anyhow::{Context, Result};
use http::{Method, Response, StatusCode};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::upgrade::{self, Upgraded};
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio_rustls::TlsAcceptor;

use super::call::{Answer, Call, respond};
use super::cloud::Cloud;
use super::{key_vault, login, resource_manager};

/// Serves until cancelled, which closes every connection.
pub(super) async fn accept(listener: TcpListener, tls: TlsAcceptor, cloud: Arc<Mutex<Cloud>>) {
    let mut connections = JoinSet::new();
    loop {
        let (client, _) = listener.accept().await.expect("the stand-in can accept connections");
        connections.spawn(serve(client, tls.clone(), cloud.clone()));
        while connections.try_join_next().is_some() {}
    }
}

async fn serve(client: TcpStream, tls: TlsAcceptor, cloud: Arc<Mutex<Cloud>>) -> Result<()> {
    client.set_nodelay(true)?;
    // A client that wants any other host gives up here, because the certificate does not name it.
    let stream = tls.accept(TokioIo::new(tunnel(client).await?)).await?;
    let service = service_fn(|request| async {
        let call = Call::read(request).await?;
        anyhow::Ok(respond(route(&mut cloud.lock(), &call)))
    });
    Ok(http1::Builder::new().serve_connection(TokioIo::new(stream), service).await?)
}

/// Grants a CONNECT, and refuses all else.
async fn tunnel(client: TcpStream) -> Result<Upgraded> {
    let granted = Mutex::new(None);
    let service = service_fn(|request| {
        let mut response = Response::new(String::new());
        if request.method() == Method::CONNECT {
            *granted.lock() = Some(upgrade::on(request));
        } else {
            *response.status_mut() = StatusCode::METHOD_NOT_ALLOWED;
        }
        ready(Ok::<_, Infallible>(response))
    });
    http1::Builder::new().serve_connection(TokioIo::new(client), service).with_upgrades().await?;
    Ok(granted.into_inner().context("the client asked for no tunnel")?.await?)
}

fn route(cloud: &mut Cloud, call: &Call) -> Answer {
    match (call.host.as_str(), call.host.split_once('.')) {
        (login::HOST, _) => login::answer(&cloud.account, call),
        (resource_manager::HOST, _) => resource_manager::answer(cloud, call),
        (_, Some((vault, key_vault::DOMAIN))) => key_vault::answer(cloud, vault, call),
        _ => Err(call.unsupported()),
    }
}
