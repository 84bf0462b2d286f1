//! Users, what each may do, and how fast.
//!
//! All of this is stored, so its fields never change and new kinds go at the end.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::net::IpAddr;
use std::ops::Bound;
use std::sync::Arc;

use corewood_wire::access::{
    Operation, PatternKind, Permission, ResourceKind, ScramHash, WILDCARD,
};
use corewood_wire::scram::Credential;
use serde::{Deserialize, Serialize};

use super::Rejection;

const USERS_MAX: usize = 10_000;
const ACLS_MAX: usize = 50_000;
const QUOTAS_MAX: usize = 10_000;
/// In one change, so that as many as Raft sends at once fit a message between nodes.
const EDITS_MAX: usize = 4000;
/// Of a user, a client or a resource.
pub(crate) const NAME_BYTES_MAX: usize = 255;

/// An ACL, but for the two names.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Rule {
    pub kind: ResourceKind,
    pub operation: Operation,
    pub permission: Permission,
    /// `None` for any.
    pub host: Option<IpAddr>,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Acl {
    pub user: Arc<str>,
    pub resource: Arc<str>,
    pub pattern: PatternKind,
    pub rule: Rule,
}

type Rules = BTreeMap<Arc<str>, BTreeSet<Rule>>;

/// The ACLs of one user, by the names of their resources.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Grants {
    literal: Rules,
    prefixed: Rules,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) enum Direction {
    Produce,
    Consume,
}

/// One half of whom a quota is for.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum Who {
    /// All share it, whatever their names.
    Together,
    /// Each has as much, unless it is named in another.
    Each,
    Named(Arc<str>),
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Payer {
    pub user: Who,
    pub client: Who,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum PolicyEdit {
    SetCredential(Arc<str>, Credential),
    RemoveCredential(Arc<str>, ScramHash),
    Grant(Acl),
    Revoke(Acl),
    /// In bytes a second.
    SetQuota(Payer, Direction, Option<u64>),
    /// Of a user that exists.
    SetSecretKey(Arc<str>, Option<SecretKey>),
}

/// What requests are signed with. Unlike a password it has to be kept as it is.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct SecretKey(pub Vec<u8>);

impl fmt::Debug for SecretKey {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("SecretKey")
    }
}

pub(crate) type Credentials = BTreeMap<ScramHash, Credential>;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Account {
    /// The version that made it, which tells it from an earlier one of the same name.
    pub since: u64,
    /// There is at least one.
    pub credentials: Credentials,
    pub secret_key: Option<SecretKey>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Policy {
    /// Counts the changes.
    version: u64,
    users: BTreeMap<Arc<str>, Arc<Account>>,
    /// The same on all nodes and for good, once there has been a user.
    decoy_key: Option<Vec<u8>>,
    grants: BTreeMap<Arc<str>, Arc<Grants>>,
    acl_count: usize,
    quotas: BTreeMap<(Payer, Direction), u64>,
}

impl Grants {
    /// Those whose names fit a resource called `name`, of whatever kind.
    pub(crate) fn rules_for<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a Rule> {
        let initial = &name[..name.chars().next().map_or(0, char::len_utf8)];
        let near = self
            .prefixed
            .range::<str, _>((Bound::Included(initial), Bound::Included(name)));
        let prefixed = near.filter(|it| name.starts_with(&**it.0)).map(|it| it.1);
        let literal = [name, WILDCARD]
            .into_iter()
            .filter_map(|it| self.literal.get(it));
        literal.chain(prefixed).flatten()
    }

    pub(crate) fn all(&self) -> impl Iterator<Item = (PatternKind, &Arc<str>, Rule)> {
        let patterns = [
            (PatternKind::Literal, &self.literal),
            (PatternKind::Prefixed, &self.prefixed),
        ];
        patterns.into_iter().flat_map(|(pattern, names)| {
            names
                .iter()
                .flat_map(move |(name, rules)| rules.iter().map(move |rule| (pattern, name, *rule)))
        })
    }

    /// Gives whether that has changed anything.
    fn set(&mut self, acl: Acl, is_present: bool) -> bool {
        let names = match acl.pattern {
            PatternKind::Literal => &mut self.literal,
            PatternKind::Prefixed => &mut self.prefixed,
        };
        let rules = names.entry(acl.resource.clone()).or_default();
        let is_news = if is_present {
            rules.insert(acl.rule)
        } else {
            rules.remove(&acl.rule)
        };
        if rules.is_empty() {
            names.remove(&acl.resource);
        }
        is_news
    }
}

impl fmt::Debug for Policy {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "Policy {}", self.version)
    }
}

