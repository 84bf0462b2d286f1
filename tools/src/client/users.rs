//! Manages users, which a broker knows by their SCRAM credentials.

use bytes::Bytes;
use corewood_wire::access::ScramHash;
use corewood_wire::kafka::administer_keys::AdministerKeysRequest;
use corewood_wire::kafka::scram_credentials::{
    AlterUserScramCredentialsRequest, DescribeUserScramCredentialsRequest, ScramCredentialDeletion,
    ScramCredentialUpsertion, UserName,
};
use corewood_wire::kafka::{ApiKey, ErrorCode, Str};
use corewood_wire::scram::ITERATIONS;

use super::{Client, only};
use crate::Error;
use crate::error::check;
use crate::security::entropy;

/// Somebody who has a password.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct User {
    pub name: Str,
    /// Those with which the password is stored.
    pub hashes: Vec<ScramHash>,
}

impl Client {
    /// In order of name.
    pub async fn users(&mut self) -> Result<Vec<User>, Error> {
        let mut users = self.describe_users(Vec::new()).await?;
        users.sort_by(|one, other| one.name.cmp(&other.name));
        Ok(users)
    }

    pub async fn user(&mut self, name: &str) -> Result<Option<User>, Error> {
        let name = Str::copied(name);
        Ok(self.describe_users(vec![UserName { name }]).await?.pop())
    }

    /// Stores a password with every hash, for a user who need not exist. It is sent only salted.
    pub async fn set_password(&mut self, user: &str, password: &str) -> Result<(), Error> {
        let upsertions = ScramHash::ALL.iter().map(|hash| {
            let (salt, iterations) = (entropy(), *ITERATIONS.start());
            let salted = hash.salt_password(password.as_bytes(), &salt, iterations);
            ScramCredentialUpsertion {
                name: Str::copied(user),
                mechanism: hash.code(),
                iterations: iterations.cast_signed(),
                salt: Bytes::copy_from_slice(&salt),
                salted_password: salted.into(),
            }
        });
        let action = format!("set the password of user {user}");
        self.alter_user(&[], &Vec::from_iter(upsertions), &action)
            .await
    }

    /// Sets the key with which `user` signs requests to Corewood's RocketMQ listener, or takes it
    /// away. The broker needs the key itself, so only TLS hides it on its way.
    pub async fn set_secret_key(&mut self, user: &str, key: Option<&str>) -> Result<(), Error> {
        let request = AdministerKeysRequest {
            user: Str::copied(user),
            secret_key: key.map(|key| Bytes::copy_from_slice(key.as_bytes())),
        };
        let response = self.call(&request).await?;
        let verb = if key.is_some() { "set" } else { "remove" };
        let action = format_args!("{verb} the secret key of user {user}");
        check(
            response.error_code,
            response.error_message.as_deref(),
            action,
        )
    }

    /// The rules and quotas that name the user stay.
    pub async fn delete_user(&mut self, user: &User) -> Result<(), Error> {
        let deletions = user.hashes.iter().map(|hash| ScramCredentialDeletion {
            name: user.name.clone(),
            mechanism: hash.code(),
        });
        let action = format!("delete user {}", user.name);
        self.alter_user(&Vec::from_iter(deletions), &[], &action)
            .await
    }

    async fn describe_users(&mut self, names: Vec<UserName>) -> Result<Vec<User>, Error> {
        let request = DescribeUserScramCredentialsRequest { users: Some(names) };
        let response = self.call(&request).await?;
        let message = response.error_message.as_deref();
        check(response.error_code, message, format_args!("look up users"))?;
        let mut users = Vec::new();
        for found in response.results {
            if found.error_code == ErrorCode::RESOURCE_NOT_FOUND {
                continue;
            }
            let action = format_args!("look up user {}", found.user);
            check(found.error_code, found.error_message.as_deref(), action)?;
            let infos = found.credential_infos.iter();
            let hashes = infos.filter_map(|info| ScramHash::from_code(info.mechanism));
            let (name, mut hashes) = (found.user, Vec::from_iter(hashes));
            hashes.sort_unstable();
            users.push(User { name, hashes });
        }
        Ok(users)
    }

    /// Makes the changes at once where it can. Kafka takes one for a user in each request.
    async fn alter_user(
        &mut self,
        deletions: &[ScramCredentialDeletion],
        upsertions: &[ScramCredentialUpsertion],
        action: &str,
    ) -> Result<(), Error> {
        match self.alter_credentials(deletions, upsertions, action).await {
            Err(error) if error.code() == Some(ErrorCode::DUPLICATE_RESOURCE) => {}
            outcome => return outcome,
        }
        for deletion in deletions.chunks(1) {
            self.alter_credentials(deletion, &[], action).await?;
        }
        for upsertion in upsertions.chunks(1) {
            self.alter_credentials(&[], upsertion, action).await?;
        }
        Ok(())
    }

    async fn alter_credentials(
        &mut self,
        deletions: &[ScramCredentialDeletion],
        upsertions: &[ScramCredentialUpsertion],
        action: &str,
    ) -> Result<(), Error> {
        let request = AlterUserScramCredentialsRequest {
            deletions: deletions.to_vec(),
            upsertions: upsertions.to_vec(),
        };
        let results = self.call(&request).await?.results;
        let altered = only(results, ApiKey::AlterUserScramCredentials)?;
        let message = altered.error_message.as_deref();
        check(altered.error_code, message, format_args!("{action}"))
    }
}
