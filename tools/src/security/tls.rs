//! Whom a client trusts, and the certificate that it shows.

use std::fmt::{self, Display};
use std::path::Path;
use std::sync::Arc;
use std::{fs, io};

use tokio::io::BufReader;
use tokio::net::TcpStream;
use tokio_rustls::rustls::crypto::{CryptoProvider, ring};
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use tokio_rustls::rustls::{self, AlertDescription, CertificateError, ClientConfig, RootCertStore};
use tokio_rustls::{TlsConnector, client};

use crate::Error;

/// Left to itself, rustls makes a system call for every 4 KiB.
const READ_BYTES: usize = 64 << 10;

pub(crate) type TlsStream = client::TlsStream<BufReader<TcpStream>>;

/// The settings for TLS. A broker's certificate has to name the host by which it is reached.
#[derive(Clone)]
pub struct Tls(TlsConnector);

/// One of the files, with what it is for. No error quotes it, as it may hold a key.
struct Pem<'a> {
    role: &'static str,
    path: &'a Path,
}

impl Tls {
    /// Trusts `authorities`, or else those of the system. `identity` is a certificate and its key.
    /// All files are in PEM.
    pub fn load(
        authorities: Option<&Path>,
        identity: Option<(&Path, &Path)>,
    ) -> Result<Self, Error> {
        let roots = match authorities {
            Some(path) => Pem::new("the authorities to trust", path).roots()?,
            None => system_roots()?,
        };
        let builder = ClientConfig::builder_with_provider(cryptography())
            .with_safe_default_protocol_versions()
            .expect("ring has them")
            .with_root_certificates(roots);
        let config = match identity {
            None => builder.with_no_client_auth(),
            Some((certificate, key)) => {
                let chain = Pem::new("the client's certificate", certificate).certificates()?;
                let key = Pem::new("the client's key", key);
                let config = builder.with_client_auth_cert(chain, key.key()?);
                config.map_err(|cause| {
                    key.error(format_args!(
                        "{cause}; it has to be the key of the first certificate in \
                         {certificate:?}, which has to be of X.509 version 3"
                    ))
                })?
            }
        };
        Ok(Self(Arc::new(config).into()))
    }

    /// Shakes hands with the broker at `HOST:PORT`. The caller bounds the wait.
    pub(crate) async fn open(&self, address: &str, stream: TcpStream) -> io::Result<TlsStream> {
        let host = address.rsplit_once(':').map_or(address, |(host, _)| host);
        let name = ServerName::try_from(host.trim_matches(['[', ']']).to_owned());
        let name = name.map_err(io::Error::other)?;
        let stream = BufReader::with_capacity(READ_BYTES, stream);
        // On the heap, so that no future that may have to connect is as large as a handshake.
        Box::pin(self.0.connect(name, stream)).await
    }
}

impl fmt::Debug for Tls {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("Tls")
    }
}

#[expect(deprecated, reason = "it is the provider that the server builds with")]
fn cryptography() -> Arc<CryptoProvider> {
    ring::default_provider().into()
}

fn system_roots() -> Result<RootCertStore, Error> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    match roots.is_empty() {
        true => Err(Error::NoAuthorities),
        false => Ok(roots),
    }
}

impl<'a> Pem<'a> {
    fn new(role: &'static str, path: &'a Path) -> Self {
        Self { role, path }
    }

    fn read(&self) -> Result<Vec<u8>, Error> {
        let text = fs::read(self.path).map_err(|cause| self.error(cause))?;
        let bare = text.strip_prefix("\u{feff}".as_bytes());
        Ok(bare.unwrap_or(&text).to_vec())
    }

    fn certificates(&self) -> Result<Vec<CertificateDer<'static>>, Error> {
        let all: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(&self.read()?).collect();
        let all = all.ok().filter(|all| !all.is_empty());
        all.ok_or_else(|| self.error("expected PEM, from BEGIN CERTIFICATE to END CERTIFICATE"))
    }

    fn roots(&self) -> Result<RootCertStore, Error> {
        let mut roots = RootCertStore::empty();
        for authority in self.certificates()? {
            roots.add(authority).map_err(|cause| self.error(cause))?;
        }
        Ok(roots)
    }

    fn key(&self) -> Result<PrivateKeyDer<'static>, Error> {
        let key = PrivateKeyDer::from_pem_slice(&self.read()?);
        key.map_err(|_| self.error("expected a private key in PEM, without a passphrase"))
    }

    fn error(&self, problem: impl Display) -> Error {
        Error::File {
            role: self.role,
            path: self.path.to_owned(),
            problem: problem.to_string(),
        }
    }
}

/// What to do about a failure of TLS.
pub(crate) fn remedy(cause: &rustls::Error) -> &'static str {
    use AlertDescription as Alert;
    use CertificateError as Fault;
    use rustls::Error::{AlertReceived, InvalidCertificate, InvalidMessage};

    match cause {
        InvalidCertificate(Fault::UnknownIssuer | Fault::BadSignature) => {
            "trust the authority that signed the broker's certificate"
        }
        InvalidCertificate(Fault::NotValidForName | Fault::NotValidForNameContext { .. }) => {
            "reach the broker, and have it advertise itself, by a name that its certificate has"
        }
        InvalidCertificate(_) => {
            "check this machine's clock, and that the broker has a current certificate for a \
             server, not that of an authority"
        }
        AlertReceived(Alert::CertificateRequired) => "show a client certificate",
        AlertReceived(
            Alert::BadCertificate
            | Alert::CertificateExpired
            | Alert::CertificateUnknown
            | Alert::DecryptError
            | Alert::UnknownCA
            | Alert::UnsupportedCertificate,
        ) => "show a current client certificate from an authority that the broker trusts",
        InvalidMessage(_) => "check that the port serves TLS",
        _ => "see the broker's log",
    }
}
