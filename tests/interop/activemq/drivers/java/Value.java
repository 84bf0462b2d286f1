import java.util.HexFormat;

/** A property or a part of a body, with the name of its Java type. */
record Value(String kind, String text) {
    static Value of(Object value) {
        if (value == null) {
            return new Value("null", "");
        }
        var text = value instanceof byte[] bytes ? HexFormat.of().formatHex(bytes) : value.toString();
        return new Value(value.getClass().getSimpleName(), text);
    }

    Object parse() {
        return switch (kind) {
            case "null" -> null;
            case "Boolean" -> Boolean.valueOf(text);
            case "Byte" -> Byte.valueOf(text);
            case "Short" -> Short.valueOf(text);
            case "Integer" -> Integer.valueOf(text);
            case "Long" -> Long.valueOf(text);
            case "Float" -> Float.valueOf(text);
            case "Double" -> Double.valueOf(text);
            case "Character" -> Character.valueOf(text.charAt(0));
            case "String" -> text;
            case "byte[]" -> HexFormat.of().parseHex(text);
            default -> throw new IllegalArgumentException("unknown type " + kind);
        };
    }
}
