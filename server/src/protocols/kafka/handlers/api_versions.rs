use corewood_wire::kafka::api_versions::{
    ApiVersion, ApiVersionsRequest, ApiVersionsResponse, FinalizedFeatureKey, SupportedFeatureKey,
};
use corewood_wire::kafka::{ApiKey, ErrorCode, Frame, RequestHeader};

use super::Call;

/// The levels by which clients choose between an older and a newer way. They cannot be changed.
const FEATURES: [(&str, i16); 3] = [
    ("group.version", 1),
    ("share.version", 1),
    ("transaction.version", 2),
];
/// A client takes the features from an answer whose epoch is higher than any that it has seen.
const FEATURES_EPOCH: i64 = 1;

pub(super) async fn handle(_: Call<'_>, _: ApiVersionsRequest) -> ApiVersionsResponse {
    let supported = |(name, level): (&'static str, i16)| SupportedFeatureKey {
        name: name.into(),
        min_version: level,
        max_version: level,
    };
    let finalized = |(name, level): (&'static str, i16)| FinalizedFeatureKey {
        name: name.into(),
        min_version_level: level,
        max_version_level: level,
    };
    ApiVersionsResponse {
        api_keys: ApiKey::ALL.map(ApiVersion::from).into(),
        supported_features: FEATURES.map(supported).into(),
        finalized_features: FEATURES.map(finalized).into(),
        finalized_features_epoch: FEATURES_EPOCH,
        ..Default::default()
    }
}

/// The answer to a version that is newer than ours. It is in the layout of version 0, which every
/// client can read, and says which versions to try.
pub(in super::super) fn refuse_version(correlation_id: i32) -> Frame {
    let header = RequestHeader {
        api_key: ApiKey::ApiVersions,
        version: 0,
        correlation_id,
        client_id: None,
    };
    header.encode_response::<ApiVersionsRequest>(&ApiVersionsResponse {
        error_code: ErrorCode::UNSUPPORTED_VERSION,
        api_keys: vec![ApiKey::ApiVersions.into()],
        ..Default::default()
    })
}
