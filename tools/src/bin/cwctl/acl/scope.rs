//! Turns users, resources and operations into rules, or into filters for rules.

use std::net::IpAddr;

use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use corewood_tools::{Acl, AclFilter};
use corewood_wire::access::{
    CLUSTER_NAME, Operation, PatternKind, Permission, ResourceKind, USER_PREFIX, WILDCARD,
};
use corewood_wire::kafka::Str;
use corewood_wire::kafka::acls::{ANY, MATCH};

use crate::cli;
use crate::error::Error;

#[derive(Debug, Args)]
pub struct Scope {
    /// Whom the rules are for; `*` is everybody who has logged in
    #[arg(value_name = "USER", value_parser = cli::user)]
    users: Vec<String>,

    /// Another way to name a user; may be repeated
    #[arg(long, value_name = "USER", value_parser = cli::user)]
    principal: Vec<String>,

    /// A topic, or `*` for all; may be repeated
    #[arg(long, short, value_name = "NAME", value_parser = cli::name)]
    topic: Vec<String>,

    /// A consumer group or a queue, or `*` for all; may be repeated
    #[arg(long, short, value_name = "NAME", value_parser = cli::name)]
    group: Vec<String>,

    /// A producer's transactional id, or `*` for all; may be repeated
    #[arg(long, value_name = "NAME", value_parser = cli::name)]
    transactional_id: Vec<String>,

    /// The cluster itself
    #[arg(long)]
    cluster: bool,

    /// The names stand for all that begin with them
    #[arg(long)]
    prefix: bool,

    /// Only from this IP address; may be repeated
    #[arg(long, value_name = "ADDRESS", value_parser = host)]
    host: Vec<String>,

    /// What is done to each resource; several may be given, with commas
    #[arg(
        long,
        short,
        value_name = "NAME",
        value_delimiter = ',',
        ignore_case = true
    )]
    #[arg(value_parser = one_of(Operation::ALL, Operation::name))]
    #[arg(conflicts_with_all = ["producer", "consumer"])]
    operation: Vec<Operation>,

    /// Write, describe and create on the topics; write and describe on the transactional ids
    #[arg(long, requires = "topic")]
    producer: bool,

    /// Read and describe on the topics; read on the groups
    #[arg(long, requires_all = ["topic", "group"])]
    consumer: bool,
}

type Resource<'a> = (ResourceKind, &'a str);

impl Scope {
    pub fn names_anything(&self) -> bool {
        !self.principals().is_empty() || !self.resources().is_empty()
    }

    /// One for each user, resource, operation and host.
    pub fn rules(&self, permission: Permission) -> Result<Vec<Acl>, Error> {
        self.check_rules(permission).map_err(Error::Usage)?;
        let filters = self.filters(Some(permission), false)?.into_iter();
        let rules = filters.map(|filter| Acl {
            resource_type: filter.resource_type_filter,
            resource_name: filter.resource_name_filter.unwrap_or_default(),
            resource_pattern_type: filter.pattern_type_filter,
            principal: filter.principal_filter.unwrap_or_default(),
            host: filter.host_filter.unwrap_or(WILDCARD.into()),
            operation: filter.operation,
            permission_type: filter.permission_type,
        });
        let rules = Vec::from_iter(rules);
        for rule in &rules {
            let kind = ResourceKind::from_code(rule.resource_type);
            if let Some((kind, operation)) = kind.zip(Operation::from_code(rule.operation))
                && operation != Operation::All
                && !kind.operations().contains(&operation)
            {
                return Err(Error::WrongOperation { kind, operation });
            }
        }
        Ok(rules)
    }

