//! The numbers in a command's `code`.

pub mod request {
    macro_rules! codes {
        ($($(#[$doc:meta])* $constant:ident = $code:literal, $name:literal;)*) => {
            $($(#[$doc])* pub const $constant: i16 = $code;)*

            /// Those that a client may send, each with a name for people.
            pub const ALL: &[(i16, &str)] = &[$(($code, $name)),*];
        };
    }

    codes! {
        SEND = 10, "Send";
        /// The same with fields of one letter, as has the next.
        SEND_V2 = 310, "Send";
        SEND_BATCH = 320, "Send";
        PULL = 11, "Pull";
        LITE_PULL = 361, "Pull";
        QUERY_OFFSET = 14, "QueryOffset";
        UPDATE_OFFSET = 15, "UpdateOffset";
        CREATE_TOPIC = 17, "CreateTopic";
        SEARCH_OFFSET = 29, "SearchOffset";
        MAX_OFFSET = 30, "MaxOffset";
        MIN_OFFSET = 31, "MinOffset";
        HEARTBEAT = 34, "Heartbeat";
        UNREGISTER = 35, "Unregister";
        SEND_BACK = 36, "SendBack";
        END_TRANSACTION = 37, "EndTransaction";
        LIST_CONSUMERS = 38, "ListConsumers";
        LOCK = 41, "Lock";
        UNLOCK = 42, "Unlock";
        ROUTE = 105, "Route";
        LIST_TOPICS = 206, "ListTopics";
        DELETE_TOPIC = 215, "DeleteTopic";
        /// The same, as a name server is told it.
        FORGET_TOPIC = 216, "DeleteTopic";
    }

    /// A client asks whether its SQL92 filter is understood.
    pub const CHECK_FILTER: i16 = 46;
    /// These two go from the server to a client.
    pub const CHECK_TRANSACTION: i16 = 39;
    pub const CONSUMERS_CHANGED: i16 = 40;
}

pub mod result {
    pub const SUCCESS: i16 = 0;
    pub const SYSTEM_ERROR: i16 = 1;
    pub const NOT_SUPPORTED: i16 = 3;
    pub const MESSAGE_ILLEGAL: i16 = 13;
    /// Every producer tries again after this one.
    pub const NOT_AVAILABLE: i16 = 14;
    pub const NO_PERMISSION: i16 = 16;
    pub const NO_TOPIC: i16 = 17;
    pub const NOTHING_NEW: i16 = 19;
    pub const NOTHING_MATCHED: i16 = 20;
    pub const OFFSET_MOVED: i16 = 21;
    pub const NO_OFFSET: i16 = 22;
    pub const BAD_FILTER: i16 = 23;
    pub const NO_SUBSCRIPTION: i16 = 24;
    pub const INVALID_PARAMETER: i16 = 29;
}
