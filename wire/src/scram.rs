//! Both sides of SCRAM (RFC 5802), as Kafka's clients speak it: without channel binding, and with
//! names and passwords taken as they are, not normalised.
//!
//! ```text
//! client  n,,n=USER,r=CLIENT NONCE                      Prover::hello     Hello::parse
//! server  r=BOTH NONCES,s=SALT,i=ITERATIONS             Prover::prove     Hello::challenge
//! client  c=biws,r=BOTH NONCES,p=PROOF                                    Challenge::verify
//! server  v=SIGNATURE                                   Signature::check
//! ```
//!
//! Nothing here that holds a key shows it in its `Debug` text.

use std::fmt;
use std::num::NonZeroU32;
use std::ops::RangeInclusive;

use base64::prelude::{BASE64_STANDARD as BASE64, Engine};
use ring::{digest, hmac, pbkdf2};
use serde::{Deserialize, Serialize};
use subtle::ConstantTimeEq;

use crate::access::ScramHash;

/// Fewer would be cheap to guess against, and more would be costly to check. These are Kafka's.
pub const ITERATIONS: RangeInclusive<u32> = 4096..=16_384;
/// A client does no more work than this for any server.
const CLIENT_ITERATIONS_MAX: u32 = 1 << 20;

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum ScramError {
    #[error("a SCRAM message is malformed, or asks for channel binding or for another identity")]
    Malformed,
    #[error("the other side does not know the password")]
    WrongProof,
}

impl ScramHash {
    fn algorithm(self) -> hmac::Algorithm {
        match self {
            Self::Sha256 => hmac::HMAC_SHA256,
            Self::Sha512 => hmac::HMAC_SHA512,
        }
    }

    /// The size of a salted password, and of each key.
    pub fn bytes(self) -> usize {
        self.algorithm().digest_algorithm().output_len()
    }

    /// This takes milliseconds, by design.
    pub fn salt_password(self, password: &[u8], salt: &[u8], iterations: u32) -> Vec<u8> {
        let algorithm = match self {
            Self::Sha256 => pbkdf2::PBKDF2_HMAC_SHA256,
            Self::Sha512 => pbkdf2::PBKDF2_HMAC_SHA512,
        };
        let iterations = NonZeroU32::new(iterations).unwrap_or(NonZeroU32::MIN);
        let mut salted = vec![0; self.bytes()];
        pbkdf2::derive(algorithm, iterations, salt, password, &mut salted);
        salted
    }

    pub fn sign(self, key: &[u8], message: &[u8]) -> Vec<u8> {
        hmac::sign(&hmac::Key::new(self.algorithm(), key), message)
            .as_ref()
            .to_vec()
    }

    fn digest(self, bytes: &[u8]) -> Vec<u8> {
        digest::digest(self.algorithm().digest_algorithm(), bytes)
            .as_ref()
            .to_vec()
    }
}

/// What a server keeps of a password. It is stored, so its fields never change.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Credential {
    hash: ScramHash,
    salt: Vec<u8>,
    iterations: u32,
    stored_key: Vec<u8>,
    server_key: Vec<u8>,
}

impl Credential {
    pub fn new(hash: ScramHash, salted_password: &[u8], salt: &[u8], iterations: u32) -> Self {
        Self {
            stored_key: hash.digest(&hash.sign(salted_password, b"Client Key")),
            server_key: hash.sign(salted_password, b"Server Key"),
            salt: salt.to_vec(),
            hash,
            iterations,
        }
    }

    pub fn of_password(hash: ScramHash, password: &[u8], salt: &[u8], iterations: u32) -> Self {
        Self::new(
            hash,
            &hash.salt_password(password, salt, iterations),
            salt,
            iterations,
        )
    }

    pub fn hash(&self) -> ScramHash {
        self.hash
    }

    pub fn iterations(&self) -> u32 {
        self.iterations
    }

    /// Something that only those who have this can know, and that tells nothing about it.
    pub fn secret(&self) -> Vec<u8> {
        self.hash.sign(&self.server_key, b"Corewood Secret")
    }

    /// For a password that has come in the clear. This takes milliseconds.
    pub fn accepts(&self, password: &[u8]) -> bool {
        let other = Self::of_password(self.hash, password, &self.salt, self.iterations);
        other.stored_key.ct_eq(&self.stored_key).into()
    }
}

/// The client's first message.
#[derive(Debug)]
pub struct Hello {
    pub user: String,
    header: String,
    bare: String,
    nonce: String,
}

