//! Asks for a password at the terminal.

use std::io::{self, Write};

use rustix::termios::{LocalModes, OptionalActions, Termios, tcgetattr, tcsetattr};
use tokio::task::spawn_blocking;

use crate::error::Error;

/// While it lives, the terminal does not show what is typed.
struct Silence {
    before: Termios,
}

impl Silence {
    fn begin() -> io::Result<Self> {
        let before = tcgetattr(io::stdin())?;
        let mut silent = before.clone();
        silent.local_modes.remove(LocalModes::ECHO);
        silent.local_modes.insert(LocalModes::ECHONL);
        tcsetattr(io::stdin(), OptionalActions::Now, &silent)?;
        Ok(Self { before })
    }
}

impl Drop for Silence {
    fn drop(&mut self) {
        // This fails only if the terminal is gone.
        let _ = tcsetattr(io::stdin(), OptionalActions::Now, &self.before);
    }
}

pub async fn new_password() -> Result<String, Error> {
    let _silence = Silence::begin().map_err(Error::Terminal)?;
    let password = ask("New password: ").await.map_err(Error::Terminal)?;
    // A password file could not hold such a one.
    if password.is_empty() || password.trim() != password {
        return Err(Error::BlankPassword);
    }
    match ask("Once more: ").await.map_err(Error::Terminal)? == password {
        true => Ok(password),
        false => Err(Error::PasswordsDiffer),
    }
}

async fn ask(question: &str) -> io::Result<String> {
    io::stderr().write_all(question.as_bytes())?;
    let line = spawn_blocking(|| io::stdin().lines().next()).await?;
    Ok(line.transpose()?.unwrap_or_default())
}
