"""The status page in headless Chromium."""

import re
from contextlib import closing
from urllib.parse import urlencode, urlsplit

import pytest

from harness import monitoring, samples, security
from harness.batches import record
from harness.broker import secret_file
from harness.browser import WAIT_SECONDS, Tab, chromium
from harness.monitoring import (
    amqp_queue,
    commit,
    delayed_topic,
    holding,
    http_address,
    monitored,
    produce,
)
from harness.topic import Topic
from harness.waiting import wait_until

pytestmark = pytest.mark.corewood_only

MARKUP = "<img src=x onerror=console.error(1)><script>console.error(2)</script>"
# The last character reverses what follows it.
HOSTILE = MARKUP + "\x1b\u202e"
HOSTILE_AS_SHOWN = MARKUP + "U+001BU+202E"

STATUS = "[role=status]"


@pytest.fixture(scope="module")
def server():
    with monitored() as started:
        yield started


@pytest.fixture(scope="module")
def browser():
    with chromium() as started:
        yield started


class Page(Tab):
    def __init__(self, browser):
        super().__init__(browser)
        self.hosts = set()
        self.tolerated = None
        """A pattern for the failed requests that the test brings about."""

    def open(self, broker, view, login="", **parameters):
        host = http_address(broker.nodes[0])
        self.hosts.add(host)
        self.visit(f"http://{login}{host}/#/{view}?{urlencode(parameters)}")

    def wait_for_row(self, *cells):
        try:
            wait_until(lambda: [*cells] in self.rows("tbody tr"), f"the row {cells}", WAIT_SECONDS)
        except TimeoutError as error:
            error.add_note(f"The page says {self.texts('main')}")
            raise

    def values(self):
        return [row[-1] for row in self.rows("summary")]

    def turn(self, button):
        """The values of the next page. The click clears the status at once."""
        self.click("button", button)
        self.wait_for(STATUS, "newest first")
        return self.values()


@pytest.fixture
def page(browser):
    """Whatever a test does, the page asks no other host, and its console stays quiet."""
    with closing(Page(browser)) as opened:
        yield opened
        urls = [urlsplit(url) for url in opened.requests() if not url.startswith("data:")]
        assert {f"{url.hostname}:{url.port}" for url in urls} == opened.hosts
        complaints = opened.complaints()
        if opened.tolerated:
            complaints = [it for it in complaints if not re.search(opened.tolerated, it)]
        assert complaints == []


def numbered(numbers, key=b"key"):
    return [record(index, key, b"%d" % number) for index, number in enumerate(numbers)]


def newest_first(start, stop):
    return [str(number) for number in reversed(range(start, stop))]


def test_the_overview_draws_load_and_outlasts_a_restart(page):
    with monitored() as server:
        topic = Topic(server, partitions=2).create()
        page.open(server, "overview")
        page.wait_for_row(
            "1 (this one)", "up", server.address, "\N{EN DASH}", "controller", "2", "2"
        )
        assert page.rows(".tiles > div")[:2] == [["Nodes up", "1 of 1"], ["Partitions", "2"]]

        def is_charted():
            produce(topic, numbered(range(10)))
            legends = " ".join(page.texts("#records-chart li, #produce-chart li, #commit-chart li"))
            return re.fullmatch(r"In [1-9][\d.K]*/s( p(50|99) [\d.]+ m?s){4}", legends)

        wait_until(is_charted, "the charts to show the load", WAIT_SECONDS)
        assert len(page.texts("#cores-chart li")) == 2
        assert all(page.each(".chart path", "it => /^M[\\d.]+ [\\d.]+/.test(it.getAttribute('d'))"))

        page.tolerated = "net::ERR_|status of 503"
        server.stop()
        page.wait_for("[role=alert]", "The server does not answer. What you see is from")
        monitoring.restart(server)
        page.wait_for(".note", "Node 1 restarted")
        assert page.texts("[role=alert]") == [""]
        assert not any("-" in it or "NaN" in it for it in page.texts(".chart b"))


def test_percentiles_come_from_what_a_histogram_has_gained(server, page):
    page.open(server, "groups")
    page.wait_for("h1")
    point = page.evaluate("""import("./history.js").then(({ History }) => {
        const history = new History();
        const sample = (time_ms, records_in, produce) => ({
            node: 1, time_ms, counters: { records_in }, cpu_seconds: [time_ms / 4000], memory: {},
            latency: { bounds: [1, 2, 4], produce, commit: [5, 0, 0, 0] },
        });
        history.add(sample(0, 1000, [900, 0, 0, 0]));
        history.add(sample(2000, 1100, [900, 0, 80, 20]));
        return history.points.at(-1);
    })""")
    assert (point["records"], point["cores"]) == ([50], [0.25])
    assert (point["produce"], point["commit"]) == ([3.25, 4], [None, None])


