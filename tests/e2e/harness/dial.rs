//! Bare sockets, for what the client library does not do.

use std::io;
use std::path::Path;
use std::sync::Arc;

use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::rustls::crypto::{self, CryptoProvider};
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::rustls::{ClientConfig, ClientConnection, RootCertStore};

/// What every certificate of a [`Pki`](super::pki::Pki) is good for.
const SERVER_NAME: &str = "localhost";

pub trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

#[expect(
    deprecated,
    reason = "it is the only provider that the server is built with"
)]
fn cryptography() -> Arc<CryptoProvider> {
    crypto::ring::default_provider().into()
}

/// Trusts `authority`, and shows `identity`: a certificate and its key.
pub fn tls_config(authority: &Path, identity: Option<(&Path, &Path)>) -> Arc<ClientConfig> {
    let read = |path| CertificateDer::from_pem_file(path).unwrap();
    let mut roots = RootCertStore::empty();
    roots.add(read(authority)).unwrap();
    let builder =
        ClientConfig::builder_with_provider(cryptography()).with_safe_default_protocol_versions();
    let builder = builder.unwrap().with_root_certificates(roots);
    Arc::new(match identity {
        None => builder.with_no_client_auth(),
        Some((certificate, key)) => {
            let key = PrivateKeyDer::from_pem_file(key).unwrap();
            let config = builder.with_client_auth_cert(vec![read(certificate)], key);
            config.unwrap()
        }
    })
}

/// The first message of a handshake.
pub fn client_hello(config: Arc<ClientConfig>) -> Vec<u8> {
    let mut client = ClientConnection::new(config, SERVER_NAME.try_into().unwrap()).unwrap();
    let mut hello = Vec::new();
    client.write_tls(&mut hello).unwrap();
    hello
}

pub async fn open(address: &str, tls: Option<Arc<ClientConfig>>) -> io::Result<Box<dyn Stream>> {
    secure(TcpStream::connect(address).await?, tls).await
}

/// Makes the handshake, if there is to be one.
pub async fn secure(tcp: TcpStream, tls: Option<Arc<ClientConfig>>) -> io::Result<Box<dyn Stream>> {
    tcp.set_nodelay(true)?;
    let Some(config) = tls else {
        return Ok(Box::new(tcp));
    };
    let handshake = TlsConnector::from(config).connect(SERVER_NAME.try_into().unwrap(), tcp);
    Ok(Box::new(handshake.await?))
}