/// The server, waiting for the client's proof.
#[derive(Debug)]
pub struct Challenge {
    credential: Credential,
    binding: String,
    nonce: String,
    /// The first two messages.
    transcript: String,
}

/// The value of the next attribute, which has to be `name`.
fn take<'a>(
    attributes: &mut impl Iterator<Item = &'a str>,
    name: &str,
) -> Result<&'a str, ScramError> {
    let value = attributes.next().and_then(|it| it.strip_prefix(name));
    value
        .filter(|it| !it.is_empty())
        .ok_or(ScramError::Malformed)
}

fn text(message: &[u8]) -> Result<&str, ScramError> {
    str::from_utf8(message).or(Err(ScramError::Malformed))
}

fn decode(text: &str) -> Result<Vec<u8>, ScramError> {
    BASE64.decode(text).or(Err(ScramError::Malformed))
}

fn escape(name: &str) -> String {
    name.replace('=', "=3D").replace(',', "=2C")
}

fn exclusive_or(left: &[u8], right: &[u8]) -> Vec<u8> {
    left.iter()
        .zip(right)
        .map(|(left, right)| left ^ right)
        .collect()
}

impl Hello {
    pub fn parse(message: &[u8]) -> Result<Self, ScramError> {
        let [binding, identity, bare] = Vec::from_iter(text(message)?.splitn(3, ','))[..] else {
            return Err(ScramError::Malformed);
        };
        let attributes = &mut bare.split(',');
        let (name, nonce) = (take(attributes, "n=")?, take(attributes, "r=")?);
        let user = name.replace("=2C", ",").replace("=3D", "=");
        let is_own = identity.is_empty() || identity.strip_prefix("a=") == Some(name);
        if !matches!(binding, "n" | "y") || !is_own || escape(&user) != name {
            return Err(ScramError::Malformed);
        }
        Ok(Self {
            header: format!("{binding},{identity},"),
            bare: bare.to_owned(),
            nonce: nonce.to_owned(),
            user,
        })
    }

    /// Gives the server's first message. `entropy` has to be fresh.
    pub fn challenge(self, credential: Credential, entropy: &[u8]) -> (Challenge, String) {
        let nonce = self.nonce + &BASE64.encode(entropy);
        let salt = BASE64.encode(&credential.salt);
        let message = format!("r={nonce},s={salt},i={}", credential.iterations);
        let challenge = Challenge {
            binding: BASE64.encode(self.header),
            transcript: format!("{},{message}", self.bare),
            credential,
            nonce,
        };
        (challenge, message)
    }
}

impl Challenge {
    /// Gives the server's last message, if the client's shows that it has the password.
    pub fn verify(self, message: &[u8]) -> Result<String, ScramError> {
        let (claim, proof) = text(message)?
            .rsplit_once(",p=")
            .ok_or(ScramError::Malformed)?;
        let attributes = &mut claim.split(',');
        // Before 2.6.1, librdkafka puts its own nonce in front once more.
        if take(attributes, "c=")? != self.binding
            || !take(attributes, "r=")?.ends_with(&self.nonce)
        {
            return Err(ScramError::Malformed);
        }
        let Credential {
            hash,
            stored_key,
            server_key,
            ..
        } = self.credential;
        let (signed, proof) = (format!("{},{claim}", self.transcript), decode(proof)?);
        let client_key = exclusive_or(&proof, &hash.sign(&stored_key, signed.as_bytes()));
        match proof.len() == hash.bytes() && hash.digest(&client_key).ct_eq(&stored_key).into() {
            true => Ok(format!(
                "v={}",
                BASE64.encode(hash.sign(&server_key, signed.as_bytes()))
            )),
            false => Err(ScramError::WrongProof),
        }
    }
}

/// The client, waiting for the server's challenge.
#[derive(Debug)]
pub struct Prover {
    hash: ScramHash,
    bare: String,
    nonce: String,
}

/// What the server's last message has to say.
pub struct Signature(Vec<u8>);

impl Prover {
    /// Gives the client's first message. `entropy` has to be fresh.
    pub fn hello(hash: ScramHash, user: &str, entropy: &[u8]) -> (Self, String) {
        let nonce = BASE64.encode(entropy);
        let bare = format!("n={},r={nonce}", escape(user));
        let message = format!("n,,{bare}");
        (Self { hash, bare, nonce }, message)
    }

