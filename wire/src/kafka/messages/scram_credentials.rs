//! DescribeUserScramCredentials and AlterUserScramCredentials. A `mechanism` is the code of a
//! [`ScramHash`](crate::access::ScramHash).

use bytes::Bytes;

use crate::kafka::codec::messages;
use crate::kafka::{ErrorCode, Str};

messages! {
    struct DescribeUserScramCredentialsRequest {
        /// Null or empty asks for all.
        users: Option<Vec<UserName>> [0.., nullable 0..] = Some(Vec::new());
    }

    struct UserName {
        name: Str [0..];
    }

    struct DescribeUserScramCredentialsResponse {
        throttle_time_ms: i32 [0..];
        error_code: ErrorCode [0..];
        error_message: Option<Str> [0.., nullable 0..] = Some(Str::default());
        results: Vec<DescribeUserScramCredentialsResult> [0..];
    }

    struct DescribeUserScramCredentialsResult {
        user: Str [0..];
        error_code: ErrorCode [0..];
        error_message: Option<Str> [0.., nullable 0..] = Some(Str::default());
        credential_infos: Vec<CredentialInfo> [0..];
    }

    struct CredentialInfo {
        mechanism: i8 [0..];
        iterations: i32 [0..];
    }

    struct AlterUserScramCredentialsRequest {
        deletions: Vec<ScramCredentialDeletion> [0..];
        upsertions: Vec<ScramCredentialUpsertion> [0..];
    }

    struct ScramCredentialDeletion {
        name: Str [0..];
        mechanism: i8 [0..];
    }

    struct ScramCredentialUpsertion {
        name: Str [0..];
        mechanism: i8 [0..];
        iterations: i32 [0..];
        salt: Bytes [0..];
        salted_password: Bytes [0..];
    }

    struct AlterUserScramCredentialsResponse {
        throttle_time_ms: i32 [0..];
        results: Vec<AlterUserScramCredentialsResult> [0..];
    }

    /// All changes of one user are made, or none.
    struct AlterUserScramCredentialsResult {
        user: Str [0..];
        error_code: ErrorCode [0..];
        error_message: Option<Str> [0.., nullable 0..] = Some(Str::default());
    }
}
