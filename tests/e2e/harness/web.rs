//! A client of the HTTP listener.

use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering};
use std::{io, process};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::time::timeout;
use tokio_rustls::rustls::ClientConfig;

use super::secured::password_of;
use super::{DEADLINE, Setup, dial, eventually};

#[derive(Debug, Clone)]
pub struct Web {
    pub address: String,
    pub tls: Option<Arc<ClientConfig>>,
    pub authorization: Option<String>,
}

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    head: String,
    pub body: String,
}

impl Setup {
    /// Serves HTTP at a loopback address that no other test has, so that the port can be fixed.
    pub fn with_http(self) -> Self {
        static LISTENERS: AtomicU8 = AtomicU8::new(1);
        let [.., high, low] = process::id().to_be_bytes();
        let number = LISTENERS.fetch_add(1, Ordering::Relaxed);
        let address = format!("127.{}.{low}.{number}:9200", high | 1);
        self.set("http-listen", &address)
    }

    /// A client that does not say who it is.
    pub fn web(&self) -> Web {
        Web {
            address: self.flag("http-listen").to_owned(),
            tls: self.tls_config(),
            authorization: None,
        }
    }
}

impl Web {
    pub fn as_user(&self, user: &str) -> Self {
        self.with_password(user, &password_of(user))
    }

    pub fn with_password(&self, user: &str, password: &str) -> Self {
        let token = BASE64_STANDARD.encode(format!("{user}:{password}"));
        Self {
            authorization: Some(format!("Basic {token}")),
            ..self.clone()
        }
    }

    pub fn request(&self, method: &str, path: &str) -> String {
        let authorization = self.authorization.iter();
        let authorization =
            String::from_iter(authorization.map(|it| format!("Authorization: {it}\r\n")));
        let host = &self.address;
        format!("{method} {path} HTTP/1.1\r\nHost: {host}\r\n{authorization}\r\n")
    }

    /// Sends `request` as it is, and reads until the server hangs up.
    pub async fn exchange(&self, request: &str) -> io::Result<Reply> {
        let mut answer = Vec::new();
        let exchange = async {
            let mut stream = dial::open(&self.address, self.tls.clone()).await?;
            stream.write_all(request.as_bytes()).await?;
            stream.flush().await?;
            stream.read_to_end(&mut answer).await
        };
        let outcome = timeout(DEADLINE, exchange).await;
        outcome.expect("the server neither answers nor hangs up")?;
        let answer = String::from_utf8_lossy(&answer);
        let (head, body) = answer
            .split_once("\r\n\r\n")
            .ok_or(io::ErrorKind::UnexpectedEof)?;
        Ok(Reply {
            status: head.split(' ').nth(1).unwrap().parse().unwrap(),
            head: head.to_owned(),
            body: body.to_owned(),
        })
    }

    pub async fn try_get(&self, path: &str) -> io::Result<Reply> {
        self.exchange(&self.request("GET", path)).await
    }

    pub async fn get(&self, path: &str) -> Reply {
        let reply = self.try_get(path).await;
        reply.unwrap_or_else(|error| panic!("GET {path}: {error}"))
    }

    /// Waits until `/readyz` names `state`, and gives that answer.
    pub async fn await_state(&self, state: &str) -> Reply {
        eventually(&format!("the node to be {state}"), async || {
            let reply = self.try_get("/readyz").await.ok();
            reply.filter(|it| it.json()["state"] == state)
        })
        .await
    }
}

impl Reply {
    pub fn header(&self, name: &str) -> Option<&str> {
        let mut headers = self.head.lines().filter_map(|it| it.split_once(": "));
        let found = headers.find(|it| it.0.eq_ignore_ascii_case(name));
        found.map(|it| it.1)
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap_or_else(|error| panic!("{error}: {self:?}"))
    }
}