    /// Gives the client's last message.
    pub fn prove(
        self,
        challenge: &[u8],
        password: &[u8],
    ) -> Result<(Signature, String), ScramError> {
        let (hash, challenge) = (self.hash, text(challenge)?);
        let attributes = &mut challenge.split(',');
        let (nonce, salt) = (take(attributes, "r=")?, decode(take(attributes, "s=")?)?);
        let iterations = take(attributes, "i=")?.parse().unwrap_or(0);
        let is_sound = (*ITERATIONS.start()..=CLIENT_ITERATIONS_MAX).contains(&iterations);
        if !is_sound || !nonce.starts_with(&self.nonce) {
            return Err(ScramError::Malformed);
        }
        let salted = hash.salt_password(password, &salt, iterations);
        let credential = Credential::new(hash, &salted, &salt, iterations);
        let claim = format!("c=biws,r={nonce}");
        let signed = format!("{},{challenge},{claim}", self.bare).into_bytes();
        let client_key = hash.sign(&salted, b"Client Key");
        let proof = exclusive_or(&client_key, &hash.sign(&credential.stored_key, &signed));
        let signature = Signature(hash.sign(&credential.server_key, &signed));
        Ok((signature, format!("{claim},p={}", BASE64.encode(proof))))
    }
}

impl Signature {
    pub fn check(self, message: &[u8]) -> Result<(), ScramError> {
        let given = decode(take(&mut text(message)?.split(','), "v=")?)?;
        bool::from(given.ct_eq(&self.0))
            .then_some(())
            .ok_or(ScramError::WrongProof)
    }
}

impl fmt::Debug for Credential {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("Credential")
    }
}

impl fmt::Debug for Signature {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("Signature")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Runs an exchange in which `edit` may change the client's last message.
    fn exchange(
        hash: ScramHash,
        password: &str,
        edit: fn(String) -> String,
    ) -> Result<(), ScramError> {
        let credential = Credential::of_password(hash, b"right", b"salt", 4096);
        let (prover, first) = Prover::hello(hash, "a,b=2C", b"client");
        let hello = Hello::parse(first.as_bytes())?;
        assert_eq!(hello.user, "a,b=2C");
        let (challenge, second) = hello.challenge(credential, b"server");
        let (signature, third) = prover.prove(second.as_bytes(), password.as_bytes())?;
        signature.check(challenge.verify(edit(third).as_bytes())?.as_bytes())
    }

    #[test]
    fn only_the_right_password_passes() {
        for &hash in ScramHash::ALL {
            assert_eq!(exchange(hash, "right", |it| it), Ok(()));
            assert_eq!(
                exchange(hash, "wrong", |it| it),
                Err(ScramError::WrongProof)
            );
            let credential = Credential::of_password(hash, b"right", b"salt", 4096);
            assert!(credential.accepts(b"right") && !credential.accepts(b"righT"));
        }
    }

    #[test]
    fn a_proof_is_good_for_its_own_exchange_only() {
        let edits: [fn(String) -> String; 4] = [
            |it| it.replace(",p=", "x,p="),
            |it| it.replace("r=", "r=x"),
            |it| it.replace("biws", "eSws"),
            |it| it.split_once(",p=").unwrap().0.to_owned() + ",p=",
        ];
        for edit in edits {
            assert!(exchange(ScramHash::Sha256, "right", edit).is_err());
        }
    }

    #[test]
    fn a_server_without_the_password_is_found_out() {
        let (prover, _) = Prover::hello(ScramHash::Sha256, "a", b"abc");
        let (signature, _) = prover
            .prove(b"r=YWJjx,s=c2FsdA==,i=4096", b"right")
            .unwrap();
        assert_eq!(signature.check(b"v=AAAA"), Err(ScramError::WrongProof));
        for weak in ["r=YWJjx,s=c2FsdA==,i=1", "r=other,s=c2FsdA==,i=4096"] {
            let (prover, _) = Prover::hello(ScramHash::Sha256, "a", b"abc");
            assert!(prover.prove(weak.as_bytes(), b"right").is_err(), "{weak}");
        }
    }

    #[test]
    fn odd_first_messages_are_refused() {
        assert!(Hello::parse(b"n,a=me,n=me,r=x,tokenauth=false").is_ok());
        for odd in [
            "",
            "n,,",
            "n,,n=,r=x",
            "n,,n=a",
            "n,a=b,n=a,r=x",
            "p=tls,,n=a,r=x",
            "n,,n=a=b,r=x",
            "n,,m=1,n=a,r=x",
        ] {
            assert!(Hello::parse(odd.as_bytes()).is_err(), "{odd}");
        }
    }
}
