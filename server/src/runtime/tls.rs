//! TLS for clients: certificates that follow their files, and handshakes.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;
use std::{fs, io};

use tokio::net::TcpStream;
use tokio::sync::{Mutex, watch};
use tokio::task::{spawn_blocking, yield_now};
use tokio_rustls::LazyConfigAcceptor;
use tokio_rustls::rustls::crypto::{self, CryptoProvider};
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::rustls::server::{Acceptor, NoServerSessionStorage, WebPkiClientVerifier};
use tokio_rustls::rustls::{RootCertStore, ServerConfig};

use super::Socket;

const RELOAD_INTERVAL: Duration = Duration::from_secs(1);
const COMMON_NAME: [u64; 4] = [2, 5, 4, 3];

#[expect(
    deprecated,
    reason = "ring has no post-quantum key exchange, but builds in seconds with only a C compiler"
)]
pub(crate) fn cryptography() -> Arc<CryptoProvider> {
    crypto::ring::default_provider().into()
}

/// It never quotes the file, which may hold a secret.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("cannot use {file} as {setting}: {problem}")]
pub struct FileError {
    setting: &'static str,
    file: String,
    problem: String,
}

impl FileError {
    pub(crate) fn new(setting: &'static str, path: &Path, problem: impl ToString) -> Self {
        // What names no file may be the secret itself, given in the place of its path.
        let file = match path.symlink_metadata() {
            Ok(_) => format!("{path:?}"),
            Err(_) => "the path that is given".to_owned(),
        };
        Self {
            setting,
            file,
            problem: problem.to_string(),
        }
    }
}

#[derive(Debug, Clone)]
pub(crate) struct TlsFiles {
    pub certificate: PathBuf,
    pub key: PathBuf,
    pub client_authorities: Option<PathBuf>,
}

/// Whether a handshake succeeds without one. It is asked for only if there are authorities.
#[derive(Debug, Clone, Copy)]
pub(crate) enum ClientCertificate {
    Optional,
    Required,
}

/// The bytes of one of the files.
#[derive(PartialEq)]
struct Pem {
    setting: &'static str,
    path: PathBuf,
    bytes: Vec<u8>,
}

#[derive(PartialEq)]
struct Contents {
    certificate: Pem,
    key: Pem,
    client_authorities: Option<Pem>,
}

/// For each kind of [`ClientCertificate`].
type Configs = [Arc<ServerConfig>; 2];

/// Those in force. A handshake takes the latest, and a connection keeps what it began with.
#[derive(Debug, Clone)]
pub(crate) struct Certificates(watch::Receiver<Configs>);

impl Pem {
    fn read(setting: &'static str, path: &Path) -> Result<Self, FileError> {
        let mut pem = Self {
            setting,
            path: path.to_owned(),
            bytes: Vec::new(),
        };
        let text = fs::read(path).map_err(|error| pem.error(error))?;
        pem.bytes = text
            .strip_prefix("\u{feff}".as_bytes())
            .unwrap_or(&text)
            .to_vec();
        Ok(pem)
    }

    fn error(&self, problem: impl ToString) -> FileError {
        FileError::new(self.setting, &self.path, problem)
    }

    fn certificates(&self) -> Result<Vec<CertificateDer<'static>>, FileError> {
        let all: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(&self.bytes).collect();
        let all = all.ok().filter(|it| !it.is_empty());
        all.ok_or_else(|| {
            self.error("expected certificates in PEM, each from BEGIN CERTIFICATE to its END")
        })
    }
}

impl TlsFiles {
    fn read(&self) -> Result<Contents, FileError> {
        let authorities = self.client_authorities.as_ref();
        Ok(Contents {
            certificate: Pem::read("tls-cert", &self.certificate)?,
            key: Pem::read("tls-key", &self.key)?,
            client_authorities: authorities
                .map(|it| Pem::read("tls-client-ca", it))
                .transpose()?,
        })
    }
}

impl Contents {
    fn configs(&self) -> Result<Configs, FileError> {
        Ok([
            self.config(ClientCertificate::Optional)?,
            self.config(ClientCertificate::Required)?,
        ])
    }

