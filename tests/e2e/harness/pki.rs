//! A certificate authority for one test, made with the `openssl` command.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering};

/// Gives each certificate files of its own, and each authority a name of its own.
static SERIAL: AtomicUsize = AtomicUsize::new(0);

/// Several may share a directory, and none trusts another.
#[derive(Debug)]
pub struct Pki {
    directory: PathBuf,
    certificate: PathBuf,
    key: PathBuf,
}

impl Pki {
    pub fn new(directory: &Path) -> Self {
        fs::create_dir_all(directory).unwrap();
        let name = format!("authority-{}", SERIAL.fetch_add(1, Ordering::Relaxed));
        let mut command = request(&name);
        command.args(["-addext", "basicConstraints=critical,CA:TRUE"]);
        command.args(["-addext", "keyUsage=critical,keyCertSign"]);
        let (certificate, key) = make(command, directory);
        Self {
            directory: directory.to_owned(),
            certificate,
            key,
        }
    }

    /// The authority's own certificate.
    pub fn authority(&self) -> PathBuf {
        self.certificate.clone()
    }

    /// A new certificate and its key, for a client or for a server at localhost or 127.0.0.1.
    pub fn issue(&self, common_name: &str) -> (PathBuf, PathBuf) {
        let mut command = request(common_name);
        command.arg("-CA").arg(&self.certificate);
        command.arg("-CAkey").arg(&self.key);
        command.args(["-addext", "basicConstraints=critical,CA:FALSE"]);
        command.args(["-addext", "extendedKeyUsage=serverAuth,clientAuth"]);
        command.args(["-addext", "subjectAltName=DNS:localhost,IP:127.0.0.1"]);
        make(command, &self.directory)
    }
}

fn request(common_name: &str) -> Command {
    let mut command = Command::new("openssl");
    // The machine's configuration would add extensions of its own.
    command.args(["req", "-x509", "-config", "/dev/null", "-days", "2"]);
    command.args(["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"]);
    command.args(["-noenc", "-utf8", "-subj", &format!("/CN={common_name}")]);
    command
}

fn make(mut command: Command, directory: &Path) -> (PathBuf, PathBuf) {
    let serial = SERIAL.fetch_add(1, Ordering::Relaxed);
    let certificate = directory.join(format!("pki-{serial}.crt"));
    let key = certificate.with_extension("key");
    command.arg("-out").arg(&certificate);
    command.arg("-keyout").arg(&key);
    let output = command.output().expect("the tests need OpenSSL 3");
    let complaint = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{command:?}: {complaint}");
    (certificate, key)
}
