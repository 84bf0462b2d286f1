"""Making, finding and removing ACLs."""

from comparison.peer import CLOSED, Peer, scenario
from harness.messages import Message
from harness.security import (
    ALL,
    ALTER,
    ANY,
    CLUSTER,
    CLUSTER_NAME,
    DENY,
    GROUP,
    LITERAL,
    MATCH,
    PREFIXED,
    READ,
    TOPIC,
    TRANSACTIONAL_ID,
    WRITE,
    acl,
    acl_filter,
    grant,
    settle,
)

UNKNOWN = 0
DELEGATION_TOKEN, USER = 6, 7
CREATE_TOKENS, TWO_PHASE_COMMIT = 13, 15

_FIELDS = "resource_type resource_name pattern_type principal host operation permission_type"


def _lines(peer: Peer, acls: list[Message]) -> list[str]:
    """Those of this scenario, in one order."""
    lines = (" ".join(str(each[name]) for name in _FIELDS.split()) for each in acls)
    return sorted(line for line in lines if peer.prefix in line)


def _described(peer: Peer, wanted: Message) -> Message:
    if (answer := peer.call("DescribeAcls", **wanted)) == CLOSED:
        return answer
    acls = [resource | each for resource in answer["resources"] for each in resource["acls"]]
    return answer | {"resources": _lines(peer, acls)}


def _deleted(peer: Peer, *filters: Message) -> Message:
    if (answer := peer.call("DeleteAcls", filters=filters)) == CLOSED:
        return answer
    for result in answer["filter_results"]:
        result["errors"] = sum(each["error_code"] != 0 for each in result["matching_acls"])
        result["matching_acls"] = _lines(peer, result["matching_acls"])
    return answer


def _samples(peer: Peer) -> list[Message]:
    user, name = peer.name("user"), peer.name("ab")
    return [
        acl(user, READ, TOPIC, name),
        acl(user, ALL, TOPIC, name),
        acl(user, READ, TOPIC, name, PREFIXED),
        acl(user, WRITE, TOPIC, peer.name("a"), PREFIXED),
        acl(user, WRITE, TOPIC, peer.name("abc"), PREFIXED),
        acl(user, READ, TOPIC, "*"),
        acl(user, READ, GROUP, name) | {"host": "127.0.0.2", "permission_type": DENY},
        acl(user, ALTER, CLUSTER, CLUSTER_NAME),
        acl("*", WRITE, TRANSACTIONAL_ID, name),
    ]


def _filters(peer: Peer) -> dict[str, Message]:
    named = acl_filter(resource_name_filter=peer.name("ab"))
    return {
        "everything": acl_filter(),
        "a name": named,
        "literal": named | {"pattern_type_filter": LITERAL},
        "prefixed": named | {"pattern_type_filter": PREFIXED},
        "match": named | {"pattern_type_filter": MATCH},
        "match for topics": named | {"pattern_type_filter": MATCH, "resource_type_filter": TOPIC},
        "match without a name": acl_filter(pattern_type_filter=MATCH),
        "the wildcard": acl_filter(resource_name_filter="*"),
        "an empty name": acl_filter(resource_name_filter=""),
        "the cluster": acl_filter(resource_type_filter=CLUSTER),
        "tokens": acl_filter(resource_type_filter=DELEGATION_TOKEN),
        "a user": acl_filter(principal_filter=f"User:{peer.name('user')}"),
        "every user": acl_filter(principal_filter="User:*"),
        "no principal": acl_filter(principal_filter="nonsense"),
        "a host": acl_filter(host_filter="127.0.0.2"),
        "every host": acl_filter(host_filter="*"),
        "reading": acl_filter(operation=READ),
        "the operation All": acl_filter(operation=ALL),
        "denials": acl_filter(permission_type=DENY),
        "unknown resource type": named | {"resource_type_filter": UNKNOWN},
        "unknown pattern type": named | {"pattern_type_filter": UNKNOWN},
        "unknown operation": named | {"operation": 99},
        "unknown permission": named | {"permission_type": 99},
    }


@scenario("DescribeAcls", secured=True)
def descriptions(peer: Peer) -> None:
    grant(peer.broker, *_samples(peer))
    for case, wanted in _filters(peer).items():
        peer.keep(case, _described(peer, wanted))


@scenario("DeleteAcls", secured=True)
def deletions(peer: Peer) -> None:
    user = f"User:{peer.name('user')}"
    filters = _filters(peer)
    malformed = [case for case in filters if case.startswith("unknown")]
    for case in ("everything", "a name", "prefixed", "match", "a host", *malformed):
        peer.call("CreateAcls", creations=_samples(peer))
        # The ACLs of other scenarios have to stay.
        peer.keep(case, _deleted(peer, filters[case] | {"principal_filter": user}))

    peer.call("CreateAcls", creations=_samples(peer))
    reading = acl_filter(principal_filter=user, operation=READ)
    peer.keep("overlapping", _deleted(peer, reading, reading | {"resource_type_filter": GROUP}))
    peer.keep("again", _deleted(peer, reading))
    peer.keep("no filters", _deleted(peer))
    settle(peer.broker)
    peer.keep("afterwards", _described(peer, acl_filter()))


@scenario("CreateAcls", secured=True)
def creations(peer: Peer) -> None:
    good = acl(peer.name("user"), READ, TOPIC, peer.name("good"))
    peer.ask("samples", creations=_samples(peer))
    peer.ask("again", creations=_samples(peer))
    peer.ask("twice", creations=[good, good])
    peer.ask("none", creations=[])
    nameless = good | {"resource_name": ""}
    peer.ask("good beside bad", creations=[nameless, good | {"operation": WRITE}])
    settle(peer.broker)
    peer.keep("afterwards", _described(peer, acl_filter()))

    odd: dict[str, Message] = {
        "any resource type": {"resource_type": ANY},
        "unknown resource type": {"resource_type": 99},
        "tokens": {"resource_type": DELEGATION_TOKEN},
        "users": {"resource_type": USER, "operation": CREATE_TOKENS},
        "two-phase commit": {"resource_type": TRANSACTIONAL_ID, "operation": TWO_PHASE_COMMIT},
        "another cluster": {"resource_type": CLUSTER},
        "no topic's name": {"resource_name": "two words"},
        "long name": {"resource_name": "x" * 256},
        "any pattern type": {"resource_pattern_type": ANY},
        "match": {"resource_pattern_type": MATCH},
        "unknown pattern type": {"resource_pattern_type": UNKNOWN},
        "prefixed wildcard": {"resource_name": "*", "resource_pattern_type": PREFIXED},
        "no principal": {"principal": ""},
        "no principal type": {"principal": "nonsense"},
        "another principal type": {"principal": "Group:staff"},
        "no user's name": {"principal": "User:"},
        "IPv6": {"host": "::1"},
        "no host": {"host": ""},
        "a host's name": {"host": "localhost"},
        "a range of hosts": {"host": "127.0.0.0/8"},
        "any operation": {"operation": ANY},
        "unknown operation": {"operation": 99},
        "pointless operation": {"resource_type": GROUP, "operation": WRITE},
        "any permission": {"permission_type": ANY},
        "unknown permission": {"permission_type": 99},
    }
    for case, changes in odd.items():
        peer.ask(case, creations=[good | changes])
