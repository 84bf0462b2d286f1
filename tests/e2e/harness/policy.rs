//! Managing users, ACLs and quotas.

use corewood_wire::access::{
    CLUSTER_NAME, Operation, PatternKind, Permission, ResourceKind, ScramHash, WILDCARD,
};
use corewood_wire::kafka::acls::{
    ANY, AclCreation, CreateAclsRequest, DeleteAclsFilter, DeleteAclsRequest, DescribeAclsRequest,
};
use corewood_wire::kafka::client_quotas::{
    AlterClientQuotasRequest, EntityData, EntryData, OpData,
};
use corewood_wire::kafka::scram_credentials::{
    AlterUserScramCredentialsRequest, ScramCredentialDeletion, ScramCredentialUpsertion,
};
use corewood_wire::kafka::{ErrorCode, Str};
use corewood_wire::scram::ITERATIONS;

use super::secured::password_of;
use super::{Session, only};

/// An operation on the resource of a kind and a name.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Right(pub Operation, pub ResourceKind, pub String);

/// The types and names of what a quota is for. `None` is the default.
pub type Entity<'a> = &'a [(&'static str, Option<&'a str>)];

pub fn on_topic(operation: Operation, name: &str) -> Right {
    Right(operation, ResourceKind::Topic, name.to_owned())
}

pub fn on_group(operation: Operation, name: &str) -> Right {
    Right(operation, ResourceKind::Group, name.to_owned())
}

pub fn on_transaction(operation: Operation, id: &str) -> Right {
    Right(operation, ResourceKind::TransactionalId, id.to_owned())
}

pub fn on_cluster(operation: Operation) -> Right {
    Right(operation, ResourceKind::Cluster, CLUSTER_NAME.to_owned())
}

pub fn everything() -> [Right; 4] {
    [
        on_topic(Operation::All, WILDCARD),
        on_group(Operation::All, WILDCARD),
        on_transaction(Operation::All, WILDCARD),
        on_cluster(Operation::All),
    ]
}

impl Right {
    pub fn allowed(&self, user: &str) -> AclCreation {
        AclCreation {
            resource_type: self.1.code(),
            resource_name: Str::copied(&self.2),
            resource_pattern_type: PatternKind::Literal.code(),
            principal: format!("User:{user}").into(),
            host: WILDCARD.into(),
            operation: self.0.code(),
            permission_type: Permission::Allow.code(),
        }
    }

    pub fn denied(&self, user: &str) -> AclCreation {
        AclCreation {
            permission_type: Permission::Deny.code(),
            ..self.allowed(user)
        }
    }
}

pub fn describe_acls(user: &str) -> DescribeAclsRequest {
    DescribeAclsRequest {
        resource_type_filter: ANY,
        resource_name_filter: None,
        pattern_type_filter: ANY,
        principal_filter: Some(format!("User:{user}").into()),
        host_filter: None,
        operation: ANY,
        permission_type: ANY,
    }
}

pub fn delete_acls(user: &str) -> DeleteAclsRequest {
    let filters = vec![DeleteAclsFilter {
        resource_type_filter: ANY,
        resource_name_filter: None,
        pattern_type_filter: ANY,
        principal_filter: Some(format!("User:{user}").into()),
        host_filter: None,
        operation: ANY,
        permission_type: ANY,
    }];
    DeleteAclsRequest { filters }
}

pub fn set_password(
    user: &str,
    hash: ScramHash,
    password: &str,
) -> AlterUserScramCredentialsRequest {
    let (salt, iterations) = ("a pinch of salt!", *ITERATIONS.start());
    let salted = hash.salt_password(password.as_bytes(), salt.as_bytes(), iterations);
    AlterUserScramCredentialsRequest {
        deletions: Vec::new(),
        upsertions: vec![ScramCredentialUpsertion {
            name: Str::copied(user),
            mechanism: hash.code(),
            iterations: iterations.cast_signed(),
            salt: salt.into(),
            salted_password: salted.into(),
        }],
    }
}

pub fn delete_password(user: &str, hash: ScramHash) -> AlterUserScramCredentialsRequest {
    AlterUserScramCredentialsRequest {
        deletions: vec![ScramCredentialDeletion {
            name: Str::copied(user),
            mechanism: hash.code(),
        }],
        upsertions: Vec::new(),
    }
}

/// Without a `rate`, it removes the quota.
pub fn alter_quota(
    entity: Entity<'_>,
    key: &'static str,
    rate: Option<usize>,
) -> AlterClientQuotasRequest {
    let part = |&(kind, name): &(&'static str, Option<&str>)| EntityData {
        entity_type: kind.into(),
        entity_name: name.map(Str::copied),
    };
    AlterClientQuotasRequest {
        entries: vec![EntryData {
            entity: entity.iter().map(part).collect(),
            ops: vec![OpData {
                key: key.into(),
                value: (rate.unwrap_or(0) as f64).into(),
                remove: rate.is_none(),
            }],
        }],
        validate_only: false,
    }
}

/// Each of these has to succeed.
impl Session {
    pub async fn alter_user(&mut self, request: AlterUserScramCredentialsRequest) {
        let answer = only(self.call(&request).await.results);
        assert_eq!(answer.error_code, ErrorCode::NONE, "{answer:?}");
    }

    pub async fn create_user(&mut self, user: &str) {
        let request = set_password(user, ScramHash::Sha256, &password_of(user));
        self.alter_user(request).await;
    }

    pub async fn create_acls(&mut self, creations: impl IntoIterator<Item = AclCreation>) {
        let creations = Vec::from_iter(creations);
        for answer in self.call(&CreateAclsRequest { creations }).await.results {
            assert_eq!(answer.error_code, ErrorCode::NONE, "{answer:?}");
        }
    }

    pub async fn revoke_all(&mut self, user: &str) {
        let answer = only(self.call(&delete_acls(user)).await.filter_results);
        assert_eq!(answer.error_code, ErrorCode::NONE, "{answer:?}");
    }

    /// Leaves `user` with these rules and no others.
    pub async fn set_rights(&mut self, user: &str, allowed: &[Right], denied: &[Right]) {
        self.revoke_all(user).await;
        let allowed = allowed.iter().map(|it| it.allowed(user));
        let denied = denied.iter().map(|it| it.denied(user));
        self.create_acls(allowed.chain(denied)).await;
    }

    pub async fn set_quota(&mut self, entity: Entity<'_>, key: &'static str, rate: Option<usize>) {
        let answer = only(self.call(&alter_quota(entity, key, rate)).await.entries);
        assert_eq!(answer.error_code, ErrorCode::NONE, "{answer:?}");
    }
}
