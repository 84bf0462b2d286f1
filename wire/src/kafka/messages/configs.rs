//! The codes that the requests about settings share.

/// Values of `resource_type`.
pub mod resource {
    pub const TOPIC: i8 = 2;
    /// Named by its node id. The empty name stands for the defaults of all brokers.
    pub const BROKER: i8 = 4;
    pub const BROKER_LOGGER: i8 = 8;
    pub const CLIENT_METRICS: i8 = 16;
    pub const GROUP: i8 = 32;
}

/// Values of `config_source`: who chose a setting's value.
pub mod source {
    pub const TOPIC: i8 = 1;
    pub const DYNAMIC_BROKER: i8 = 2;
    pub const DYNAMIC_DEFAULT_BROKER: i8 = 3;
    pub const STATIC_BROKER: i8 = 4;
    pub const DEFAULT: i8 = 5;
    pub const GROUP: i8 = 8;
}

/// Values of `config_type`.
pub mod kind {
    pub const BOOLEAN: i8 = 1;
    pub const STRING: i8 = 2;
    pub const INT: i8 = 3;
    pub const LONG: i8 = 5;
    pub const DOUBLE: i8 = 6;
    pub const LIST: i8 = 7;
}

/// Values of `config_operation`.
pub mod operation {
    pub const SET: i8 = 0;
    pub const DELETE: i8 = 1;
    /// Adds to a list.
    pub const APPEND: i8 = 2;
    /// Takes from a list.
    pub const SUBTRACT: i8 = 3;
}
