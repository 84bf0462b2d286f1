//! DescribeAcls, CreateAcls and DeleteAcls. The codes are those of [`crate::access`].

use crate::kafka::codec::messages;
use crate::kafka::{ErrorCode, Str};

/// In a filter, this code matches every other, as null matches every name.
pub const ANY: i8 = 1;
/// As a filter's pattern type, this matches the rules that apply to a resource of that name.
pub const MATCH: i8 = 2;

messages! {
    struct DescribeAclsRequest {
        resource_type_filter: i8 [0..];
        resource_name_filter: Option<Str> [0.., nullable 0..] = Some(Str::default());
        pattern_type_filter: i8 [1..] = 3;
        principal_filter: Option<Str> [0.., nullable 0..] = Some(Str::default());
        host_filter: Option<Str> [0.., nullable 0..] = Some(Str::default());
        operation: i8 [0..];
        permission_type: i8 [0..];
    }

    struct DescribeAclsResponse {
        throttle_time_ms: i32 [0..];
        error_code: ErrorCode [0..];
        error_message: Option<Str> [0.., nullable 0..] = Some(Str::default());
        resources: Vec<DescribeAclsResource> [0..];
    }

    struct DescribeAclsResource {
        resource_type: i8 [0..];
        resource_name: Str [0..];
        pattern_type: i8 [1..] = 3;
        acls: Vec<AclDescription> [0..];
    }

    struct AclDescription {
        principal: Str [0..];
        host: Str [0..];
        operation: i8 [0..];
        permission_type: i8 [0..];
    }

    struct CreateAclsRequest {
        creations: Vec<AclCreation> [0..];
    }

    struct AclCreation {
        resource_type: i8 [0..];
        resource_name: Str [0..];
        resource_pattern_type: i8 [1..] = 3;
        principal: Str [0..];
        host: Str [0..];
        operation: i8 [0..];
        permission_type: i8 [0..];
    }

    struct CreateAclsResponse {
        throttle_time_ms: i32 [0..];
        results: Vec<AclCreationResult> [0..];
    }

    struct AclCreationResult {
        error_code: ErrorCode [0..];
        error_message: Option<Str> [0.., nullable 0..] = Some(Str::default());
    }

    struct DeleteAclsRequest {
        filters: Vec<DeleteAclsFilter> [0..];
    }

    struct DeleteAclsFilter {
        resource_type_filter: i8 [0..];
        resource_name_filter: Option<Str> [0.., nullable 0..] = Some(Str::default());
        pattern_type_filter: i8 [1..] = 3;
        principal_filter: Option<Str> [0.., nullable 0..] = Some(Str::default());
        host_filter: Option<Str> [0.., nullable 0..] = Some(Str::default());
        operation: i8 [0..];
        permission_type: i8 [0..];
    }

    struct DeleteAclsResponse {
        throttle_time_ms: i32 [0..];
        filter_results: Vec<DeleteAclsFilterResult> [0..];
    }

    struct DeleteAclsFilterResult {
        error_code: ErrorCode [0..];
        error_message: Option<Str> [0.., nullable 0..] = Some(Str::default());
        matching_acls: Vec<DeleteAclsMatchingAcl> [0..];
    }

    struct DeleteAclsMatchingAcl {
        error_code: ErrorCode [0..];
        error_message: Option<Str> [0.., nullable 0..] = Some(Str::default());
        resource_type: i8 [0..];
        resource_name: Str [0..];
        pattern_type: i8 [1..] = 3;
        principal: Str [0..];
        host: Str [0..];
        operation: i8 [0..];
        permission_type: i8 [0..];
    }
}
