//! How two nodes show each other that they have the cluster's secret, and agree to encrypt.
//!
//! 1. Each sends its terms: whether it has a secret, whether it wants encryption, and a nonce.
//! 2. If either wants it, they make a TLS 1.3 handshake.
//! 3. The caller and then the called send an HMAC, under the secret, of both terms and of a value
//!    that only the two ends of that TLS session know.
//!
//! So nodes need no certificates, and any key will do for the handshake: whoever sits between two
//! nodes has a session with each, and a proof for one is no good in the other. The caller proves
//! first, so that a stranger gets nothing to guess the secret against.

use std::sync::Arc;
use std::{fmt, io};

use ring::rand::SystemRandom;
use ring::{hmac, signature};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio_rustls::rustls::client::Resumption;
use tokio_rustls::rustls::client::danger::{
    HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier,
};
use tokio_rustls::rustls::crypto::ring::sign::any_eddsa_type;
use tokio_rustls::rustls::crypto::verify_tls13_signature_with_raw_key;
use tokio_rustls::rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use tokio_rustls::rustls::server::AlwaysResolvesServerRawPublicKeys;
use tokio_rustls::rustls::sign::CertifiedKey;
use tokio_rustls::rustls::version::TLS13;
use tokio_rustls::rustls::{
    self, ClientConfig, DigitallySignedStruct, ServerConfig, SignatureScheme,
};
use tokio_rustls::{TlsAcceptor, TlsConnector};

use super::connection::invalid;
use crate::runtime::{Socket, cryptography, random_bytes};

const LABEL: &[u8] = b"EXPORTER-corewood-peer";
const PROOF_BYTES: usize = 32;
const OTHER_SECRET: &str = "it has another secret; give all nodes the same cluster-secret-file";

/// Whether it has a secret, whether it wants encryption, and its nonce.
type Terms = [u8; 2 + 16];

#[derive(Debug, Clone, Copy)]
pub(in crate::cluster) enum End {
    Calling,
    Called,
}

/// A node without a secret has none.
#[derive(Default)]
pub(crate) struct Trust(Option<Secrets>);

struct Secrets {
    /// It calls with the first, and answers to any.
    keys: Vec<hmac::Key>,
    wants_encryption: bool,
    acceptor: TlsAcceptor,
    connector: TlsConnector,
}

impl fmt::Debug for Trust {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("Trust")
    }
}

impl Trust {
    /// There is at least one of `secrets`.
    pub(crate) fn new(secrets: &[String], wants_encryption: bool) -> Self {
        let key = |secret: &String| hmac::Key::new(hmac::HMAC_SHA256, secret.as_bytes());
        Self(Some(Secrets {
            keys: secrets.iter().map(key).collect(),
            acceptor: acceptor(),
            connector: connector(),
            wants_encryption,
        }))
    }

    pub(super) async fn establish(&self, mut tcp: TcpStream, end: End) -> io::Result<Socket> {
        let (mut ours, mut theirs): (Terms, Terms) = Default::default();
        ours[0] = self.0.is_some().into();
        ours[1] = self.0.as_ref().is_some_and(|it| it.wants_encryption).into();
        ours[2..].copy_from_slice(&random_bytes());
        tcp.write_all(&ours).await?;
        tcp.read_exact(&mut theirs).await?;
        if ours[0] != theirs[0] {
            return Err(invalid(
                "only one of the two has a secret; give all nodes the same cluster-secret-file",
            ));
        }
        let Some(secrets) = &self.0 else {
            return Ok(Socket::Plain(tcp));
        };
        let (mut socket, session) = match ours[1] | theirs[1] {
            0 => (Socket::Plain(tcp), [0; PROOF_BYTES]),
            _ => Box::pin(secrets.encrypt(tcp, end)).await?,
        };
        match end {
            End::Calling => {
                secrets
                    .call(&mut socket, &[&ours[..], &theirs, &session].concat())
                    .await?
            }
            End::Called => {
                secrets
                    .answer(&mut socket, &[&theirs[..], &ours, &session].concat())
                    .await?
            }
        }
        Ok(socket)
    }
}

/// What `end` signs.
fn claim(end: End, transcript: &[u8]) -> Vec<u8> {
    [LABEL, &[end as u8], transcript].concat()
}

async fn send(socket: &mut Socket, proof: &[u8]) -> io::Result<()> {
    socket.write_all(proof).await?;
    socket.flush().await
}

impl Secrets {
    /// With the value that only the two ends know.
    async fn encrypt(&self, tcp: TcpStream, end: End) -> io::Result<(Socket, [u8; PROOF_BYTES])> {
        let room = [0; PROOF_BYTES];
        let (session, tls) = match end {
            End::Calling => {
                let tls = self
                    .connector
                    .connect(tcp.peer_addr()?.ip().into(), tcp)
                    .await?;
                (
                    tls.get_ref().1.export_keying_material(room, LABEL, None),
                    tls.into(),
                )
            }
            End::Called => {
                let tls = self.acceptor.accept(tcp).await?;
                (
                    tls.get_ref().1.export_keying_material(room, LABEL, None),
                    tls.into(),
                )
            }
        };
        Ok((Socket::Tls(Box::new(tls)), session.map_err(invalid)?))
    }