def test_links_lead_from_the_topics_to_a_partitions_messages_and_back(server, page):
    topic = Topic(server, partitions=2).create()
    size = produce(topic, numbered(range(3)), partition=1)

    page.open(server, "topics")
    page.fill("[name=prefix]", "nothing-is-named-so")
    page.wait_for(".empty", "There are no topics of such a name")
    page.fill("[name=prefix]", topic.name)
    page.wait_for_row(topic.name, "healthy", "2", "1", "3", f"{size} B", "Browse")
    page.click("td a", topic.name)
    page.wait_for_row("1", "healthy", "1", "1", "1", "0", "3", f"{size} B", "Browse")
    page.click("tr:last-child a", "Browse")
    page.wait_for(STATUS, "3 messages")
    assert page.values() == newest_first(0, 3)

    page.evaluate("history.go(-2)")
    page.wait_for("#topics-view td", topic.name)
    assert page.each("[name=prefix]", "it => it.value") == [topic.name]

    page.tolerated = "status of 404"
    page.open(server, "topic", name="missing")
    page.wait_for("[role=alert]", "Not found")


def test_amqp_queues_show_their_counts_and_names_stay_text(page):
    with monitored() as server:
        (node,) = server.nodes
        with amqp_queue(node, "tasks", durable=True), amqp_queue(node, HOSTILE, durable=False):
            page.open(server, "queues")
            page.wait_for_row("tasks", "/", "tasks", "1", "3", "2", "1")
            page.wait_for_row(HOSTILE_AS_SHOWN, "/", "in memory", "1", "3", "2", "1")
        assert page.texts("main img, main script") == []
        # The page goes on asking while the server stops.
        page.tolerated = "net::ERR_|status of 503"


def test_groups_and_queues_show_their_backlog_and_names_stay_text(server, page):
    topic, delayed = Topic(server).create(), delayed_topic(server, pending=3)
    produce(topic, numbered(range(4)))
    produce(topic, numbered(range(6)))
    commit(HOSTILE, topic, [3])

    page.open(server, "groups")
    page.wait_for_row(HOSTILE_AS_SHOWN, topic.name, "7", "0", "Empty", "classic")
    assert page.texts("main img, main script") == []

    with holding("queue" + HOSTILE, topic):
        page.click("nav a", "Queues")
        page.wait_for_row("queue" + HOSTILE_AS_SHOWN, topic.name, "10", "4", "1")
        page.wait_for_row(delayed.name, "3")
    assert page.texts("main img, main script") == []

    # The address is as little to be trusted.
    page.tolerated = "status of 40[04]"
    page.open(server, "topic", name=HOSTILE)
    page.wait_for("[role=alert] p")
    assert page.texts("h1") == [HOSTILE_AS_SHOWN]
    assert page.texts("main img, main script") == []


