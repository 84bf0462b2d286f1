//! Messages as records and back.

use fastrand::Rng;

use super::*;
use crate::batch::{Batch, Compression, Decompressor, Rules, Validator};

const SEEDS: u64 = 2000;
const TIME: Timestamp = Timestamp(1_700_000_000_000);
const QUEUE: &str = "the-queue";
const WIDTHS: [(Width, i64, i64); 7] = [
    (Width::I8, -0x80, 0x7f),
    (Width::U8, 0, 0xff),
    (Width::I16, -0x8000, 0x7fff),
    (Width::U16, 0, 0xffff),
    (Width::I32, -0x8000_0000, 0x7fff_ffff),
    (Width::U32, 0, 0xffff_ffff),
    (Width::I64, i64::MIN, i64::MAX),
];

/// Makes values. It keeps nothing, so what they borrow is leaked.
struct Maker(Rng);

impl Maker {
    fn bytes(&mut self, most: usize) -> &'static [u8] {
        let length = self.0.choice([0, 1, 7, most]).unwrap();
        Vec::from_iter((0..length).map(|_| self.0.u8(..))).leak()
    }

    fn name(&mut self) -> &'static str {
        let (part, count) = (self.0.choice(["a", "木", "1."]).unwrap(), self.0.usize(..4));
        part.repeat([0, 1, 5, NAME_BYTES_MAX / part.len()][count])
            .leak()
    }

    /// Never NaN, which is equal to nothing.
    fn value(&mut self, levels: usize) -> Value<'static> {
        let bits = self.0.u64(..);
        match self.0.u8(..if levels == 0 { 12 } else { 14 }) {
            0 => Value::Void,
            1 => Value::Boolean(self.0.bool()),
            2 => Value::Float(f32::from_bits(bits as u32).max(f32::NEG_INFINITY)),
            3 => Value::Double(f64::from_bits(bits).max(f64::NEG_INFINITY)),
            4 => Value::Decimal(bits as i32, self.0.u8(..)),
            5 => Value::Time(bits),
            6 => Value::Bytes(self.bytes(300)),
            7 | 8 => Value::Text(self.bytes(300)),
            9..12 => {
                let (width, least, most) = self.0.choice(WIDTHS).unwrap();
                let numbers = [least, most, self.0.i64(0..12), self.0.i64(least..=most)];
                Value::Integer(width, self.0.choice(numbers).unwrap())
            }
            12 => {
                let values = self.entries(levels - 1).into_iter().map(|it| it.1);
                Box::leak(Box::new(ArrayBuf::from_iter(values))).as_value()
            }
            _ => self.table(levels - 1),
        }
    }

    fn entries(&mut self, levels: usize) -> Vec<(&'static str, Value<'static>)> {
        Vec::from_iter((0..self.0.usize(..5)).map(|_| (self.name(), self.value(levels))))
    }

    fn table(&mut self, levels: usize) -> Value<'static> {
        Box::leak(Box::new(TableBuf::from_iter(self.entries(levels)))).as_value()
    }

    fn envelope(&mut self) -> Envelope<'static> {
        let mut properties = Properties::default();
        for (property, letter, _) in PROPERTIES {
            properties[property] = self.0.bool().then(|| match letter {
                b'S' => Value::Text(self.bytes(NAME_BYTES_MAX)),
                b'B' => Value::Integer(Width::U8, self.0.i64(0..256)),
                b'I' => Value::Integer(Width::I32, self.0.i32(..).into()),
                b'l' => Value::long(self.0.i64(..)),
                b'T' => Value::Time(self.0.u64(..)),
                _ => self.table(2),
            });
        }
        Envelope {
            exchange: self.name(),
            routing_key: self.name(),
            properties,
            body: self.bytes(1000),
        }
    }
}

