//! Access control, for all protocols: who a client is, what it may do, and how fast.
//!
//! Users, ACLs and quotas are the cluster's [`Policy`]. The ways to log in and the super users are
//! each node's own settings, so that no change to the policy can lock an operator out.
//!
//! | Part | Job |
//! |---|---|
//! | `sasl` | logging in with a password |
//! | `rights` | what ACLs allow |
//! | `quotas` | byte rates |
//! | `visitor` | all of that for one connection |

mod quotas;
mod rights;
mod sasl;
mod visitor;

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use corewood_wire::access::ScramHash;
use corewood_wire::scram::{Credential, ITERATIONS};
use quotas::Tabs;
pub(crate) use rights::{On, Rights};
pub(crate) use sasl::{Exchange, LoginError, Step, parse_plain};
use tokio::sync::Semaphore;
pub(crate) use visitor::{Deleted, Visitor};

use crate::cluster::policy::{Account, Policy, SecretKey};
use crate::runtime::random_bytes;
use crate::settings::{Settings, Way};

const ADMIN: &str = "admin";
/// How long a refused login waits for its answer. That slows down guessing.
pub(crate) const REFUSAL_DELAY: Duration = Duration::from_millis(100);

/// Who has logged in.
#[derive(Debug, Clone, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub(crate) enum User {
    /// With the [`Account::since`] that it has logged in to, and lasts as long as.
    ByPassword(Arc<str>, u64),
    ByCertificate(Arc<str>),
}

impl User {
    fn name(&self) -> &Arc<str> {
        let (Self::ByPassword(name, _) | Self::ByCertificate(name)) = self;
        name
    }
}

/// One for the node.
pub(crate) struct Access {
    ways: Vec<Way>,
    admin: Option<Account>,
    super_users: Vec<String>,
    /// Stands in for the policy's, until that has one.
    decoy_key: [u8; 16],
    /// Checking a password takes milliseconds, so strangers get one thread for it.
    checking: Arc<Semaphore>,
    tabs: Tabs,
}

impl Access {
    pub(crate) fn new(settings: &Settings, admin_password: Option<&str>) -> Self {
        let credentials = |password: &str| {
            let derive = |hash| {
                Credential::of_password(
                    hash,
                    password.as_bytes(),
                    &random_bytes(),
                    *ITERATIONS.start(),
                )
            };
            ScramHash::ALL
                .iter()
                .map(|&hash| (hash, derive(hash)))
                .collect()
        };

        Self {
            ways: settings.auth.clone(),
            super_users: settings.super_users.clone().unwrap_or_default(),
            admin: admin_password.map(|it| Account {
                since: 0,
                credentials: credentials(it),
                secret_key: Some(SecretKey(it.into())),
            }),
            decoy_key: random_bytes(),
            checking: Semaphore::new(1).into(),
            tabs: Tabs::new(),
        }
    }

    /// Whether clients have to log in.
    pub(crate) fn is_enabled(&self) -> bool {
        !self.ways.is_empty()
    }

    pub(crate) fn takes_passwords(&self) -> bool {
        self.ways.iter().any(|it| it.takes_password())
    }

    pub(crate) fn takes_access_keys(&self) -> bool {
        self.ways.contains(&Way::AccessKey)
    }

    /// The user `name`, if its secret key `fits` what a client has signed.
    pub(crate) fn check_signature(
        &self,
        policy: &Policy,
        name: &str,
        fits: impl FnOnce(&[u8]) -> bool,
    ) -> Option<User> {
        let account = self
            .account(policy, name)
            .filter(|_| self.takes_access_keys());
        let key = account.and_then(|it| it.secret_key.as_ref());
        // An unknown name takes as long.
        let is_sound = fits(key.map_or(&self.decoy_key, |it| &it.0)) && key.is_some();
        account
            .filter(|_| is_sound)
            .map(|it| User::ByPassword(name.into(), it.since))
    }

    /// Whether the password of `user` is in a file, and not in the policy.
    pub(crate) fn is_built_in(&self, user: &str) -> bool {
        self.admin.is_some() && user == ADMIN
    }

    fn account<'a>(&'a self, policy: &'a Policy, user: &str) -> Option<&'a Account> {
        match self.is_built_in(user) {
            true => self.admin.as_ref(),
            false => policy.users().get(user).map(|it| &**it),
        }
    }

    pub(crate) fn rights(&self, policy: &Policy, user: Option<&User>, address: IpAddr) -> Rights {
        match user {
            _ if !self.is_enabled() => Rights::Unlimited,
            // A certificate that has this name does not show that it has the password.
            Some(User::ByPassword(name, _)) if self.is_built_in(name) => Rights::Unlimited,
            Some(user) if self.super_users.iter().any(|it| **it == **user.name()) => {
                Rights::Unlimited
            }
            Some(user) => Rights::of(policy, user.name(), address),
            None => Rights::None,
        }
    }
}
