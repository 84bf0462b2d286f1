"""What one protocol writes to a topic, every protocol reads."""

import pytest

from activemq.jms import CLIENT
from activemq.stage import staged
from contract import Record
from harness import driver as kafka
from harness import samples
from harness.clients import FRANZ_GO
from harness.topic import Topic, unique
from rocketmq import clients as rocketmq
from rocketmq.driver import JAVA, Driver
from rocketmq.messages import Message

pytestmark = [pytest.mark.corewood_only, pytest.mark.lengthy]


class Kafka:
    def __init__(self, stage, topic):
        self.topic, self.driver = topic, kafka.Driver(FRANZ_GO, stage.server.kafka.address)
        stage.callback(self.driver.stop)

    def write(self, body, origin):
        self.driver.produce(self.topic, [Record(0, None, body, (("origin", origin.encode()),))])

    def read(self, count):
        records = self.driver.consume(self.topic, count)
        return [(it.value, dict(it.headers)["origin"].decode()) for it in records]


class RocketMQ:
    def __init__(self, stage, topic):
        addresses = ["{}:{}".format(*stage.server.address(it, "rocketmq")) for it in stage.nodes]
        driver = Driver(JAVA, stage.directory, stage.directory / "authority.crt")
        stage.callback(driver.kill)
        self.common = (driver, rocketmq.Access(addresses, 30_000))
        self.names = {"topic": topic.name, "group": unique("group")}

    def write(self, body, origin):
        producer = rocketmq.Producer(*self.common, **self.names, codec="zlib")
        producer.send([Message(body, properties={"origin": origin})])

    def read(self, count):
        options = {"style": "pull", "tags": "*", "sql": "", "start": "first", "retries_max": -1}
        consumer = rocketmq.Consumer(*self.common, **self.names, **options)
        return [(it.body, it.properties["origin"]) for it in consumer.wait_for_count(count)]


class Amqp:
    def __init__(self, stage, topic):
        self.queue, self.channel = topic.name, stage.amqp()

    def write(self, body, origin):
        self.channel.send(self.queue, body, headers={"origin": origin})

    def read(self, count):
        taken = self.channel.take(self.queue, count)
        self.channel.close()
        return [(it.body, it.headers["origin"]) for it in taken]


class OpenWire:
    def __init__(self, stage, topic):
        self.queue, self.session = f"queue://{topic.name}", stage.session(CLIENT)

    def write(self, body, origin):
        self.session.send(self.queue, body, properties={"origin": origin})

    def read(self, count):
        taken = self.session.consumer(self.queue).take(count)
        self.session.close()
        return [(it.body, it.properties["origin"]) for it in taken]


class Stomp:
    def __init__(self, stage, topic):
        self.queue, self.client = f"/queue/{topic.name}", stage.stomp()

    def write(self, body, origin):
        self.client.send(self.queue, body, origin=origin)

    def read(self, count):
        self.client.subscribe(self.queue, "client")
        taken = self.client.take(count)
        self.client.disconnect()
        return [(it.body, it.headers["origin"]) for it in taken]


@staged(["6"])
@pytest.mark.parametrize("creator", ["Kafka", "JMS"])
def test_each_protocol_reads_what_each_writes(stage, creator):
    """The last three share the topic's queue, so none of them acks."""
    topic = Topic(stage.server.kafka)
    if creator == "Kafka":
        topic.create()
    else:
        stage.admin.consumer(f"queue://{topic.name}").close()
        topic.wait_until_served()
    clients = {it.__name__: it(stage, topic) for it in (Kafka, RocketMQ, Amqp, OpenWire, Stomp)}
    written = [(name.encode() + samples.NOT_UTF_8, f"{name} größe") for name in clients]

    for client, (body, origin) in zip(clients.values(), written, strict=True):
        client.write(body, origin)

    read = {name: client.read(len(written)) for name, client in clients.items()}
    assert read == dict.fromkeys(clients, written)
