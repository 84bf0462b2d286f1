//! Servers that demand TLS or a login, and ways to get into them.

use std::fs;
use std::path::Path;
use std::sync::Arc;

use corewood_tools::{Connection, Error, Login, Mechanism, Options, Tls};
use tokio_rustls::rustls::ClientConfig;

use super::pki::Pki;
use super::{Server, Session, Setup, dial};

pub const ADMIN: &str = "admin";

pub fn password_of(user: &str) -> String {
    format!("sesame-{user}-7c1e")
}

impl Setup {
    /// Writes a file in the home directory, and gives its path as the flag `--name`.
    pub fn with_file(self, name: &'static str, contents: impl AsRef<[u8]>) -> Self {
        let path = self.home().join(name);
        fs::write(&path, contents).unwrap();
        self.set(name, path.to_str().unwrap())
    }

    /// Takes passwords. [`Server::connect`] then logs in as [`ADMIN`]. The time to log in is longer
    /// than any test, so that it never explains a close.
    pub fn with_auth(mut self) -> Self {
        self.client.login = Some(login(ADMIN));
        self.with_file("admin-password-file", password_of(ADMIN))
            .set("auth", "password")
            .set("login-timeout", "10m")
    }

    /// Has a certificate from `pki`, which [`Server::connect`] then trusts.
    pub fn with_tls(mut self, pki: &Pki) -> Self {
        let (certificate, key) = pki.issue("server");
        self.client.tls = Some(trusting(pki, None));
        self.authority = Some(pki.authority());
        self.with_file("tls-cert", fs::read(certificate).unwrap())
            .with_file("tls-key", fs::read(key).unwrap())
    }

    /// As [`Self::with_tls`], with an authority of its own.
    pub fn with_any_tls(self) -> Self {
        let pki = Pki::new(self.home());
        self.with_tls(&pki)
    }

    /// For a bare socket, if the server has TLS.
    pub fn tls_config(&self) -> Option<Arc<ClientConfig>> {
        Some(dial::tls_config(self.authority.as_ref()?, None))
    }

    /// Takes the certificates of `pki` as logins, and has `ways` for its `auth`.
    pub fn with_client_certificates(self, pki: &Pki, ways: &str) -> Self {
        self.with_tls(pki)
            .set("tls-client-ca", pki.authority().to_str().unwrap())
            .set("auth", ways)
    }
}

pub fn login(user: &str) -> Login {
    Login::new(Mechanism::Plain, user, &password_of(user))
}

/// Trusts `pki`, and shows `identity`: a certificate and its key.
pub fn trusting(pki: &Pki, identity: Option<(&Path, &Path)>) -> Tls {
    Tls::load(Some(&pki.authority()), identity).unwrap()
}

impl Server {
    /// Those of a client that can reach the server, and shows `login`.
    pub fn options(&self, login: Option<Login>) -> Options {
        Options {
            login,
            ..self.setup().client.clone()
        }
    }

    pub async fn try_connect(&self, options: &Options) -> Result<Session, Error> {
        let connection = Connection::connect(self.address(), options).await?;
        Ok(Session { connection })
    }

    pub async fn log_in(&self, user: &str) -> Session {
        let options = self.options(Some(login(user)));
        self.try_connect(&options).await.unwrap()
    }

    /// A connection on which nothing has been said.
    pub async fn stranger(&self) -> Session {
        let options = self.options(None);
        let connection = Connection::connect_raw(self.address(), &options).await;
        Session {
            connection: connection.unwrap(),
        }
    }
}