/// Gives `look` each record of a batch, which has to be one that a partition would admit.
fn with_records<T>(builder: &mut BatchBuilder, look: impl Fn(&Record<'_>) -> T) -> Vec<T> {
    let bytes = builder.finish();
    let rules = Rules {
        batch_bytes_max: usize::MAX,
        timestamp_max: Timestamp(i64::MAX >> 1),
        zstd_allowed: true,
        log_append_time: None,
    };
    Validator::new(1 << 20)
        .validate(bytes.clone(), &rules)
        .unwrap();
    let mut decompressor = Decompressor::new(1 << 20);
    let records = Batch::parse(&bytes)
        .unwrap()
        .records(&mut decompressor)
        .unwrap();
    records.map(|it| look(&it.unwrap())).collect()
}

/// What a Kafka client has written.
fn produced(
    key: Option<&[u8]>,
    value: Option<&[u8]>,
    headers: &[(&str, Option<&[u8]>)],
) -> Message {
    let headers = headers.iter().map(|&(key, value)| RecordHeader {
        key: key.as_bytes(),
        value,
    });
    let mut builder = BatchBuilder::new();
    builder.push_with_headers(TIME, key, value, &Vec::from_iter(headers));
    with_records(&mut builder, Message::copied).remove(0)
}

fn with_headers(table: &TableBuf) -> Envelope<'_> {
    let properties = Properties::default().with(Property::Headers, table.as_value());
    Envelope {
        properties,
        ..Envelope::default()
    }
}

/// The key, the value and the headers that a Kafka client reads.
fn consumed(envelope: &Envelope<'_>) -> Vec<String> {
    let text = |it: Option<&[u8]>| it.map_or("null".into(), |it| it.escape_ascii().to_string());
    let mut builder = BatchBuilder::new();
    Message::seal(envelope, TIME).push_to(&mut builder);
    let parts = |record: &Record<'_>| {
        let headers = record
            .headers()
            .map(|it| text(Some(it.key)) + "=" + &text(it.value));
        Vec::from_iter(
            [text(record.key), text(record.value)]
                .into_iter()
                .chain(headers),
        )
    };
    with_records(&mut builder, parts).remove(0)
}

/// The entries of a table or an array that has `levels`, counting itself.
fn nested(letter: u8, levels: usize) -> Vec<u8> {
    let name: &[u8] = if letter == b'F' { &[0] } else { &[] };
    (1..levels).fold(Vec::new(), |inner, _| {
        [name, &[letter], &(inner.len() as u32).to_be_bytes(), &inner].concat()
    })
}

#[test]
fn each_type_has_the_letter_and_the_bytes_that_rabbitmq_gives_it() {
    let array = ArrayBuf::from_iter([Value::Void, Value::Boolean(false)]);
    let table = TableBuf::from_iter([("k", Value::Void)]);
    let values: [(_, &[u8]); 17] = [
        (Value::Void, b"V"),
        (Value::Boolean(true), b"t\x01"),
        (Value::Integer(Width::I8, -2), b"b\xfe"),
        (Value::Integer(Width::U8, 254), b"B\xfe"),
        (Value::Integer(Width::I16, -2), b"s\xff\xfe"),
        (Value::Integer(Width::U16, 65_534), b"u\xff\xfe"),
        (Value::Integer(Width::I32, -2), b"I\xff\xff\xff\xfe"),
        (
            Value::Integer(Width::U32, 4_294_967_294),
            b"i\xff\xff\xff\xfe",
        ),
        (Value::long(-2), b"l\xff\xff\xff\xff\xff\xff\xff\xfe"),
        (Value::Float(1.5), b"f\x3f\xc0\0\0"),
        (Value::Double(-1.5), b"d\xbf\xf8\0\0\0\0\0\0"),
        (Value::Decimal(314, 2), b"D\x02\0\0\x01\x3a"),
        (Value::Time(258), b"T\0\0\0\0\0\0\x01\x02"),
        (Value::text("é"), b"S\0\0\0\x02\xc3\xa9"),
        (Value::Bytes(b"\xff"), b"x\0\0\0\x01\xff"),
        (array.as_value(), b"A\0\0\0\x03Vt\0"),
        (table.as_value(), b"F\0\0\0\x03\x01kV"),
    ];
    for (value, bytes) in values {
        let entry = [b"\x01n", bytes].concat();
        assert_eq!(
            TableBuf::from_iter([("n", value)]).as_table().as_bytes(),
            entry
        );
        assert_eq!(Table::parse(&entry).unwrap().get("n"), Some(value));
    }
    // These are read, and never written.
    let lenient = Table::parse(b"\x01aL\0\0\0\0\0\0\0\x07\x01bt\x05").unwrap();
    assert_eq!(lenient.get("a"), Some(Value::long(7)));
    assert_eq!(lenient.get("b"), Some(Value::Boolean(true)));
    for letter in (0..=u8::MAX).filter(|it| !b"VtbBsuIilLfdDTSxAF".contains(it)) {
        assert_eq!(
            Table::parse(&[0, letter]),
            Err(TableError::UnknownType(letter))
        );
    }
}