def test_a_message_opens_and_its_payloads_stay_text(server, page):
    topic, hostile = Topic(server).create(), HOSTILE.encode()
    records = [record(0, hostile, hostile, [(HOSTILE, hostile)]), record(1, None, b"\xff\x00\x01")]
    produce(topic, [*records, record(2, b"", b"a" * 5000)])

    page.open(server, "messages", topic=topic.name)
    page.wait_for(STATUS, "3 messages")
    assert [row[1:] for row in page.rows("summary")] == [
        ["0", "2", "empty", "a" * 200 + "…"],
        ["0", "1", "null", "hex ff 00 01"],
        ["0", "0", HOSTILE_AS_SHOWN, HOSTILE_AS_SHOWN],
    ]

    for place in (3, 2, 1):
        page.each(f"details:nth-child({place}) summary", "it => it.focus()")
        page.press_enter()
        page.wait_for(f"details:nth-child({place}) dl")
    assert page.texts("pre") == ["a" * 4096, "ff 00 01", "/wAB", *[HOSTILE_AS_SHOWN] * 3]
    assert page.texts("dt")[-1] == f"Header {HOSTILE_AS_SHOWN}"
    page.wait_for("dd", "5,000 bytes, of which the first 4,096 are shown")
    assert page.texts("main img, main script") == []

    page.resize(360, 700)
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_pages_merge_the_partitions_by_time_and_miss_nothing(server, page):
    topic = Topic(server, partitions=3).create()
    for first in range(0, 120, 20):
        numbers = range(first, first + 20)
        produce(topic, numbered(numbers), first // 20 % 2, samples.START_MS + 10 * first)

    page.open(server, "messages", topic=topic.name)
    page.wait_for(STATUS, "newest first")
    assert page.values() == newest_first(70, 120)
    assert page.turn("Older") == newest_first(20, 70)
    assert page.turn("Older") == newest_first(0, 20)
    assert page.texts("button:disabled") == ["Older"]
    assert page.turn("Newer") == newest_first(20, 70)
    assert page.turn("Newer") == newest_first(70, 120)
    assert page.texts("button:disabled") == ["Newer"]

    page.fill("[name=partition]", "1")
    page.fill("[name=offset]", "21")
    assert page.turn("Show") == ["61", "60", *newest_first(20, 40)]
    page.wait_for("details[open] pre", "61")


def test_a_page_reaches_past_offsets_without_messages(server, page):
    topic = Topic(server).create({"delayed.delivery.enable": "true"})
    produce(topic, numbered(range(150)))
    held = [("corewood-delay-ms", b"86400000")]
    produce(topic, [record(index, headers=held) for index in range(700)])
    produce(topic, numbered(range(150, 160)))

    page.open(server, "messages", topic=topic.name)
    page.wait_for(STATUS, "newest first")
    assert page.values() == newest_first(110, 160)
    assert page.turn("Older") == newest_first(60, 110)
    assert page.turn("Newer") == newest_first(110, 160)


def test_the_tail_shows_new_records_and_keeps_only_the_newest(server, page):
    topic = Topic(server, partitions=2).create()
    page.open(server, "messages", topic=topic.name)
    page.wait_for(STATUS, "There are no messages")
    page.click("button", "Live tail")
    page.wait_for(STATUS, "0 new messages")

    produce(topic, numbered([0]), 1, samples.START_MS)
    page.wait_for(STATUS, "1 new message")
    assert page.values() == ["0"]

    produce(topic, numbered(range(1, 151)), 0, samples.START_MS + 10_000)
    produce(topic, numbered(range(151, 251)), 1, samples.START_MS + 20_000)
    page.wait_for(STATUS, "201 new messages. The newest 200 are kept. Skipped 50 offsets")
    assert page.values() == newest_first(51, 251)

    page.click("button", "Stop")
    page.wait_for(STATUS, "Stopped")
    assert page.values() == newest_first(51, 251)


def test_a_search_finds_a_key_in_every_partition(server, page):
    topic, key = Topic(server, partitions=3).create(), "größe & +1 " + MARKUP
    for partition in range(3):
        produce(topic, numbered(range(120), key.encode() + b"s"), partition)
    # More than one answer holds.
    produce(topic, numbered(range(130), key.encode()), 2, samples.START_MS)
    produce(topic, numbered([130], key.encode()), 0)

    page.open(server, "messages")
    page.fill("[name=topic]", topic.name)
    page.fill("[name=key]", key)
    page.press_enter()

    page.wait_for(STATUS, "Searched 100%: 131 messages with this key")
    assert page.values() == newest_first(0, 131)
    assert {row[3] for row in page.rows("summary")} == {key}


def test_a_limited_user_sees_only_their_topic(page):
    with monitored() as server:
        own, other = Topic(server).create(), Topic(server).create()
        for topic in (own, other):
            produce(topic, [record(0, value=topic.name.encode())])
        commit("group", other, [0])
        password_file = secret_file(server.nodes[0], security.PASSWORD)
        monitoring.restart(server, "--auth", "password", "--admin-password-file", password_file)
        admin = security.as_admin(server)
        reader = security.add_user(admin, "reader")
        security.grant(admin, security.acl(reader.user, security.READ, security.TOPIC, own.name))

        page.tolerated = "status of 403"
        page.open(server, "overview", login=f"{reader.user}:{reader.password}@")
        page.wait_for(".note", "The overview needs the right to describe the cluster")
        page.click(".note a", "your topics")
        page.wait_for("td", own.name)
        assert page.texts("td:first-child") == [own.name]
        page.click("td a", "Browse")
        page.wait_for("summary", own.name)

        page.fill("[name=topic]", other.name)
        page.click("button", "Show")
        page.wait_for("[role=alert]", "You do not have the right to see this")
        assert page.values() == []
        page.click("nav a", "Groups")
        page.wait_for(".empty", "There are no groups that you may see")
        page.visit("about:blank")
