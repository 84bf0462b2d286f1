use corewood_wire::message::{Envelope, Properties, Property, TableBuf, Value};
use corewood_wire::selector::{Dialect, Selector};

use super::super::orders::{ConsumerId, Terms};
use super::*;
use crate::cluster::topology::{Home, QueueId, QueueRules};
use crate::cluster::{Incarnation, NodeId};
use crate::runtime::CoreId;

const LINE: LineId = LineId(CoreId(0), 1);
const NOW: Timestamp = Timestamp(1_000_000);

fn with_property(text: &str) -> Message {
    let mut headers = TableBuf::default();
    headers.push("a", Value::text(text));
    let envelope = Envelope {
        properties: Properties::default().with(Property::Headers, headers.as_value()),
        ..Envelope::default()
    };
    Message::seal(&envelope, NOW)
}

#[test]
fn a_costly_search_is_spread_over_turns_and_keeps_nobody_else_waiting() {
    let queue = Queue {
        id: QueueId(1),
        space: "/".into(),
        name: "q".into(),
        home: Home::Memory(NodeId(1), Incarnation(1), 0),
        rules: QueueRules::default(),
    };
    let mut dispatch = Dispatch::new(queue.into(), 0, &Memory::new(64 << 20), NOW);
    dispatch.obey(LINE, Order::Open, NOW);
    let unwanted = with_property(&"x".repeat(1 << 10));
    let messages = std::iter::repeat_n(unwanted, 100).chain([with_property("wanted")]);
    for (ticket, message) in (0..).zip(messages) {
        dispatch.obey(LINE, Order::Publish(ticket, message, None), NOW);
    }
    dispatch.advance(NOW);
    let costly = vec!["a LIKE '%w_n%'"; 200].join(" OR ");
    let picky = Terms {
        selector: Some(Selector::parse(&costly, Dialect::Jms).unwrap()),
        pulls: true,
        ..Terms::default()
    };
    let plain = Terms {
        prefetch: 1,
        ..Terms::default()
    };
    let asks = [
        Ask::Subscribe(ConsumerId(1), picky),
        Ask::Pull(ConsumerId(1), 1, 0),
        Ask::Subscribe(ConsumerId(2), plain),
    ];
    for (ticket, ask) in (1000..).zip(asks) {
        dispatch.obey(LINE, Order::Ask(ticket, ask), NOW);
    }

    let (mut alarm, mut served) = (Some(NOW), Vec::new());
    for turn in 0..100 {
        let Some(now) = alarm else { break };
        alarm = dispatch.advance(now);
        for (_, event) in dispatch.events.drain(..) {
            assert!(!matches!(event, Event::Dry(_)), "in turn {turn}");
            if let Event::Delivery(ConsumerId(id), _) = event {
                served.push((id, turn));
            }
        }
    }
    assert!(matches!(served[..], [(2, 0), (1, 10..)]), "{served:?}");
    assert_eq!(alarm, None);
}