#[test]
fn a_table_gives_its_entries_back_and_can_be_cut_only_between_them() {
    for seed in 0..SEEDS {
        let entries = Maker(Rng::with_seed(seed)).entries(2);
        let (mut table, mut ends) = (TableBuf::default(), vec![0]);
        for &(name, value) in &entries {
            table.push(name, value);
            ends.push(table.as_table().as_bytes().len());
        }
        let bytes = table.as_table().as_bytes();
        for end in 0..=bytes.len() {
            let count = ends.binary_search(&end).or(Err(TableError::Truncated));
            let expected = count.map(|it| entries[..it].iter().map(|it| (it.0.as_bytes(), it.1)));
            let read = Table::parse(&bytes[..end]).map(Table::entries);
            assert_eq!(
                read.map(Vec::from_iter),
                expected.map(Vec::from_iter),
                "seed {seed}"
            );
        }
        let values = entries.iter().map(|it| it.1);
        let array = ArrayBuf::from_iter(values.clone());
        assert!(array.as_value().items().values().eq(values), "seed {seed}");
    }
}

#[test]
fn what_is_nested_is_checked_too() {
    assert_eq!(
        Table::parse(b"\0A\0\0\0\x01?"),
        Err(TableError::UnknownType(b'?'))
    );
    // The outer table has the byte that the inner one lacks.
    assert_eq!(
        Table::parse(b"\0F\0\0\0\x02\0t\0V"),
        Err(TableError::Truncated)
    );
    assert_eq!(
        Table::parse(b"\0S\xff\xff\xff\xff"),
        Err(TableError::Truncated)
    );
    for letter in [b'A', b'F'] {
        let within = |levels| {
            let inner = nested(letter, levels);
            [
                &[0, letter][..],
                &(inner.len() as u32).to_be_bytes(),
                &inner,
            ]
            .concat()
        };
        assert_eq!(Table::parse(&within(DEPTH_MAX)), Err(TableError::TooDeep));
        let deepest = within(DEPTH_MAX - 1);
        let headers = Table::parse(&deepest).unwrap().without(&[]);
        let message = Message::seal(&with_headers(&headers), TIME);
        assert_eq!(
            message.open(QUEUE, &mut TableBuf::default()),
            with_headers(&headers)
        );
    }
}

#[test]
fn a_name_finds_its_first_entry_and_removes_them_all() {
    let [one, two] = [1, 2].map(Value::long);
    let long = "n".repeat(NAME_BYTES_MAX + 1);
    let table = TableBuf::from_iter([("a", one), (&long, one), ("b", two), ("a", two)]);
    let table = table.as_table();
    assert_eq!(
        ["a", "b", "c", &long].map(|it| table.get(it)),
        [Some(one), Some(two), None, None]
    );
    let index = TableIndex::of(table);
    for name in ["", "a", "aa", "b", "c"] {
        assert_eq!(index.get(name.as_bytes()), table.get(name), "{name:?}");
    }
    assert_eq!(
        table.without(&["a", "c"]),
        TableBuf::from_iter([("b", two)])
    );
    assert!(
        one.is_like(Value::Integer(Width::U8, 1)) && Value::text("1").is_like(Value::Bytes(b"1"))
    );
    assert!(!one.is_like(two) && !one.is_like(Value::text("1")));
}

#[test]
fn a_message_comes_back_the_same_from_a_batch() {
    // A server has one for many messages.
    let mut table = TableBuf::default();
    for seed in 0..SEEDS {
        let mut maker = Maker(Rng::with_seed(seed));
        let envelopes = [(); 3].map(|()| maker.envelope());
        let sealed = envelopes.map(|it| Message::seal(&it, Timestamp(maker.0.i64(0..TIME.0))));
        let mut builder = BatchBuilder::new();
        builder.compression([Compression::None, Compression::Lz4][seed as usize % 2]);
        sealed.iter().for_each(|it| it.push_to(&mut builder));
        let read = with_records(&mut builder, |it| (Message::copied(it), Traits::of(it)));
        assert_eq!(
            read,
            sealed.clone().map(|it| (it.clone(), it.traits())),
            "seed {seed}"
        );
        for (message, envelope) in sealed.iter().zip(envelopes) {
            let opened = message.open(QUEUE, &mut table);
            assert_eq!(opened, envelope, "seed {seed}");
            assert_eq!(message.share(opened.body), envelope.body);
            let priority = envelope.properties[Property::Priority].and_then(Value::as_integer);
            assert_eq!(message.traits().priority.map(i64::from), priority);
            assert_eq!(message.traits().body_bytes, envelope.body.len());
        }
    }
}

