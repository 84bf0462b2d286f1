"""The answers in which Corewood means to differ from Kafka."""

import re
from dataclasses import dataclass

OFFSET_OUT_OF_RANGE = 1
INVALID_TOPIC = 17
INVALID_GROUP_ID = 24
ILLEGAL_SASL_STATE = 34
UNSUPPORTED_VERSION = 35
INVALID_CONFIG = 40
INVALID_REQUEST = 42
DUPLICATE_SEQUENCE_NUMBER = 46
SASL_AUTHENTICATION_FAILED = 58
FETCH_SESSION_ID_NOT_FOUND = 70
UNSUPPORTED_COMPRESSION_TYPE = 76
INVALID_RECORD = 87
PRODUCER_FENCED = 90
UNACCEPTABLE_CREDENTIAL = 93
UNKNOWN_TOPIC_ID = 100
SHARE_SESSION_NOT_FOUND = 122


@dataclass(frozen=True)
class Difference:
    case: str
    path: str
    ours: object
    kafkas: object


@dataclass(frozen=True, eq=False)
class Intended:
    subject: str
    """The first cell of its row in docs/kafka.md."""
    apis: str
    cases: list[str]
    values: dict[str, object]
    """How a path ends, as a regular expression, and what Corewood has there. `...` is anything."""

    def explain(self, found: Difference) -> set[str]:
        """The names of those of its cases and paths that cover a difference."""
        for path, value in self.values.items():
            matches = re.fullmatch(rf"(.*\.)?(?:{path})", found.path) and value in (..., found.ours)
            if matches and found.case in self.cases:
                return {found.case, path}
        return set()

    def names(self) -> set[str]:
        """Each has to cover a difference, or the entry is out of date."""
        return {*self.cases, *self.values}


def element(names: str, of: str) -> str:
    return rf"{of}\[({'|'.join(map(re.escape, names.split()))})\]"


UNSUPPORTED_SETTINGS = """
    compression.gzip.level compression.lz4.level compression.zstd.level
    errors.deadletterqueue.group.enable file.delete.delay.ms flush.messages
    follower.replication.throttled.replicas index.interval.bytes
    leader.replication.throttled.replicas local.retention.bytes local.retention.ms
    max.decompressed.message.bytes message.timestamp.before.max.ms preallocate remote.copy.lag.bytes
    remote.copy.lag.ms remote.log.copy.disable remote.log.delete.on.disable remote.storage.enable
    segment.index.bytes segment.jitter.ms
"""
LISTED_SETTINGS: dict[str, object] = {
    element(UNSUPPORTED_SETTINGS, of="configs"): "absent",
    r"configs\[min.insync.replicas\].config_source": 5,
}
FLUSH_SETTINGS = {
    r"configs\[(flush|replication).mode\]": ...,
    r"configs\[flush.ms\].value": "1000",
}
DELAY_SETTING: dict[str, object] = {r"configs\[delayed.delivery.enable\]": ...}
REFUSED_BATCHES = [
    *("no records", "base offset not 0", "count too high", "count too low", "stray bytes"),
    *("count against offsets", "control batch", "producer without sequence", "unknown codec"),
    *("offsets with a gap", "key length -2", "not gzip", "a day ahead"),
    *("no key for a compacted topic", "overlap", "gap", "forgotten duplicate"),
    *("new epoch not from 0", "old epoch"),
]
UNSUPPORTED_GROUP_SETTINGS = (
    r"configs\[((consumer|streams)\..*|share\.(assign|heartbeat|session).*)\]"
)
REFUSED_VERDICTS = [
    *("backwards", "out of order", "overlapping", "no types", "too few types", "unknown type"),
    *("renewal without the flag", "another's", "partly another's", "past the end"),
    *("again, after the start", "no longer held", "renews another's", "may not renew"),
    "unknown partition",
]
NO_LEADER: dict[str, object] = {r"current_leader\.leader_(id|epoch)": -1}
ALTER = "AlterConfigs IncrementalAlterConfigs"
SHARE = "ShareFetch ShareAcknowledge"
SHARE_OFFSETS = "DescribeShareGroupOffsets AlterShareGroupOffsets DeleteShareGroupOffsets"
SASL = "SaslHandshake SaslAuthenticate"
UNKNOWN_KINDS = ["unknown resource type", "unknown pattern type"]
NOT_CLOSED: dict[str, object] = {"connection": "absent"}

