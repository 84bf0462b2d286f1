//! Logging in with a password: by SASL, or as it is.
//!
//! A user who does not exist gets the same answers, after the same work, as one whose password is
//! wrong.

use corewood_wire::access::ScramHash;
use corewood_wire::kafka::sasl::PLAIN;
use corewood_wire::scram::{Challenge, Credential, Hello, ITERATIONS, ScramError};
use tokio::task::spawn_blocking;

use super::{Access, User};
use crate::cluster::policy::Policy;
use crate::runtime::random_bytes;
use crate::settings::Way;

/// None names the user, since a password is sometimes typed in that place.
#[derive(Debug, Clone, Copy, thiserror::Error)]
pub(crate) enum LoginError {
    #[error("the user's name or password is wrong")]
    Wrong,
    #[error(
        "a message of the mechanism is malformed, or asks for channel binding or for another identity"
    )]
    Malformed,
}

impl From<ScramError> for LoginError {
    fn from(error: ScramError) -> Self {
        match error {
            ScramError::Malformed => Self::Malformed,
            ScramError::WrongProof => Self::Wrong,
        }
    }
}

/// Which message of the client's is due.
#[derive(Debug)]
pub(crate) enum Exchange {
    Plain,
    Hello(ScramHash),
    Proof(Box<(User, Challenge)>),
}

/// Each has the server's message.
#[derive(Debug)]
pub(crate) enum Step {
    More(Exchange, String),
    Done(User, String),
}

/// The name and the password of a message of PLAIN. Nobody may act for another.
pub(crate) fn parse_plain(message: &[u8]) -> Option<(&[u8], &[u8])> {
    match Vec::from_iter(message.splitn(4, |&byte| byte == 0))[..] {
        [identity, user, password] if identity.is_empty() || identity == user => {
            Some((user, password))
        }
        _ => None,
    }
}

impl Access {
    /// The SASL mechanisms that are offered, by name.
    pub(crate) fn mechanisms(&self) -> impl Iterator<Item = (&'static str, Exchange)> {
        self.ways.iter().filter_map(|way| match *way {
            Way::Plain => Some((PLAIN, Exchange::Plain)),
            Way::Scram(hash) => Some((hash.name(), Exchange::Hello(hash))),
            Way::Certificate | Way::AccessKey => None,
        })
    }

    pub(crate) async fn step(
        &self,
        policy: &Policy,
        exchange: Exchange,
        message: &[u8],
    ) -> Result<Step, LoginError> {
        match exchange {
            Exchange::Plain => {
                let (user, password) = parse_plain(message).ok_or(LoginError::Malformed)?;
                let user = self.check_password(policy, user, password).await?;
                Ok(Step::Done(user, String::new()))
            }
            Exchange::Hello(hash) => {
                let hello = Hello::parse(message)?;
                let account = self.account(policy, &hello.user);
                let known = account.and_then(|it| it.credentials.get(&hash));
                let credential = known
                    .cloned()
                    .unwrap_or(self.decoy(policy, &hello.user, hash));
                let user =
                    User::ByPassword(hello.user.as_str().into(), account.map_or(0, |it| it.since));
                let (challenge, reply) = hello.challenge(credential, &random_bytes());
                Ok(Step::More(Exchange::Proof((user, challenge).into()), reply))
            }
            Exchange::Proof(awaited) => {
                let (user, challenge) = *awaited;
                Ok(Step::Done(user, challenge.verify(message)?))
            }
        }
    }

    /// Against the first of the user's credentials. The caller bounds the wait.
    pub(crate) async fn check_password(
        &self,
        policy: &Policy,
        user: &[u8],
        password: &[u8],
    ) -> Result<User, LoginError> {
        let user = str::from_utf8(user).or(Err(LoginError::Malformed))?;
        let account = self.account(policy, user);
        let known = account.and_then(|it| it.credentials.values().next());
        let credential = known
            .cloned()
            .unwrap_or(self.decoy(policy, user, ScramHash::Sha256));
        let (turn, password) = (
            self.checking.clone().acquire_owned().await,
            password.to_vec(),
        );
        match spawn_blocking(move || (credential.accepts(&password), drop(turn))).await {
            Ok((true, ())) => Ok(User::ByPassword(
                user.into(),
                account.map_or(0, |it| it.since),
            )),
            _ => Err(LoginError::Wrong),
        }
    }

    /// One that no password fits, with a salt that stays the same as a real one does.
    fn decoy(&self, policy: &Policy, user: &str, hash: ScramHash) -> Credential {
        let salt = hash.sign(
            policy.decoy_key().unwrap_or(&self.decoy_key),
            user.as_bytes(),
        );
        Credential::new(
            hash,
            &random_bytes(),
            &salt[..self.decoy_key.len()],
            *ITERATIONS.start(),
        )
    }
}