    fn config(&self, wanted: ClientCertificate) -> Result<Arc<ServerConfig>, FileError> {
        let verifier = match &self.client_authorities {
            None => WebPkiClientVerifier::no_client_auth(),
            Some(pem) => {
                let mut roots = RootCertStore::empty();
                for authority in pem.certificates()? {
                    roots.add(authority).map_err(|error| pem.error(error))?;
                }
                let verifier =
                    WebPkiClientVerifier::builder_with_provider(roots.into(), cryptography());
                let verifier = match wanted {
                    ClientCertificate::Optional => verifier.allow_unauthenticated(),
                    ClientCertificate::Required => verifier,
                };
                verifier.build().map_err(|error| pem.error(error))?
            }
        };
        let chain = self.certificate.certificates()?;
        let key = PrivateKeyDer::from_pem_slice(&self.key.bytes);
        let key = key.map_err(|_| {
            self.key
                .error("expected a private key in PEM, without a passphrase")
        })?;
        let config = ServerConfig::builder_with_provider(cryptography())
            .with_safe_default_protocol_versions()
            .expect("ring has them")
            .with_client_cert_verifier(verifier)
            .with_single_cert(chain, key);
        let mut config = config.map_err(|error| {
            self.key.error(format_args!("{error}; it has to be the key of the first certificate in tls-cert, which has to be of X.509 version 3"))
        })?;
        // Connections last long, and a resumed session would not have its certificate checked.
        config.session_storage = Arc::new(NoServerSessionStorage {});
        config.send_tls13_tickets = 0;
        Ok(config.into())
    }
}

impl Certificates {
    /// With the task that keeps them up to date.
    pub(crate) fn load(files: TlsFiles) -> Result<(Self, impl Future<Output = ()>), FileError> {
        let contents = files.read()?;
        let (sender, receiver) = watch::channel(contents.configs()?);
        Ok((Self(receiver), follow(files, Ok(contents), sender)))
    }
}

/// Files that do not fit together, as while they are being replaced, leave the old ones in force.
async fn follow(
    files: TlsFiles,
    mut last: Result<Contents, FileError>,
    configs: watch::Sender<Configs>,
) {
    loop {
        tokio::time::sleep(RELOAD_INTERVAL).await;
        let files = files.clone();
        let Ok(present) = spawn_blocking(move || files.read()).await else {
            return;
        };
        if present != last {
            match present
                .as_ref()
                .map_err(FileError::clone)
                .and_then(Contents::configs)
            {
                Ok(new) => {
                    configs.send_replace(new);
                    tracing::info!("the certificates have been reloaded");
                }
                Err(error) => tracing::warn!("{error}; the earlier certificates stay in force"),
            }
            last = present;
        }
    }
}

/// Does one thread's handshakes, if there are any to do.
#[derive(Debug)]
pub(crate) struct Doorman {
    certificates: Option<Certificates>,
    wanted: ClientCertificate,
    signing: Mutex<()>,
}

impl Doorman {
    pub(crate) fn new(certificates: Option<Certificates>, wanted: ClientCertificate) -> Self {
        Self {
            certificates,
            wanted,
            signing: Mutex::default(),
        }
    }

    /// With the common name in the client's certificate, if it has shown one. The caller bounds the wait.
    pub(crate) async fn open(&self, tcp: TcpStream) -> io::Result<(Socket, Option<String>)> {
        match &self.certificates {
            None => Ok((Socket::Plain(tcp), None)),
            // On the heap, so that an idle connection is not as large as a handshake.
            Some(certificates) => Box::pin(self.shake_hands(certificates, tcp)).await,
        }
    }

    async fn shake_hands(
        &self,
        certificates: &Certificates,
        tcp: TcpStream,
    ) -> io::Result<(Socket, Option<String>)> {
        let hello = LazyConfigAcceptor::new(Acceptor::default(), tcp).await?;
        // A signature can take a millisecond, so all other tasks get a turn between any two.
        let turn = self.signing.lock().await;
        yield_now().await;
        let config = certificates.0.borrow()[self.wanted as usize].clone();
        let handshake = hello.into_stream(config);
        drop(turn);
        let tls = handshake.await?;
        let own = tls.get_ref().1.peer_certificates().and_then(<[_]>::first);
        let nameless = || {
            io::Error::other(
                "its certificate needs exactly one common name (CN), which is its user",
            )
        };
        let name = own
            .map(|it| common_name(it).ok_or_else(nameless))
            .transpose()?;
        Ok((Socket::Tls(Box::new(tls.into())), name))
    }
}

fn common_name(certificate: &CertificateDer<'_>) -> Option<String> {
    let certificate = webpki::EndEntityCert::try_from(certificate).ok()?;
    let subject = yasna::construct_der(|it| {
        it.write_sequence(|it| it.next().write_der(certificate.subject()))
    });
    let mut names = Vec::new();
    let mut note = |attribute: yasna::BERReader<'_, '_>| {
        attribute.read_sequence(|it| {
            let (kind, value) = (it.next().read_oid()?, it.next().read_tagged_der()?);
            names.extend(
                (kind.components()[..] == COMMON_NAME).then(|| value.as_str().map(str::to_owned)),
            );
            Ok(())
        })
    };
    yasna::parse_ber(&subject, |it| {
        it.read_sequence_of(|it| it.read_set_of(&mut note))
    })
    .ok()?;
    let [name] = names.try_into().ok()?;
    name
}
