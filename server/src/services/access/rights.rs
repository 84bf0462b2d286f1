//! What ACLs allow: whatever one of them allows and none denies. No I/O.

use std::net::IpAddr;
use std::sync::Arc;

use corewood_wire::access::{
    CLUSTER_NAME, Operation, PatternKind, Permission, ResourceKind, WILDCARD,
};

use crate::cluster::policy::{Grants, Policy, Rule};

/// A resource.
#[derive(Debug, Clone, Copy)]
pub(crate) enum On<'a> {
    Topic(&'a str),
    Group(&'a str),
    Cluster,
    TransactionalId(&'a str),
}

impl<'a> On<'a> {
    pub(crate) fn parts(self) -> (ResourceKind, &'a str) {
        match self {
            Self::Topic(name) => (ResourceKind::Topic, name),
            Self::Group(name) => (ResourceKind::Group, name),
            Self::Cluster => (ResourceKind::Cluster, CLUSTER_NAME),
            Self::TransactionalId(name) => (ResourceKind::TransactionalId, name),
        }
    }
}

/// Those of one client, as the policy stood when they were looked up.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Rights {
    None,
    Granted {
        /// To the user, and to all users.
        grants: [Option<Arc<Grants>>; 2],
        address: IpAddr,
    },
    Unlimited,
}

/// Whether `rule` has anything to say about this.
fn speaks(rule: &Rule, operation: Operation, kind: ResourceKind, address: IpAddr) -> bool {
    rule.kind == kind
        && rule.operation.covers(operation, rule.permission)
        && rule.host.is_none_or(|host| host == address)
}

impl Rights {
    pub(super) fn of(policy: &Policy, user: &str, address: IpAddr) -> Self {
        Self::Granted {
            grants: [user, WILDCARD].map(|it| policy.grants_of(it).cloned()),
            address: address.to_canonical(),
        }
    }

    pub(crate) fn allow(&self, operation: Operation, resource: On<'_>) -> bool {
        let Self::Granted { grants, address } = self else {
            return matches!(self, Self::Unlimited);
        };
        let (kind, name) = resource.parts();
        let rules = grants.iter().flatten().flat_map(|it| it.rules_for(name));
        let mut verdicts = rules
            .filter(|it| speaks(it, operation, kind, *address))
            .peekable();
        verdicts.peek().is_some() && verdicts.all(|it| it.permission == Permission::Allow)
    }

    /// Whether there is any topic, existing or not, that it may write.
    pub(crate) fn allow_writing_some_topic(&self) -> bool {
        let Self::Granted { grants, address } = self else {
            return matches!(self, Self::Unlimited);
        };
        let all = grants.iter().flatten().flat_map(|it| it.all());
        let mut allowing = all.filter(|(.., rule)| {
            rule.permission == Permission::Allow
                && speaks(rule, Operation::Write, ResourceKind::Topic, *address)
        });
        allowing.any(|(pattern, name, _)| match pattern {
            PatternKind::Literal => self.allow(Operation::Write, On::Topic(name)),
            // No rule names this very topic, so only a denial of the whole prefix counts.
            PatternKind::Prefixed => self.allow(Operation::Write, On::Topic(&format!("{name}\0"))),
        })
    }

    pub(crate) fn allow_creating(&self, topic: &str) -> bool {
        self.allow_within_cluster(Operation::Create, topic)
    }

    pub(crate) fn allow_deleting(&self, topic: &str) -> bool {
        self.allow_within_cluster(Operation::Delete, topic)
    }

    /// That right on the cluster is one to every topic.
    fn allow_within_cluster(&self, operation: Operation, topic: &str) -> bool {
        [On::Cluster, On::Topic(topic)]
            .into_iter()
            .any(|it| self.allow(operation, it))
    }
}

#[cfg(test)]
mod tests {
    use std::net::Ipv4Addr;

    use super::*;
    use crate::cluster::policy::{Acl, PolicyEdit};

    fn name(random: &mut fastrand::Rng) -> String {
        (0..random.usize(1..4))
            .filter_map(|_| random.choice(['a', 'b', 'é']))
            .collect()
    }

    fn address(random: &mut fastrand::Rng) -> IpAddr {
        Ipv4Addr::new(10, 0, 0, random.u8(..2)).into()
    }

    fn acl(random: &mut fastrand::Rng) -> Acl {
        Acl {
            user: random.choice(["me", "you", WILDCARD]).unwrap().into(),
            resource: if random.u8(..8) == 0 {
                WILDCARD.into()
            } else {
                name(random).into()
            },
            pattern: *random.choice(PatternKind::ALL).unwrap(),
            rule: Rule {
                kind: *random.choice(&ResourceKind::ALL[..2]).unwrap(),
                operation: *random.choice(&Operation::ALL[..7]).unwrap(),
                permission: if random.u8(..4) == 0 {
                    Permission::Deny
                } else {
                    Permission::Allow
                },
                host: random.bool().then(|| address(random)),
            },
        }
    }

    #[test]
    fn the_verdict_is_that_of_reading_every_acl() {
        let mut verdicts = [0; 2];
        for seed in crate::simulation_seeds(300) {
            let (random, mut policy) = (&mut fastrand::Rng::with_seed(seed), Policy::default());
            let mut acls = Vec::from_iter((0..60).map(|_| acl(random)));
            let revoked = acls[..20].to_vec();
            policy.edit(acls.iter().cloned().map(PolicyEdit::Grant).collect());
            policy.edit(revoked.iter().cloned().map(PolicyEdit::Revoke).collect());
            acls.retain(|it| !revoked.contains(it));
            for &operation in &Operation::ALL[1..7] {
                let (topic, from) = (name(random), address(random));
                let fits = |it: &&Acl| {
                    let is_named = match it.pattern {
                        PatternKind::Literal => [&topic, WILDCARD].contains(&&*it.resource),
                        PatternKind::Prefixed => topic.starts_with(&*it.resource),
                    };
                    is_named
                        && &*it.user != "you"
                        && speaks(&it.rule, operation, ResourceKind::Topic, from)
                };
                let has = |permission| {
                    acls.iter()
                        .filter(fits)
                        .any(|it| it.rule.permission == permission)
                };
                let verdict = Rights::of(&policy, "me", from).allow(operation, On::Topic(&topic));
                assert_eq!(
                    verdict,
                    has(Permission::Allow) && !has(Permission::Deny),
                    "seed {seed}"
                );
                verdicts[usize::from(verdict)] += 1;
            }
        }
        assert!(verdicts.iter().all(|&count| count > 0));
    }
}
