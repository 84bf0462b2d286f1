//! What keeps strangers out, from the files that the settings name.

use std::fs;
use std::path::Path;
use std::sync::Arc;

use corewood_wire::access::secrets_in;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;

use super::DaemonError;
use crate::cluster::Trust;
use crate::runtime::{Certificates, FileError, TlsFiles};
use crate::services::access::Access;
use crate::settings::Settings;

/// Whoever can pose as a node gets something to guess the secret against, at leisure.
const CLUSTER_SECRET_BYTES_MIN: usize = 32;

pub(super) struct Guard {
    pub access: Arc<Access>,
    pub trust: Trust,
    pub certificates: Option<Certificates>,
    /// Keeps those up to date.
    pub reloading: Option<BoxFuture<'static, ()>>,
}

/// The secrets in a file, if `fit` accepts them. An error quotes none.
fn read(
    setting: &'static str,
    path: &Path,
    expected: &str,
    fit: fn(&[String]) -> bool,
) -> Result<Vec<String>, DaemonError> {
    let failure = |problem: String| DaemonError::from(FileError::new(setting, path, problem));
    let text = fs::read_to_string(path).map_err(|error| failure(error.to_string()))?;
    let secrets = Vec::from_iter(secrets_in(&text).map(str::to_owned));
    fit(&secrets)
        .then_some(secrets)
        .ok_or_else(|| failure(format!("expected {expected}")))
}

impl Guard {
    pub(super) fn load(settings: &Settings) -> Result<Self, DaemonError> {
        let password = settings.admin_password_file.as_ref().map(|path| {
            read(
                "admin-password-file",
                path,
                "one line, with the password",
                |it| it.len() == 1,
            )
        });
        let secrets = settings.cluster_secret_file.as_ref().map(|path| {
            let expected = "lines of 32 characters or more; make one with `openssl rand -hex 32`";
            read("cluster-secret-file", path, expected, |all| {
                !all.is_empty() && all.iter().all(|it| it.len() >= CLUSTER_SECRET_BYTES_MIN)
            })
        });
        let files = settings.tls_cert.clone().zip(settings.tls_key.clone());
        let files = files.map(|(certificate, key)| TlsFiles {
            certificate,
            key,
            client_authorities: settings.tls_client_ca.clone(),
        });
        let (certificates, reloading) = files.map(Certificates::load).transpose()?.unzip();
        Ok(Self {
            access: Access::new(
                settings,
                password.transpose()?.as_ref().map(|it| it[0].as_str()),
            )
            .into(),
            trust: secrets
                .transpose()?
                .map(|it| Trust::new(&it, settings.cluster_encrypt))
                .unwrap_or_default(),
            reloading: reloading.map(FutureExt::boxed),
            certificates,
        })
    }
}
