//! The words of access control, which all protocols share. The model and the codes are Kafka's.

use serde::{Deserialize, Serialize};

/// As a resource's name, a user's or a host, this stands for all.
pub const WILDCARD: &str = "*";
/// The name of the one resource of [`ResourceKind::Cluster`].
pub const CLUSTER_NAME: &str = "kafka-cluster";
/// A user's name follows this in a principal.
pub const USER_PREFIX: &str = "User:";

macro_rules! coded {
    ($(
        $(#[$doc:meta])*
        enum $name:ident { $($(#[$variant_doc:meta])* $variant:ident = $code:literal, $word:literal;)* }
    )*) => {$(
        $(#[$doc])*
        // These are stored by their places in the list, so new ones go at the end.
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
        pub enum $name { $($(#[$variant_doc])* $variant,)* }

        impl $name {
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            pub fn code(self) -> i8 {
                match self { $(Self::$variant => $code,)* }
            }

            pub fn from_code(code: i8) -> Option<Self> {
                Self::ALL.iter().copied().find(|it| it.code() == code)
            }

            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $word,)* }
            }
        }
    )*};
}

coded! {
    enum ResourceKind {
        Topic = 2, "topic";
        /// A consumer group, or a queue.
        Group = 3, "group";
        Cluster = 4, "cluster";
        TransactionalId = 5, "transactional-id";
    }

    /// How a rule's name is held against that of a resource.
    enum PatternKind {
        Literal = 3, "literal";
        Prefixed = 4, "prefixed";
    }

    enum Operation {
        All = 2, "all";
        Read = 3, "read";
        Write = 4, "write";
        Create = 5, "create";
        Delete = 6, "delete";
        Alter = 7, "alter";
        Describe = 8, "describe";
        ClusterAction = 9, "cluster-action";
        DescribeConfigs = 10, "describe-configs";
        AlterConfigs = 11, "alter-configs";
        IdempotentWrite = 12, "idempotent-write";
    }

    enum Permission {
        Deny = 2, "deny";
        Allow = 3, "allow";
    }

    /// The hash function of a SCRAM mechanism.
    enum ScramHash {
        Sha256 = 1, "SCRAM-SHA-256";
        Sha512 = 2, "SCRAM-SHA-512";
    }
}

impl ResourceKind {
    /// What can be done to such a resource.
    pub fn operations(self) -> &'static [Operation] {
        use Operation::*;
        match self {
            Self::Topic => &[
                Read,
                Write,
                Create,
                Delete,
                Alter,
                Describe,
                DescribeConfigs,
                AlterConfigs,
            ],
            Self::Group => &[Read, Delete, Describe, DescribeConfigs, AlterConfigs],
            Self::Cluster => &[
                Create,
                Alter,
                Describe,
                ClusterAction,
                DescribeConfigs,
                AlterConfigs,
                IdempotentWrite,
            ],
            Self::TransactionalId => &[Write, Describe],
        }
    }
}

impl Operation {
    /// Whether a rule that has `permission` for this speaks of `wanted` too. Whoever may use a thing
    /// may describe it, but a denial reaches no further than it says.
    pub fn covers(self, wanted: Self, permission: Permission) -> bool {
        let is_implied = match wanted {
            Self::Describe => matches!(self, Self::Read | Self::Write | Self::Delete | Self::Alter),
            Self::DescribeConfigs => self == Self::AlterConfigs,
            _ => false,
        };
        self == Self::All || self == wanted || (is_implied && permission == Permission::Allow)
    }
}

/// The secrets in the text of a file, one to a line, without what an editor adds around them.
pub fn secrets_in(text: &str) -> impl Iterator<Item = &str> {
    let lines = text.trim_start_matches('\u{feff}').lines().map(str::trim);
    lines.filter(|line| !line.is_empty())
}
