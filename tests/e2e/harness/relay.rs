//! Passes connections on to a server, and keeps what goes through.

use std::sync::{Arc, Mutex};

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::{OwnedReadHalf, OwnedWriteHalf};
use tokio::net::{TcpListener, TcpSocket};

use super::KIB;

/// Each direction of each connection.
type Tapes = Arc<Mutex<Vec<Vec<u8>>>>;

/// It lasts as long as the test's runtime.
#[derive(Debug)]
pub struct Relay {
    pub address: String,
    tapes: Tapes,
}

impl Relay {
    /// The server at `target` sees connections that come from the loopback address `source`.
    pub async fn start(source: &str, target: &str) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap().to_string();
        let source = format!("{source}:0").parse().unwrap();
        let (target, tapes) = (target.parse().unwrap(), Tapes::default());
        let shared = tapes.clone();
        tokio::spawn(async move {
            while let Ok((near, _)) = listener.accept().await {
                let socket = TcpSocket::new_v4().unwrap();
                socket.bind(source).unwrap();
                if let Ok(far) = socket.connect(target).await {
                    let (near, far) = (near.into_split(), far.into_split());
                    tokio::spawn(pass_on(near.0, far.1, shared.clone()));
                    tokio::spawn(pass_on(far.0, near.1, shared.clone()));
                }
            }
        });
        Self { address, tapes }
    }

    pub fn has_seen(&self, text: &str) -> bool {
        let has = |tape: &Vec<u8>| tape.windows(text.len()).any(|it| it == text.as_bytes());
        self.tapes.lock().unwrap().iter().any(has)
    }

    pub fn bytes(&self) -> usize {
        self.tapes.lock().unwrap().iter().map(Vec::len).sum()
    }
}

async fn pass_on(mut from: OwnedReadHalf, mut to: OwnedWriteHalf, tapes: Tapes) {
    let tape = {
        let mut tapes = tapes.lock().unwrap();
        tapes.push(Vec::new());
        tapes.len() - 1
    };
    // It fails only on a socket that has been closed, which the write shows too.
    drop(to.as_ref().set_nodelay(true));
    let mut buffer = vec![0; 64 * KIB];
    while let Ok(count @ 1..) = from.read(&mut buffer).await {
        tapes.lock().unwrap()[tape].extend(&buffer[..count]);
        if to.write_all(&buffer[..count]).await.is_err() {
            return;
        }
    }
}
