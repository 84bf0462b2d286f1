"""`tutorials.py PREFIX URL...`: the patterns of RabbitMQ's tutorials with pika. See the README."""

import itertools
import sys
import threading
import uuid
from collections.abc import Iterator
from typing import Any

import pika

PREFIX, *URLS = sys.argv[1:]
PERSISTENT = pika.BasicProperties(delivery_mode=pika.DeliveryMode.Persistent)
END = "end"

_urls = itertools.cycle(URLS)


def connect() -> Any:
    return pika.BlockingConnection(pika.URLParameters(next(_urls))).channel()


def declare(name: str) -> tuple[Any, str]:
    channel = connect()
    return channel, channel.queue_declare(f"{PREFIX}-{name}", durable=True).method.queue


def hire() -> tuple[Any, Iterator[Any]]:
    channel, queue = declare("tasks")
    channel.basic_qos(prefetch_count=1)
    return channel, channel.consume(queue)


def work_queue() -> None:
    boss, queue = declare("tasks")
    for number in range(4):
        boss.basic_publish("", queue, f"task-{number}", PERSISTENT)

    slow, its_tasks = hire()
    print("work slow", next(its_tasks)[2].decode())
    quick, tasks = hire()
    for done, (method, _, body) in enumerate(itertools.islice(tasks, 4), 1):
        print("work quick", body.decode() + "*" * method.redelivered)
        quick.basic_ack(method.delivery_tag)
        if done == 3:
            slow.connection.close()


def broadcast(kind: str, bindings: dict[str, list[str]], keys: list[str]) -> None:
    exchange, subscribers = f"{PREFIX}-{kind}", {}
    for name, patterns in bindings.items():
        channel = connect()
        channel.exchange_declare(exchange, kind)
        queue = channel.queue_declare("", exclusive=True).method.queue
        for pattern in [*patterns, END]:
            channel.queue_bind(queue, exchange, pattern)
        subscribers[name] = channel.consume(queue, auto_ack=True)

    publisher = connect()
    publisher.exchange_declare(exchange, kind)
    for key in [*keys, END]:
        publisher.basic_publish(exchange, key, key)

    for name, deliveries in subscribers.items():
        while (body := next(deliveries)[2].decode()) != END:
            print(kind, name, body)


def rpc() -> None:
    def answer(channel: Any, method: Any, properties: Any, body: bytes) -> None:
        reply = pika.BasicProperties(correlation_id=properties.correlation_id)
        channel.basic_publish("", properties.reply_to, str(int(body) ** 2), reply)
        channel.basic_ack(method.delivery_tag)

    server, queue = declare("rpc")
    server.basic_qos(prefetch_count=1)
    server.basic_consume(queue, answer)
    threading.Thread(target=server.start_consuming, daemon=True).start()

    client = connect()
    callback = client.queue_declare("", exclusive=True).method.queue
    replies = client.consume(callback, auto_ack=True)
    for number in (3, 12):
        request = pika.BasicProperties(reply_to=callback, correlation_id=str(uuid.uuid4()))
        client.basic_publish("", queue, str(number), request)
        body = next(it[2] for it in replies if it[1].correlation_id == request.correlation_id)
        print("rpc", number, body.decode())


def confirms() -> None:
    channel, queue = declare("confirms")
    channel.confirm_delivery()
    for _ in range(10):
        channel.basic_publish("", queue, "alone", PERSISTENT)
    print("confirms alone", channel.queue_declare(queue, passive=True).method.message_count)

    outstanding = set(range(1, 501))

    def on_confirm(frame: Any) -> None:
        if not isinstance(frame.method, pika.spec.Basic.Ack):
            sys.exit("a message was nacked")
        last = frame.method.delivery_tag
        outstanding.difference_update(range(last + 1) if frame.method.multiple else [last])
        if not outstanding:
            connection.ioloop.stop()

    def on_channel(hasty: Any) -> None:
        hasty.confirm_delivery(on_confirm)
        for _ in outstanding:
            hasty.basic_publish("", queue, "streamed", PERSISTENT)

    connection = pika.SelectConnection(
        pika.URLParameters(next(_urls)), lambda it: it.channel(on_open_callback=on_channel)
    )
    connection.ioloop.start()
    print("confirms streamed", channel.queue_declare(queue, passive=True).method.message_count)


if __name__ == "__main__":
    work_queue()
    broadcast("fanout", {"first": [], "second": []}, ["one", "two"])
    broadcast("direct", {"errors": ["error"], "all": ["info", "error"]}, ["info", "debug", "error"])
    broadcast(
        "topic",
        {"kernel": ["kernel.#"], "urgent": ["*.error", "kernel.*"]},
        ["kernel.error", "cron.error", "cron.info", "kernel.disk.error"],
    )
    rpc()
    confirms()