#[test]
fn numbers_that_are_special_keep_their_bits() {
    let doubles = [
        0.0,
        -0.0,
        f64::INFINITY,
        f64::NAN,
        f64::MAX,
        f64::from_bits(1),
        0.1 + 0.2,
    ];
    let values = doubles
        .into_iter()
        .flat_map(|it| [Value::Double(it), Value::Float(it as f32)]);
    let headers = TableBuf::from_iter(values.map(|it| ("n", it)));
    let message = Message::seal(&with_headers(&headers), TIME);
    assert_eq!(
        message.open(QUEUE, &mut TableBuf::default()),
        with_headers(&headers)
    );
}

#[test]
fn a_kafka_client_reads_a_message_as_text() {
    let array = ArrayBuf::from_iter([Value::Void]);
    let headers = TableBuf::from_iter([
        ("s", Value::text("text")),
        ("n", Value::Integer(Width::I16, -12)),
        ("corewood-priority", Value::text("9")),
        ("b", Value::Boolean(true)),
        ("d", Value::Decimal(314, 2)),
        ("v", Value::Void),
        ("a", array.as_value()),
    ]);
    let properties = (with_headers(&headers).properties)
        .with(Property::ReplyTo, Value::text("back"))
        .with(Property::DeliveryMode, Value::Integer(Width::U8, 2));
    let envelope = Envelope {
        exchange: "logs",
        routing_key: "key",
        properties,
        body: b"body",
    };
    let expected = "key body s=text n=-12 b=true d=314e-2 v=null a=V corewood-types=SstDVA \
                    corewood-delivery-mode=2 corewood-reply-to=back corewood-exchange=logs";
    assert_eq!(consumed(&envelope).join(" "), expected);

    let texts = TableBuf::from_iter([("s", Value::text("text"))]);
    assert_eq!(consumed(&with_headers(&texts)), ["", "", "s=text"]);
    assert_eq!(consumed(&Envelope::default()), ["", ""]);
}

#[test]
fn any_record_is_a_message() {
    let mut table = TableBuf::default();
    let (longest, longer) = ("k".repeat(NAME_BYTES_MAX), "k".repeat(NAME_BYTES_MAX + 1));
    let keys = [
        (None, QUEUE),
        (Some(&b"\xff"[..]), QUEUE),
        (Some(longer.as_bytes()), QUEUE),
        (Some(longest.as_bytes()), &longest),
        (Some(b""), ""),
    ];
    for (key, routing_key) in keys {
        let message = produced(key, None, &[]);
        let opened = message.open(QUEUE, &mut table);
        assert_eq!(
            opened,
            Envelope {
                routing_key,
                ..Envelope::default()
            }
        );
        assert_eq!((message.time, message.traits()), (TIME, Traits::default()));
        assert!(message.share(opened.body).is_empty());
    }

    let headers: [(_, Option<&[u8]>); 4] = [
        ("a", Some(b"\xff")),
        (&*longer, Some(b"1")),
        ("a", None),
        ("", Some(b"")),
    ];
    let expected = [
        ("a", Value::Text(b"\xff")),
        ("a", Value::Void),
        ("", Value::text("")),
    ];
    let message = produced(Some(b""), Some(b""), &headers);
    assert_eq!(
        message.open(QUEUE, &mut table),
        with_headers(&expected.into_iter().collect())
    );
}

