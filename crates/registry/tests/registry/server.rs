//! A loopback server that sends prepared bytes, so that an answer can also be a broken one.

use std::{collections::HashMap, sync::Arc};

use parking_lot::Mutex;
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    net::{TcpListener, TcpStream},
};

#[derive(Default)]
struct State {
    answers: HashMap<String, Vec<u8>>,
    logins: Vec<(String, String)>,
}

/// Serves until its test's runtime ends.
pub struct Server {
    pub host: String,
    state: Arc<Mutex<State>>,
}

impl Server {
    pub async fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let server = Self { host: listener.local_addr().unwrap().to_string(), state: Arc::default() };
        let state = server.state.clone();
        tokio::spawn(async move {
            loop {
                tokio::spawn(respond(listener.accept().await.unwrap().0, state.clone()));
            }
        });
        server
    }

    /// Answers `path` with `head`, which is a status and any header lines, then `body`, and hangs up.
    pub fn answer(&self, path: &str, head: &str, body: &[u8]) {
        self.state.lock().answers.insert(path.to_owned(), response(head, body));
    }

    pub fn file(&self, path: &str, body: impl AsRef<[u8]>) {
        self.answer(path, &format!("200 OK\r\ncontent-length: {}", body.as_ref().len()), body.as_ref());
    }

    pub fn redirect(&self, path: &str, location: &str) {
        self.answer(path, &format!("302 Found\r\nlocation: {location}"), b"");
    }

    /// The path and `Authorization` header of each request that had one.
    pub fn logins(&self) -> Vec<(String, String)> {
        self.state.lock().logins.clone()
    }
}

fn response(head: &str, body: &[u8]) -> Vec<u8> {
    [format!("HTTP/1.1 {head}\r\nconnection: close\r\n\r\n").as_bytes(), body].concat()
}

async fn respond(mut stream: TcpStream, state: Arc<Mutex<State>>) -> Option<()> {
    let mut lines = BufReader::new(&mut stream).lines();
    let path = lines.next_line().await.ok()??.split([' ', '?']).nth(1)?.to_owned();
    while let Some(header) = lines.next_line().await.ok()?.filter(|line| !line.is_empty()) {
        if let Some(login) = header.strip_prefix("authorization: ") {
            state.lock().logins.push((path.clone(), login.to_owned()));
        }
    }
    let answer = state.lock().answers.get(&path).cloned();
    stream.write_all(&answer.unwrap_or_else(|| response("404 Not Found", b""))).await.ok()
}