INTENDED = [
    Intended(
        "A retry of a batch [before the last five](delivery.md#late-retries)",
        "Produce",
        ["forgotten duplicate"],
        {"error_code": DUPLICATE_SEQUENCE_NUMBER},
    ),
    Intended(
        "APIs and features",
        "ApiVersions",
        ["versions", "ApiVersions 99"],
        {
            r"api_keys\[\d+\]": "absent",
            r"api_keys\[\d+\].max_version": ...,
            r"(supported|finalized)_features\[.*\]": "absent",
        },
    ),
    Intended(
        "APIs and features",
        "ApiVersions",
        ["versions"],
        {
            r"supported_features\[(group|share|transaction).version\](.min_version)?": ...,
            r"(supported|finalized)_features\[share.version\].m.._version(_level)?": 1,
        },
    ),
    Intended(
        "A commit after an abort", "EndTxn", ["abort taken back"], {"error_code": PRODUCER_FENCED}
    ),
    Intended("A commit by hand", "WriteTxnMarkers", ["commit"], {"error_code": INVALID_REQUEST}),
    Intended(
        "A partition's producers", "DescribeProducers", ["producers"], {"coordinator_epoch": -1}
    ),
    Intended(
        "A group of the consumer protocol",
        "ConsumerGroupHeartbeat ConsumerGroupDescribe",
        ["reconciling"],
        {r"members\[member 1\]\.assignment\..*\.partitions": [0]},
    ),
    Intended("APIs and features", "ApiVersions", ["versions"], {r"api_keys\[1100[0-3]\]": ...}),
    Intended(
        "Malformed records",
        "Produce",
        ["offsets with a gap", "key length -2", "not gzip"],
        {"error_code": INVALID_RECORD, "base_offset": -1},
    ),
    Intended(
        "An unknown codec",
        "Produce",
        ["unknown codec"],
        {"error_code": UNSUPPORTED_COMPRESSION_TYPE},
    ),
    Intended("A duplicate batch", "Produce", ["duplicate"], {"log_append_time_ms": -1}),
    Intended(
        "A refused batch",
        "Produce",
        REFUSED_BATCHES,
        {"log_start_offset": -1, r"record_errors\[\d\]": "absent"},
    ),
    Intended(
        "A fetch with a last epoch",
        "Fetch",
        ["longer history"],
        {
            "error_code": OFFSET_OUT_OF_RANGE,
            r"high_watermark|last_stable_offset|log_start_offset|diverging_epoch\..*": -1,
        },
    ),
    Intended("Repeats", "Fetch", ["partition twice"], {r"partitions\[0\](\.records.*|')": ...}),
    Intended("Repeats", "OffsetFetch", ["partition twice"], {r"partitions\[0\]'": "absent"}),
    Intended("Repeats", "DescribeGroups", ["group twice"], {r"groups\[static\]'": "absent"}),
    Intended("Topics by id and by name", "Metadata", ["an id and a name"], {r"topics\[new\]": ...}),
    Intended("A client's name", "ApiVersions", ["invalid software name"], {"error_code": 0}),
    Intended(
        "SyncGroup without a protocol",
        "SyncGroup",
        ["no protocol"],
        {"error_code": 0, "protocol_(type|name)|assignment": ...},
    ),
    Intended("A rebalancing group", "DescribeGroups", ["preparing"], {"member_assignment": b""}),
    Intended(
        "Dots and underscores",
        "CreateTopics",
        ["dot against underscore", "afterwards"],
        {r"topics\[a_b\]\..*": ..., "a_b": 1},
    ),
    Intended("A validated topic", "CreateTopics", ["only validate"], {"has_id": False}),
    Intended(
        "Synonyms", "DescribeConfigs", ["synonyms"], {r"configs\[retention.ms\].synonyms": ...}
    ),
    Intended(
        "A fetch session",
        "Fetch",
        ["another connection"],
        {"error_code": FETCH_SESSION_ID_NOT_FOUND},
    ),
    Intended(
        "Creation on first use",
        "Metadata",
        ["creation"],
        {"error_code": 0, r"partitions\[0\]|topic_id": ...},
    ),
    Intended(
        "The internal topic",
        f"CreateTopics CreatePartitions {ALTER}",
        ["internal topic"],
        {"error_code": INVALID_TOPIC},
    ),
    Intended("Topic settings", "CreateTopics", ["settings"], LISTED_SETTINGS),
    Intended("Topic settings", "DescribeConfigs", ["topic"], LISTED_SETTINGS),
    Intended(
        "Topic settings",
        "CreateTopics",
        ["unsupported setting", "unsupported value", "afterwards"],
        {
            "error_code": INVALID_CONFIG,
            "num_partitions|replication_factor": -1,
            "configs|has_id": False,
            "unsupported-(setting|value)": "absent",
        },
    ),
    Intended(
        "Topic settings",
        ALTER,
        ["unsupported setting", "unsupported value"],
        {"error_code": INVALID_CONFIG},
    ),
    Intended("Delays", "CreateTopics", ["settings"], DELAY_SETTING),
    Intended("Delays", "DescribeConfigs", ["topic"], DELAY_SETTING),
    Intended("Flushing", "CreateTopics", ["settings"], FLUSH_SETTINGS),
    Intended("Flushing", "DescribeConfigs", ["topic"], FLUSH_SETTINGS),
    Intended(
        "Deleting an unknown setting",
        "IncrementalAlterConfigs",
        ["delete an unknown setting"],
        {"error_code": INVALID_CONFIG},
    ),
    Intended(
        "An unknown config operation",
        "IncrementalAlterConfigs",
        ["unknown operation"],
        {"error_code": INVALID_REQUEST},
    ),
    Intended(
        "Broker settings", ALTER, ["broker's unknown setting"], {"error_code": INVALID_REQUEST}
    ),
    Intended("Config resources", "DescribeConfigs", ["loggers"], {"error_code": INVALID_REQUEST}),
    Intended(
        "Config resources",
        "ListConfigResources",
        ["loggers"],
        {r"config_resources\[8 1\]": "absent"},
    ),
    Intended(
        "Assignment", "ShareGroupHeartbeat", ["two members, two partitions"], {"counts": [2, 2]}
    ),
    Intended(
        "Repeats",
        "ShareGroupHeartbeat ShareGroupDescribe",
        ["group twice"],
        {r"groups\[group\]'": "absent"},
    ),
    Intended(
        "A share session", SHARE, ["another connection"], {"error_code": SHARE_SESSION_NOT_FOUND}
    ),
    Intended("The size of a fetch", "ShareFetch", ["in small batches"], {"acquired_records": ...}),
    Intended("A partition's error", SHARE, REFUSED_VERDICTS, NO_LEADER),
    Intended("A partition's error", "ShareFetch", ["member 1"], NO_LEADER),
    Intended("An unknown topic id", SHARE, ["unknown topic"], {"error_code": UNKNOWN_TOPIC_ID}),
    Intended(
        "An unknown topic id",
        "ShareFetch",
        ["the error comes again"],
        {"error_code": UNKNOWN_TOPIC_ID},
    ),
    Intended("Odd share requests", SHARE, ["empty group"], {"error_code": INVALID_REQUEST}),
    Intended(
        "Odd share requests",
        SHARE,
        ["renews and fetches"],
        {"error_code": 0, r"acquisition_lock_timeout_ms|responses\[a\]": ...},
    ),
    Intended("The start offset", SHARE, ["all accepted"], {"start_offset": 3}),
    Intended(
        "An offset past the end",
        SHARE_OFFSETS,
        ["moved past the end"],
        {"start_offset": 9, "lag": 0},
    ),
    Intended("An offset of -1", SHARE_OFFSETS, ["moved to -1"], {r"topics\[a\]": "absent"}),
    Intended(
        "Deleting offsets", SHARE_OFFSETS, ["forgets an unread topic"], {r"responses\[.*\]": ...}
    ),
    Intended(
        "Odd share requests", SHARE_OFFSETS, ["no group id"], {"error_code": INVALID_GROUP_ID}
    ),
    Intended(
        "Group settings", "DescribeConfigs", ["group"], {UNSUPPORTED_GROUP_SETTINGS: "absent"}
    ),
    Intended(
        "Group settings", ALTER, ["group: unsupported setting"], {"error_code": INVALID_CONFIG}
    ),
    Intended(
        "Ranges",
        ALTER,
        ["group: many deliveries", "group: short lock", "group: long lock", "group: few locks"],
        {"error_code": 0},
    ),
    Intended("Back-off", ALTER, ["group: back-off"], {"error_code": 0}),
    Intended(
        "Back-off", "DescribeConfigs", ["group"], {r"configs\[share.retry.backoff(.max)?.ms\]": ...}
    ),
    Intended(
        "Dead letters",
        "DescribeConfigs",
        ["group"],
        {r"configs\[errors.deadletterqueue.copy.record.enable\].value": "true"},
    ),
    Intended(
        "Passwords for PLAIN",
        SASL,
        ["PLAIN with a SCRAM credential"],
        {"error_code": 0, "served": True},
    ),
    Intended(
        "Passwords for PLAIN",
        "SaslHandshake",
        ["PLAIN with a SCRAM credential"],
        NOT_CLOSED | {"auth_bytes": b""},
    ),
    Intended(
        "An unknown user",
        SASL,
        ["SCRAM-SHA-256: unknown user", "SCRAM-SHA-512: unknown user", "the other hash"],
        {"steps": 2},
    ),
    Intended("Odd logins", "SaslHandshake", ["versions twice"], {"error_code": 0}),
    Intended(
        "Odd logins",
        SASL,
        ["short proof"],
        NOT_CLOSED | {"error_code": SASL_AUTHENTICATION_FAILED, "auth_bytes|session_.*": ...},
    ),
    Intended(
        "Odd logins",
        "SaslAuthenticate",
        ["no handshake"],
        NOT_CLOSED | {"error_code": ILLEGAL_SASL_STATE, "auth_bytes|session_.*": ...},
    ),
    Intended(
        "Both hashes at once",
        "AlterUserScramCredentials",
        ["both hashes", "deletes both hashes"],
        {"error_code": 0},
    ),
    Intended(
        "Useless credentials",
        "AlterUserScramCredentials",
        ["no salt", "no password", "short password", "long name"],
        {"error_code": UNACCEPTABLE_CREDENTIAL},
    ),
    Intended(
        "What an ACL can name",
        "CreateAcls",
        [
            *("tokens", "users", "two-phase commit", "long name", "another principal type"),
            *("no user's name", "a host's name", "a range of hosts"),
        ],
        {"error_code": INVALID_REQUEST},
    ),
    Intended(
        "Odd codes in an ACL",
        "CreateAcls",
        ["any resource type", "any pattern type", "match", "any operation", "any permission"],
        {"error_code": INVALID_REQUEST},
    ),
    Intended(
        "Odd codes in an ACL",
        "CreateAcls",
        ["unknown pattern type"],
        NOT_CLOSED | {"throttle_time_ms": 0, "results": {"[]": {"error_code": INVALID_REQUEST}}},
    ),
    Intended(
        "Odd codes in an ACL",
        "DescribeAcls DeleteAcls",
        UNKNOWN_KINDS,
        NOT_CLOSED | {"throttle_time_ms": 0, "error_code|resources|filter_results": ...},
    ),
    Intended("Overlapping filters", "DeleteAcls", ["overlapping"], {"matching_acls": {}}),
    Intended(
        "Removing an unknown quota",
        "AlterClientQuotas",
        ["removes an unknown key"],
        {"error_code": INVALID_REQUEST},
    ),
    Intended(
        "Deleting offsets",
        "DeleteShareGroupOffsets",
        ["member 1"],
        {"error_code": 0, r"responses\[.*\]'?": ...},
    ),
    Intended(
        "Kinds of quota",
        "AlterClientQuotas",
        ["request_percentage", "controller_mutation_rate", "an address", "long name", "type twice"],
        {"error_code": INVALID_REQUEST},
    ),
    Intended(
        "Kinds of quota",
        "DescribeClientQuotas",
        ["no type", "addresses", "addresses and users"],
        {"error_code": UNSUPPORTED_VERSION, "entries": None},
    ),
    Intended(
        "What a refusal names",
        "DescribeUserScramCredentials",
        ["nobody 1"],
        {r"results\[\]": "absent", r"results\[nobody\]": ...},
    ),
    Intended(
        "What a refusal names", "AlterShareGroupOffsets", ["member 1"], {r"responses\[.*\]": ...}
    ),
]