#[test]
fn a_kafka_client_can_give_properties_and_one_that_does_not_fit_is_left_out() {
    let long = "x".repeat(NAME_BYTES_MAX + 1);
    let cases = [
        ("priority", "7", Some(Value::Integer(Width::U8, 7)), 7, None),
        ("priority", "256", None, 0, None),
        ("priority", "-1", None, 0, None),
        ("delivery-mode", "two", None, 0, None),
        ("timestamp", "5", Some(Value::Time(5)), 0, None),
        ("timestamp", "-5", None, 0, None),
        ("expiration", "60", Some(Value::text("60")), 0, Some(60)),
        ("expiration", "soon", Some(Value::text("soon")), 0, None),
        ("reply-to", &long, Some(Value::text(&long)), 0, None),
        ("exchange", &long, None, 0, None),
        ("unknown", "1", None, 0, None),
    ];
    for (name, text, value, priority, lifetime_ms) in cases {
        let header = (&*format!("{PREFIX}{name}"), Some(text.as_bytes()));
        let message = produced(Some(b""), None, &[header]);
        let mut expected = Envelope::default();
        if let Some(property) = PROPERTIES.iter().find(|it| it.2 == name) {
            expected.properties[property.0] = value;
        }
        assert_eq!(
            message.open(QUEUE, &mut TableBuf::default()),
            expected,
            "{name} {text}"
        );
        assert_eq!(
            message.traits(),
            Traits {
                body_bytes: 0,
                priority: Some(priority).filter(|it| *it > 0),
                lifetime_ms,
                ..Traits::default()
            }
        );
    }
}

#[test]
fn a_header_that_does_not_fit_its_forged_type_is_text() {
    let (deep_table, deep_array) = (nested(b'F', DEPTH_MAX), nested(b'A', DEPTH_MAX));
    let cases: [(&[u8], &[u8]); 13] = [
        (b"b", b"128"),
        (b"i", b"-1"),
        (b"l", b"9223372036854775808"),
        (b"t", b"yes"),
        (b"d", b"\xff"),
        (b"D", b"1e-256"),
        (b"V", b"something"),
        (b"?", b"1"),
        (b"", b"1"),
        (b"F", b"\x05cut"),
        (b"A", b"?"),
        (b"F", &deep_table),
        (b"A", &deep_array),
    ];
    for (types, text) in cases {
        let headers = [("h", Some(text)), ("corewood-types", Some(types))];
        let (message, mut table) = (produced(Some(b""), None, &headers), TableBuf::default());
        let expected = TableBuf::from_iter([("h", Value::Text(text))]);
        assert_eq!(message.open(QUEUE, &mut table), with_headers(&expected));
    }
}

#[test]
fn whatever_is_forged_opens_as_a_message_that_could_have_been_published() {
    let names = PROPERTIES
        .iter()
        .map(|it| it.2)
        .chain([EXCHANGE, "types", "types"]);
    let names = names
        .map(|it| format!("{PREFIX}{it}"))
        .chain(vec!["h".into(); 16]);
    let names = Vec::from_iter(names);
    for seed in 0..SEEDS {
        let mut maker = Maker(Rng::with_seed(seed));
        let headers = [(); 12].map(|()| {
            let name = maker.0.choice(&names).unwrap().as_str();
            let letters = [(); 8].map(|()| maker.0.choice(*b"VtbBsuIilLfdDTSxAF?").unwrap());
            match name == "corewood-types" {
                true => (name, Some(letters.to_vec().into())),
                false => (name, text::write(maker.value(1))),
            }
        });
        let headers = Vec::from_iter(headers.iter().map(|it| (it.0, it.1.as_deref())));
        let message = produced(Some(maker.bytes(300)), Some(b"body"), &headers);
        let (mut first, mut second) = Default::default();
        let opened = message.open(QUEUE, &mut first);

        let mut frame = Vec::new();
        crate::amqp::put_header(&mut frame, 1, 4, &opened.properties);
        let sent = Properties::decode(&frame[19..frame.len() - 1]);
        // AMQP carries neither JMS's properties nor long text.
        let mut carried = opened.properties;
        for (property, ..) in PROPERTIES {
            let is_of_jms = property as usize >= Property::Form as usize;
            carried[property].take_if(|it| {
                is_of_jms || matches!(it, Value::Text(text) if text.len() > NAME_BYTES_MAX)
            });
        }
        assert_eq!(sent, Ok(carried), "seed {seed}");
        let again = Message::seal(&opened, TIME);
        assert_eq!(again.open(QUEUE, &mut second), opened, "seed {seed}");
        assert_eq!(again.traits(), message.traits(), "seed {seed}");
    }
}
