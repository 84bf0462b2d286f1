//! Manages the rules of access. They keep the protocol's codes, as Kafka has some that we lack.

use corewood_wire::kafka::ApiKey;
use corewood_wire::kafka::acls::{
    AclCreation, CreateAclsRequest, DeleteAclsFilter, DeleteAclsRequest, DescribeAclsRequest,
};

use super::Client;
use crate::Error;
use crate::error::check;

/// One rule.
pub type Acl = AclCreation;
/// Selects rules, to list them or to remove them.
pub type AclFilter = DeleteAclsFilter;

impl Client {
    pub async fn acls(&mut self, filter: AclFilter) -> Result<Vec<Acl>, Error> {
        let request = DescribeAclsRequest {
            resource_type_filter: filter.resource_type_filter,
            resource_name_filter: filter.resource_name_filter,
            pattern_type_filter: filter.pattern_type_filter,
            principal_filter: filter.principal_filter,
            host_filter: filter.host_filter,
            operation: filter.operation,
            permission_type: filter.permission_type,
        };
        let response = self.call(&request).await?;
        let message = response.error_message.as_deref();
        check(response.error_code, message, format_args!("list ACLs"))?;
        let mut acls = Vec::new();
        for resource in response.resources {
            acls.extend(resource.acls.into_iter().map(|rule| Acl {
                resource_type: resource.resource_type,
                resource_name: resource.resource_name.clone(),
                resource_pattern_type: resource.pattern_type,
                principal: rule.principal,
                host: rule.host,
                operation: rule.operation,
                permission_type: rule.permission_type,
            }));
        }
        Ok(acls)
    }

    /// A rule that is there already is no failure. If one is refused, others may have been added.
    pub async fn create_acls(&mut self, acls: &[Acl]) -> Result<(), Error> {
        let creations = acls.to_vec();
        let results = self.call(&CreateAclsRequest { creations }).await?.results;
        if results.len() < acls.len() {
            let api_key = ApiKey::CreateAcls;
            return Err(Error::Incomplete { api_key });
        }
        for (acl, result) in acls.iter().zip(results) {
            let action = format_args!("add an ACL for {}", acl.principal);
            check(result.error_code, result.error_message.as_deref(), action)?;
        }
        Ok(())
    }

    /// Removes the rules that match any of `filters`, and gives them.
    pub async fn delete_acls(&mut self, filters: Vec<AclFilter>) -> Result<Vec<Acl>, Error> {
        let response = self.call(&DeleteAclsRequest { filters }).await?;
        let mut removed = Vec::new();
        for result in response.filter_results {
            let message = result.error_message.as_deref();
            check(result.error_code, message, format_args!("remove ACLs"))?;
            for rule in result.matching_acls {
                let action = format_args!("remove an ACL for {}", rule.principal);
                check(rule.error_code, rule.error_message.as_deref(), action)?;
                removed.push(Acl {
                    resource_type: rule.resource_type,
                    resource_name: rule.resource_name,
                    resource_pattern_type: rule.pattern_type,
                    principal: rule.principal,
                    host: rule.host,
                    operation: rule.operation,
                    permission_type: rule.permission_type,
                });
            }
        }
        Ok(removed)
    }
}
