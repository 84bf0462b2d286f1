//! `cwctl acl`.

mod scope;

use std::collections::BTreeSet;

use clap::{Args, Subcommand};
use corewood_tools::{Acl, AclFilter, Client};
use corewood_wire::access::{Operation, PatternKind, Permission, ResourceKind};
use serde::Serialize;

use self::scope::{Scope, one_of};
use crate::context::Context;
use crate::error::Error;
use crate::report::{Row, Table, note};

const EXAMPLES: &str = "\
Examples:
  cwctl acl allow shop --producer --topic orders
  cwctl acl allow billing --consumer --topic orders --group billing
  cwctl acl allow '*' --operation describe --topic public. --prefix";

#[derive(Debug, Subcommand)]
pub enum Command {
    /// Let users do something
    #[command(after_help = EXAMPLES)]
    Allow(Scope),
    /// Keep users from doing something, whatever else allows it
    Deny(Scope),
    /// List the rules, or those that match all that is given
    List {
        #[command(flatten)]
        filter: Filter,

        /// Add the rules that reach these users and resources by a prefix or by `*`
        #[arg(long, conflicts_with = "prefix")]
        effective: bool,
    },
    /// Remove the rules that `list` shows for the same arguments
    Remove {
        #[command(flatten)]
        filter: Filter,

        /// Go ahead though no user and no resource is named
        #[arg(long)]
        all: bool,

        /// Accept that no rule matches
        #[arg(long)]
        if_exists: bool,
    },
}

#[derive(Debug, Args)]
pub struct Filter {
    #[command(flatten)]
    scope: Scope,

    /// Only the rules that allow, or only those that deny
    #[arg(long, value_parser = one_of(Permission::ALL, Permission::name))]
    permission: Option<Permission>,
}

/// Rules are listed in the order of these fields.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
struct Rule {
    principal: String,
    resource: String,
    name: String,
    pattern: String,
    permission: String,
    operation: String,
    host: String,
}

impl From<Acl> for Rule {
    fn from(acl: Acl) -> Self {
        let (resource, pattern) = (acl.resource_type, acl.resource_pattern_type);
        let (permission, operation) = (acl.permission_type, acl.operation);
        Self {
            principal: acl.principal.to_string(),
            resource: word(resource, ResourceKind::from_code, ResourceKind::name),
            name: acl.resource_name.to_string(),
            pattern: word(pattern, PatternKind::from_code, PatternKind::name),
            permission: word(permission, Permission::from_code, Permission::name),
            operation: word(operation, Operation::from_code, Operation::name),
            host: acl.host.to_string(),
        }
    }
}

/// Gives the number itself for what only Kafka has, such as delegation tokens.
fn word<T>(code: i8, decode: fn(i8) -> Option<T>, name: fn(T) -> &'static str) -> String {
    decode(code).map_or(code.to_string(), |known| name(known).to_owned())
}

impl Row for Rule {
    const HEADINGS: &[&str] = &[
        "PRINCIPAL",
        "PERMISSION",
        "OPERATION",
        "RESOURCE",
        "NAME",
        "PATTERN",
        "HOST",
    ];

    fn cells(&self) -> Vec<String> {
        let cells = [
            &self.principal,
            &self.permission,
            &self.operation,
            &self.resource,
            &self.name,
            &self.pattern,
            &self.host,
        ];
        cells.map(String::clone).into()
    }
}

pub async fn run(context: &Context, command: Command) -> Result<(), Error> {
    let acls = match command {
        Command::Allow(scope) => add(context, scope.rules(Permission::Allow)?).await?,
        Command::Deny(scope) => add(context, scope.rules(Permission::Deny)?).await?,
        Command::List { filter, effective } => {
            let filters = filter.scope.filters(filter.permission, effective)?;
            let found = find(&mut context.connect().await?, filters).await?;
            if found.is_empty() && !context.json {
                note("there are no such rules; `cwctl acl allow` adds some");
            }
            found
        }
        Command::Remove {
            filter,
            all,
            if_exists,
        } => {
            if !all && !filter.scope.names_anything() {
                return Err(Error::Usage(
                    "this would remove rules of every user and resource; name some, or add --all",
                ));
            }
            let filters = filter.scope.filters(filter.permission, false)?;
            let removed = context.connect().await?.delete_acls(filters).await?;
            // After a slip, somebody would keep a right that is believed to be gone.
            if removed.is_empty() && !if_exists {
                return Err(Error::NoRules);
            }
            removed
        }
    };
    let rules: BTreeSet<_> = acls.into_iter().map(Rule::from).collect();
    context.show(&Table(Vec::from_iter(rules)))
}

async fn add(context: &Context, acls: Vec<Acl>) -> Result<Vec<Acl>, Error> {
    context.connect().await?.create_acls(&acls).await?;
    Ok(acls)
}

async fn find(client: &mut Client, filters: Vec<AclFilter>) -> Result<Vec<Acl>, Error> {
    let mut found = Vec::new();
    for filter in filters {
        found.extend(client.acls(filter).await?);
    }
    Ok(found)
}
