//! DescribeClientQuotas and AlterClientQuotas.

use crate::kafka::codec::messages;
use crate::kafka::{Double, ErrorCode, Str};

/// Values of `entity_type`.
pub const USER: &str = "user";
pub const CLIENT_ID: &str = "client-id";

/// Values of `key`. Each is in bytes a second, on one node.
pub const PRODUCER_BYTE_RATE: &str = "producer_byte_rate";
pub const CONSUMER_BYTE_RATE: &str = "consumer_byte_rate";

/// Values of `match_type`.
pub mod matching {
    pub const NAME: i8 = 0;
    pub const DEFAULT: i8 = 1;
    /// Any name, and the default.
    pub const ANY: i8 = 2;
}

messages! {
    struct DescribeClientQuotasRequest {
        components: Vec<ComponentData> [0..];
        /// Leaves out the entities that have a type which no component names.
        strict: bool [0..];
    }

    struct ComponentData {
        entity_type: Str [0..];
        match_type: i8 [0..];
        match_name: Option<Str> [0.., nullable 0..] = Some(Str::default());
    }

    struct DescribeClientQuotasResponse {
        throttle_time_ms: i32 [0..];
        error_code: ErrorCode [0..];
        error_message: Option<Str> [0.., nullable 0..] = Some(Str::default());
        entries: Option<Vec<DescribedEntryData>> [0.., nullable 0..] = Some(Vec::new());
    }

    struct DescribedEntryData {
        entity: Vec<EntityData> [0..];
        values: Vec<ValueData> [0..];
    }

    struct EntityData {
        entity_type: Str [0..];
        /// Null is the default for all of that type.
        entity_name: Option<Str> [0.., nullable 0..] = Some(Str::default());
    }

    struct ValueData {
        key: Str [0..];
        value: Double [0..];
    }

    struct AlterClientQuotasRequest {
        entries: Vec<EntryData> [0..];
        validate_only: bool [0..];
    }

    struct EntryData {
        entity: Vec<EntityData> [0..];
        ops: Vec<OpData> [0..];
    }

    struct OpData {
        key: Str [0..];
        value: Double [0..];
        remove: bool [0..];
    }

    struct AlterClientQuotasResponse {
        throttle_time_ms: i32 [0..];
        entries: Vec<AlteredEntryData> [0..];
    }

    struct AlteredEntryData {
        error_code: ErrorCode [0..];
        error_message: Option<Str> [0.., nullable 0..] = Some(Str::default());
        entity: Vec<EntityData> [0..];
    }
}
