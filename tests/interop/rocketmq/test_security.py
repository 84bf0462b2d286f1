"""Access keys are users, and are held to their ACLs. All is over TLS, which Java verifies."""

import secrets

import pytest

from harness.driver import ClientError
from harness.security import ADMIN, DESCRIBE, GROUP, READ, TOPIC, WRITE, acl, add_user, grant
from harness.topic import unique
from rocketmq.messages import Message, bodies, half, spread
from rocketmq.stage import QUEUES, staged

pytestmark = pytest.mark.corewood_only

# How the clients word the code for a lack of permission.
REFUSED = r"(?i)code\W+16\b"


def new_user(stage, *rights):
    """Gives its access key and secret key. Each right is an operation and a resource."""
    user, secret = add_user(stage.server.kafka, unique("user")).user, secrets.token_hex(16)
    stage.server.cwctl("user", "secret-key", user, "--secret-key-file", "-", stdin=secret)
    grant(stage.server.kafka, *(acl(user, *right) for right in rights))
    return user, secret


@staged(secured=True)
def test_the_least_rights_suffice(stage):
    stage.create_topic()
    writer = new_user(stage, (WRITE, TOPIC, stage.topic))
    reader = new_user(stage, (READ, TOPIC, stage.topic), (READ, GROUP, stage.group))
    plain, batch = spread("plain", QUEUES), spread("batch", 1, each=2)
    halves = [half("prompt", "commit"), half("checked", "commit", silent=True)]
    shaky = Message(b"shaky", properties={"failures": "1"})

    stage.log_in(*writer)
    producer, transactional = stage.producer(), stage.producer(transactional=True)
    transactional.answer_checks()
    producer.send([*plain, shaky])
    producer.send(batch, "batch")
    transactional.send(halves)
    stage.log_in(*reader)
    consumer = stage.consumer(retry_level=1)

    sent = [*plain, *batch, *halves, shaky]
    assert set(bodies(consumer.wait_for(sent))) == set(bodies(sent))
    assert [each.retries for each in consumer.wait_for_tries(shaky, 2)] == [0, 1]


@staged(secured=True)
def test_a_send_needs_the_secret_and_the_right(stage):
    topic = stage.create_topic(queues=1)
    writer, _ = new_user(stage, (WRITE, TOPIC, stage.topic))
    reader = new_user(stage, (READ, TOPIC, stage.topic))

    # These get no route, and the clients do not say why.
    for keys in [(None, None), (writer, "wrong"), ("nobody", "wrong")]:
        stage.log_in(*keys)
        with pytest.raises(ClientError, match=r"(?i)route info"):
            stage.producer().send([Message(b"refused")])
    stage.log_in(*reader)
    with pytest.raises(ClientError, match=REFUSED):
        stage.producer().send([Message(b"refused")])

    assert topic.end_offsets() == [0]


@staged(secured=True)
def test_a_consumer_needs_the_topic_and_the_group(stage):
    stage.create_topic(queues=1)
    groups = [unique("group") for _ in range(2)]
    without_group = new_user(stage, (READ, TOPIC, stage.topic))
    without_topic = new_user(stage, (DESCRIBE, TOPIC, stage.topic), (READ, GROUP, groups[1]))
    stage.log_in(ADMIN.user, ADMIN.password)
    producer, early, late = stage.producer(), Message(b"early"), Message(b"late", delay_level=1)
    producer.send([early])

    refused = []
    for keys, group in zip((without_group, without_topic), groups, strict=True):
        stage.log_in(*keys)
        refused.append(stage.consumer(group=group))
    stage.log_in(ADMIN.user, ADMIN.password)
    allowed = stage.consumer()
    allowed.wait_for([early])
    producer.send([late])
    allowed.wait_for([late])

    assert [consumer.received for consumer in refused] == [[], []]