    /// Refuses rules that would not do what they seem to.
    fn check_rules(&self, permission: Permission) -> Result<(), &'static str> {
        let (resources, is_shorthand) = (self.resources(), self.is_shorthand());
        let has_star = |name: &String| name != WILDCARD && name.contains(WILDCARD);
        if self.principals().is_empty() {
            Err("name the users whom the rule is for, or '*' for all")
        } else if resources.is_empty() {
            Err("name a resource with --topic, --group, --transactional-id or --cluster")
        } else if permission == Permission::Deny && self.operation.is_empty() {
            Err("say what to deny with --operation; --producer and --consumer can only allow")
        } else if self.operation.is_empty() && !is_shorthand {
            Err("say what to allow with --operation, --producer or --consumer")
        } else if self.topic.iter().any(has_star)
            || (self.prefix && resources.iter().any(|(_, name)| name.ends_with(WILDCARD)))
        {
            Err("'*' stands for all only by itself; give the start of the names, and --prefix")
        } else {
            Ok(())
        }
    }

    /// As [`Self::rules`], but what is not given matches anything.
    pub fn filters(
        &self,
        permission: Option<Permission>,
        is_effective: bool,
    ) -> Result<Vec<AclFilter>, Error> {
        let permission = permission.or(self.is_shorthand().then_some(Permission::Allow));
        let principals = names(self.principals(), is_effective, "User:*");
        let hosts = names(self.host.clone(), is_effective, WILDCARD);
        let mut filters = Vec::new();
        for resource in or_any(self.resources()) {
            let mut operations = self.operations(resource.map(|(kind, _)| kind))?;
            if is_effective && !operations.is_empty() {
                operations.push(Operation::All);
            }
            for operation in or_any(operations) {
                for principal in &principals {
                    filters.extend(hosts.iter().map(|host| AclFilter {
                        resource_type_filter: resource.map_or(ANY, |(kind, _)| kind.code()),
                        resource_name_filter: resource.map(|(_, name)| Str::copied(name)),
                        pattern_type_filter: self.pattern(resource, is_effective),
                        principal_filter: principal.clone(),
                        host_filter: host.clone(),
                        operation: operation.map_or(ANY, Operation::code),
                        permission_type: permission.map_or(ANY, Permission::code),
                    }));
                }
            }
        }
        Ok(filters)
    }

    fn is_shorthand(&self) -> bool {
        self.producer || self.consumer
    }

    fn principals(&self) -> Vec<String> {
        let users = self.users.iter().chain(&self.principal);
        users.map(|user| format!("{USER_PREFIX}{user}")).collect()
    }

    fn resources(&self) -> Vec<Resource<'_>> {
        let mut all = Vec::from_iter(
            self.cluster
                .then_some((ResourceKind::Cluster, CLUSTER_NAME)),
        );
        for (kind, names) in [
            (ResourceKind::Topic, &self.topic),
            (ResourceKind::Group, &self.group),
            (ResourceKind::TransactionalId, &self.transactional_id),
        ] {
            all.extend(names.iter().map(|name| (kind, name.as_str())));
        }
        all
    }

    fn pattern(&self, resource: Option<Resource<'_>>, is_effective: bool) -> i8 {
        match resource {
            Some(_) if is_effective => MATCH,
            Some((ResourceKind::Cluster, _)) => PatternKind::Literal.code(),
            _ if self.prefix => PatternKind::Prefixed.code(),
            Some(_) => PatternKind::Literal.code(),
            None => ANY,
        }
    }

    /// The shorthands mean what they do to `kafka-acls`.
    fn operations(&self, kind: Option<ResourceKind>) -> Result<Vec<Operation>, Error> {
        use Operation::{Create, Describe, Read, Write};
        use ResourceKind::{Group, Topic, TransactionalId};

        Ok(match (kind, self.producer, self.consumer) {
            (_, false, false) => self.operation.clone(),
            (Some(Topic), true, true) => vec![Read, Write, Describe, Create],
            (Some(Topic), true, false) => vec![Write, Describe, Create],
            (Some(Topic), false, true) => vec![Read, Describe],
            (Some(Group), _, true) => vec![Read],
            (Some(TransactionalId), true, _) => vec![Write, Describe],
            _ => {
                return Err(Error::Usage(
                    "--producer is for topics and transactional ids, and --consumer for topics \
                     and groups; use --operation for the other resources",
                ));
            }
        })
    }
}

/// Each of `values`, or the `None` that matches all if there are none.
fn or_any<T>(values: Vec<T>) -> Vec<Option<T>> {
    match values.is_empty() {
        true => vec![None],
        false => values.into_iter().map(Some).collect(),
    }
}

fn names(mut given: Vec<String>, with_wildcard: bool, wildcard: &str) -> Vec<Option<Str>> {
    if with_wildcard && !given.is_empty() {
        given.push(wildcard.to_owned());
    }
    or_any(given.into_iter().map(Str::from).collect())
}

/// Parses the name of one of `all`.
pub fn one_of<T: Copy + Send + Sync>(
    all: &'static [T],
    name: fn(T) -> &'static str,
) -> impl TypedValueParser<Value = T> {
    PossibleValuesParser::new(all.iter().map(move |&value| name(value))).try_map(move |text| {
        let mut all = all.iter().copied();
        let found = all.find(|&value| name(value).eq_ignore_ascii_case(&text));
        found.ok_or("unknown name")
    })
}

fn host(text: &str) -> Result<String, &'static str> {
    match text == WILDCARD || text.parse::<IpAddr>().is_ok() {
        true => Ok(text.to_owned()),
        false => Err("expected one IP address, such as 10.0.0.7, or '*'"),
    }
}