    async fn call(&self, socket: &mut Socket, transcript: &[u8]) -> io::Result<()> {
        let (key, mut proof) = (&self.keys[0], [0; PROOF_BYTES]);
        send(
            socket,
            hmac::sign(key, &claim(End::Calling, transcript)).as_ref(),
        )
        .await?;
        socket.read_exact(&mut proof).await?;
        hmac::verify(key, &claim(End::Called, transcript), &proof)
            .map_err(|_| invalid(OTHER_SECRET))
    }

    async fn answer(&self, socket: &mut Socket, transcript: &[u8]) -> io::Result<()> {
        let mut proof = [0; PROOF_BYTES];
        socket.read_exact(&mut proof).await?;
        let fits =
            |key: &&hmac::Key| hmac::verify(key, &claim(End::Calling, transcript), &proof).is_ok();
        let Some(key) = self.keys.iter().find(fits) else {
            // So that the caller can tell its operator why.
            send(socket, &[0; PROOF_BYTES]).await?;
            return Err(invalid(OTHER_SECRET));
        };
        send(
            socket,
            hmac::sign(key, &claim(End::Called, transcript)).as_ref(),
        )
        .await
    }
}

/// With a key that lasts for this run.
fn acceptor() -> TlsAcceptor {
    let key = signature::Ed25519KeyPair::generate_pkcs8(&SystemRandom::new());
    let key = key.expect("the kernel gives random bytes");
    let key = any_eddsa_type(&key.as_ref().into()).expect("it was just made");
    let public = key.public_key().expect("it has one").to_vec();
    let key = CertifiedKey::new(vec![public.into()], key);
    let mut config = ServerConfig::builder_with_provider(cryptography())
        .with_protocol_versions(&[&TLS13])
        .expect("ring has it")
        .with_no_client_auth()
        .with_cert_resolver(Arc::new(AlwaysResolvesServerRawPublicKeys::new(key.into())));
    config.send_tls13_tickets = 0;
    Arc::new(config).into()
}

fn connector() -> TlsConnector {
    let mut config = ClientConfig::builder_with_provider(cryptography())
        .with_protocol_versions(&[&TLS13])
        .expect("ring has it")
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(AnyKey))
        .with_no_client_auth();
    config.resumption = Resumption::disabled();
    Arc::new(config).into()
}

/// Leaves it to the proofs to show who is at the other end.
#[derive(Debug)]
struct AnyKey;

impl ServerCertVerifier for AnyKey {
    fn verify_server_cert(
        &self,
        _: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        _: &[u8],
        _: &CertificateDer<'_>,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        Err(rustls::PeerIncompatible::Tls12NotOffered.into())
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        key: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        let algorithms = cryptography().signature_verification_algorithms;
        verify_tls13_signature_with_raw_key(message, &key.as_ref().into(), signature, &algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        vec![SignatureScheme::ED25519]
    }

    fn requires_raw_public_keys(&self) -> bool {
        true
    }
}

#[cfg(test)]
mod tests {
    use tokio::net::TcpListener;

    use super::*;

    fn trust(secrets: &[&str], wants_encryption: bool) -> Trust {
        Trust::new(
            &Vec::from_iter(secrets.iter().map(|&it| it.to_owned())),
            wants_encryption,
        )
    }

    async fn pair() -> (TcpStream, TcpStream) {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let calling = TcpStream::connect(listener.local_addr().unwrap())
            .await
            .unwrap();
        (calling, listener.accept().await.unwrap().0)
    }

    /// For each end, whether it is encrypted, unless it has refused the other.
    async fn meet(
        caller: &Trust,
        called: &Trust,
        (near, far): (TcpStream, TcpStream),
    ) -> [Option<bool>; 2] {
        let (near, far) = tokio::join!(
            caller.establish(near, End::Calling),
            called.establish(far, End::Called)
        );
        [near, far].map(|it| it.ok().map(|socket| matches!(socket, Socket::Tls(_))))
    }

    #[tokio::test]
    async fn nodes_meet_only_if_they_share_a_secret() {
        let cases = [
            (Trust::default(), Trust::default(), Some(false)),
            (trust(&["a"], false), trust(&["a"], false), Some(false)),
            (trust(&["a"], true), trust(&["a"], false), Some(true)),
            (trust(&["a"], false), trust(&["b", "a"], true), Some(true)),
            (trust(&["b", "a"], false), trust(&["a"], false), None),
            (trust(&["a"], true), trust(&["b"], true), None),
            (Trust::default(), trust(&["a"], false), None),
            (trust(&["a"], false), Trust::default(), None),
        ];
        for (number, (caller, called, expected)) in cases.into_iter().enumerate() {
            assert_eq!(
                meet(&caller, &called, pair().await).await,
                [expected; 2],
                "case {number}"
            );
        }
    }

    #[tokio::test]
    async fn one_who_sits_between_two_nodes_cannot_pass_their_proofs_on() {
        let ((near, mut left), (mut right, far)) = (pair().await, pair().await);
        let between = async {
            let mut terms = Terms::default();
            left.read_exact(&mut terms).await.unwrap();
            right.write_all(&terms).await.unwrap();
            right.read_exact(&mut terms).await.unwrap();
            left.write_all(&terms).await.unwrap();
            let mut left = acceptor().accept(left).await.unwrap();
            let name = right.peer_addr().unwrap().ip().into();
            let mut right = connector().connect(name, right).await.unwrap();
            drop(tokio::io::copy_bidirectional(&mut left, &mut right).await);
        };
        let node = trust(&["a"], true);
        assert_eq!(
            tokio::join!(meet(&node, &node, (near, far)), between).0,
            [None; 2]
        );
    }
}
