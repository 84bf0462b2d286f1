//! OpenWire. What decodes must come back the same from our encoder.
//!
//! The input is read as each of a frame without its length, a map, a body and a message's id.

use corewood_wire::batch::Decompressor;
use corewood_wire::message::{ArrayBuf, Table, TableBuf, Value};
use corewood_wire::openwire::{
    Command, Message, MessageId, decode_map, decode_text, encode_map, encode_text, inflate,
};

use super::Target;

pub const TARGET: Target = Target { seeds, run };

const DECOMPRESSED_BYTES_MAX: usize = 64 << 10;

fn seeds() -> Vec<Vec<u8>> {
    // Each command, with zeros for its fields.
    let fitting = |kind: u8| {
        let mut frames = (0..128).map(|zeros| [vec![kind], vec![0; zeros]].concat());
        frames.find(|it| Command::decode(it).is_ok())
    };
    let id = "ID:host-1:2:3:4";
    let message = Message {
        kind: Message::TEXT,
        id: MessageId::parse(id),
        content: Some(b"body"),
        ..Message::default()
    };
    let inner = TableBuf::from_iter([("k", Value::text("\0😀"))]);
    let array = ArrayBuf::from_iter([inner.as_value(), Value::long(1), Value::Double(0.5)]);
    let others = [
        frame_of(&Command::Message(message.into())),
        map_of(&TableBuf::from_iter([("a", array.as_value())])),
        encode_text("é\0😀"),
        id.into(),
    ];
    (0..=u8::MAX).filter_map(fitting).chain(others).collect()
}

fn frame_of(command: &Command<'_>) -> Vec<u8> {
    let mut frame = Vec::new();
    command.put(&mut frame);
    frame.split_off(size_of::<u32>())
}

fn map_of(table: &TableBuf) -> Vec<u8> {
    let mut map = Vec::new();
    encode_map(table.as_table(), &mut map);
    map
}

fn run(input: &[u8]) {
    if let Ok(command) = Command::decode(input) {
        assert_eq!(Command::decode(&frame_of(&command)), Ok(command));
    }
    if let Ok(table) = decode_map(input) {
        // It is stored, and has to pass when it is read back.
        let bytes = table.as_table().as_bytes();
        Table::parse(bytes).unwrap();
        assert_eq!(
            decode_map(&map_of(&table)).unwrap().as_table().as_bytes(),
            bytes
        );
    }
    if let Ok(Some(text)) = decode_text(input) {
        str::from_utf8(text.as_bytes()).unwrap();
        assert_eq!(decode_text(&encode_text(&text)), Ok(Some(text)));
    }
    if let Ok(plain) = inflate(
        Message::TEXT,
        input,
        &mut Decompressor::new(DECOMPRESSED_BYTES_MAX),
    ) {
        assert!(plain.len() <= DECOMPRESSED_BYTES_MAX);
    }
    let text = String::from_utf8_lossy(input);
    if let Some(id) = MessageId::parse(&text) {
        assert_eq!(id.to_string(), text);
    }
}