impl Policy {
    pub(crate) fn version(&self) -> u64 {
        self.version
    }

    pub(crate) fn decoy_key(&self) -> Option<&[u8]> {
        self.decoy_key.as_deref()
    }

    pub(crate) fn users(&self) -> &BTreeMap<Arc<str>, Arc<Account>> {
        &self.users
    }

    pub(crate) fn grants_of(&self, user: &str) -> Option<&Arc<Grants>> {
        self.grants.get(user)
    }

    pub(crate) fn acls(&self) -> impl Iterator<Item = Acl> {
        self.grants.iter().flat_map(|(user, grants)| {
            grants.all().map(|(pattern, resource, rule)| Acl {
                user: user.clone(),
                resource: resource.clone(),
                pattern,
                rule,
            })
        })
    }

    pub(crate) fn quotas(&self) -> &BTreeMap<(Payer, Direction), u64> {
        &self.quotas
    }

    /// Whether all would be within the limits after `edits`.
    pub(in crate::cluster) fn check_room_for(&self, edits: &[PolicyEdit]) -> Result<(), Rejection> {
        if edits.len() > EDITS_MAX {
            return Err(Rejection::TooManyEdits(EDITS_MAX));
        }
        let mut trial = self.clone();
        trial.edit(edits.to_vec());
        let limits = [
            (trial.users.len(), USERS_MAX, "users"),
            (trial.acl_count, ACLS_MAX, "ACLs"),
            (trial.quotas.len(), QUOTAS_MAX, "quotas"),
        ];
        let passed = limits.into_iter().find(|(count, limit, _)| count > limit);
        passed.map_or(Ok(()), |(_, limit, things)| {
            Err(Rejection::PolicyFull(limit, things))
        })
    }

    pub(crate) fn edit(&mut self, edits: Vec<PolicyEdit>) {
        self.version += 1;
        for edit in edits {
            match edit {
                PolicyEdit::SetCredential(user, credential) => {
                    self.decoy_key.get_or_insert_with(|| credential.secret());
                    let new = Account {
                        since: self.version,
                        credentials: Credentials::new(),
                        secret_key: None,
                    };
                    let account = Arc::make_mut(self.users.entry(user).or_insert(new.into()));
                    account.credentials.insert(credential.hash(), credential);
                }
                PolicyEdit::RemoveCredential(user, hash) => {
                    if let Some(account) = self.users.get_mut(&user).map(Arc::make_mut) {
                        account.credentials.remove(&hash);
                        if account.credentials.is_empty() {
                            self.users.remove(&user);
                        }
                    }
                }
                PolicyEdit::SetSecretKey(user, key) => {
                    if let Some(account) = self.users.get_mut(&user).map(Arc::make_mut) {
                        account.secret_key = key;
                    }
                }
                PolicyEdit::Grant(acl) => self.acl_count += usize::from(self.set(acl, true)),
                PolicyEdit::Revoke(acl) => self.acl_count -= usize::from(self.set(acl, false)),
                PolicyEdit::SetQuota(payer, direction, Some(rate)) => {
                    _ = self.quotas.insert((payer, direction), rate)
                }
                PolicyEdit::SetQuota(payer, direction, None) => {
                    _ = self.quotas.remove(&(payer, direction))
                }
            }
        }
    }

    fn set(&mut self, acl: Acl, is_present: bool) -> bool {
        let user = acl.user.clone();
        let grants = Arc::make_mut(self.grants.entry(user.clone()).or_default());
        let is_news = grants.set(acl, is_present);
        if *grants == Grants::default() {
            self.grants.remove(&user);
        }
        is_news
    }
}
