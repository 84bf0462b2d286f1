//! Selectors against examples, and against slow and obvious models.

use fastrand::Rng;

use super::like::Pattern;
use super::*;
use crate::message::Width;

fn property(name: &str) -> Option<Value<'static>> {
    Some(match name {
        "five" => Value::Integer(Width::I32, 5),
        "most" => Value::long(i64::MAX),
        "least" => Value::long(i64::MIN),
        "half" => Value::Float(0.5),
        "price" => Value::Decimal(250, 2),
        "nan" => Value::Double(f64::NAN),
        "yes" => Value::Boolean(true),
        "no" => Value::Boolean(false),
        "name" | "größe" | "contains" => Value::text("it's"),
        "ten" => Value::text("10"),
        "truth" => Value::text("TRUE"),
        "broken" => Value::Text(b"a\xff"),
        "bytes" => Value::Bytes(b"it's"),
        "void" => Value::Void,
        _ => return None,
    })
}

/// `None` is unknown, which shows in that the opposite does not match either.
fn truth(text: &str, dialect: Dialect) -> Option<bool> {
    let matches = |text: &str| match Selector::parse(text, dialect) {
        Ok(selector) => selector.matches(property),
        Err(error) => panic!("{text}: {error}"),
    };
    let (plain, opposite) = (matches(text), matches(&format!("NOT ({text})")));
    assert!(!(plain && opposite), "{text}");
    (plain || opposite).then_some(plain)
}

/// `texts` has semicolons between them.
fn check(dialect: Dialect, expected: Option<bool>, texts: &str) {
    for text in texts.split(';') {
        assert_eq!(truth(text, dialect), expected, "{text}");
    }
}

#[test]
fn literals_have_javas_forms_and_keywords_any_case() {
    let texts = "0x1f = 31; 0XaL = 10; 017 = 15; 0 = 0L; 5. = five; .5 = half; 5e-1 = half; 0.5F = half;
        1.E+1 = 10; 09.5 = 9.5; 2d = 2; least = -9223372036854775808; least + 1 <> -9223372036854775808;
        name = 'it''s'; '''' <> ''; größe = name; tRuE aNd nOt FaLsE; five=5or no; Five is null;
        /* a */ five -- b\n = /***/ 5; five--1 = 6";
    check(Dialect::Jms, Some(true), texts);
}

#[test]
fn operators_bind_as_in_sql_and_no_number_is_out_of_reach() {
    let texts =
        "1 + 2 * 3 = 7; (1 + 2) * 3 = 9; 10 - 3 - 2 = five; 8 / 4 / 2 = 1; five / 2 = price;
        -five % 3 = -2; - -five = +five; yes OR yes AND no; NOT five = 6; NOT (NOT no AND no);
        yes = NOT no; five > 1 = yes; five BETWEEN 2 + 3 AND 5 AND yes; five NOT BETWEEN 6 AND 7;
        most - 1 < most; most + most > most; -least > 0; least * least > 0; least / -1 > 0;
        least % -1 = 0; 1 / 0 > most; name + five + yes = 'it''s5true'; ten < name";
    check(Dialect::Jms, Some(true), texts);
    check(
        Dialect::Jms,
        Some(false),
        "0 / 0 = 0; 1 % 0 = 0; nan = nan; nan < 1; five BETWEEN 6 AND 4",
    );
}

#[test]
fn what_is_missing_is_unknown_and_another_type_is_unequal() {
    let unknown = "gone; void; gone = 1; 1 = gone; gone <> gone; gone + 1 > 0; -name < 0; five * name = 0;
        gone IN ('a'); gone NOT LIKE '%'; five IN ('5'); five BETWEEN gone AND 9; yes AND gone; no OR gone";
    check(Dialect::Jms, None, unknown);
    let untrue = "ten = 10; ten > 1; ten NOT BETWEEN 1 AND 2; truth; truth = TRUE; five; yes = 1;
        five LIKE '5'; bytes = name; bytes IS NULL; five BETWEEN gone AND 4; name NOT IN ('z', 'it''s', 'a')";
    check(Dialect::Jms, Some(false), untrue);
    let texts =
        "gone IS NULL; void IS NULL; gone + 1 IS NULL; no IS NOT NULL; ten <> 10; broken LIKE 'a_'";
    check(Dialect::Jms, Some(true), texts);
}

#[test]
fn text_is_read_as_what_it_is_compared_with_only_where_that_is_asked_for() {
    let texts = "ten = 10; 9.5 < ten; ten BETWEEN 9 AND 11; ten + 1 = 11; -ten = -10; ten <> '010'; truth;
        truth = TRUE; FALSE = name; name contains 't'''; name STARTSWITH 'it'; name NOT ENDSWITH 'it';
        name NOT CONTAINS '%'; contains CONTAINS 's'";
    check(Dialect::Textual, Some(true), texts);
    check(
        Dialect::Textual,
        None,
        "name = 1; name <> 1; 'inf' + 0 IS NULL AND gone CONTAINS 'a' OR gone; 'nan' = 1",
    );
    let prefixed = Selector::parse("convert_string_expressions:ten = 10", Dialect::Jms).unwrap();
    assert!(prefixed.matches(property) && prefixed.text().starts_with("convert"));
    assert!(
        Selector::parse(" ", Dialect::Jms)
            .unwrap()
            .matches(property)
    );
}

#[test]
fn a_mistake_is_named_with_its_place() {
    for (text, place, phrase) in [
        ("é = ", 5, "put a property or a value"),
        ("a = 'b", 5, "a single quote"),
        ("a /* b", 3, "*/"),
        ("a != 1", 3, "<>"),
        ("a = \"b\"", 5, "single quotes"),
        ("a = 08", 5, "number"),
        ("a = 1e", 5, "number"),
        ("a = 1e999", 5, "number"),
        ("a = 0x", 5, "number"),
        ("a = 99999999999999999999", 5, "number"),
        ("a = NULL", 5, "IS NULL"),
        ("a IS 1", 6, "put NULL"),
        ("a + 1", 1, "a condition"),
        ("a AND 'b'", 7, "a condition"),
        ("a < 'b'", 5, "a number"),
        ("a BETWEEN 1 OR 2", 13, "put AND"),
        ("a IN ()", 7, "text in single quotes"),
        ("a IN (1)", 7, "text in single quotes"),
        ("a NOT NULL", 7, "BETWEEN, IN or LIKE"),
        ("a LIKE 'b' ESCAPE 'cd'", 19, "one character"),
        ("(a", 3, "put )"),
        ("a CONTAINS 'b'", 3, "an operator or the end"),
        ("a OR xpath '/b'", 6, "XPATH is not supported"),
        (
            "a AND JMSXDeliveryCount < 5",
            7,
            "JMSXDeliveryCount is not supported",
        ),
        (
            "convert_string_expressions:JMSRedelivered",
            28,
            "JMSRedelivered is not supported",
        ),
        ("XQUERY 'b'", 1, "XQUERY is not supported"),
        ("REGEX('a', b)", 1, "a function is not supported"),
        ("convert_string_expressions:)", 28, "a value"),
    ] {
        let error = Selector::parse(text, Dialect::Jms).unwrap_err();
        assert!(
            error.place == place && error.to_string().contains(phrase),
            "{text}: {error}"
        );
    }
}

#[test]
fn length_and_nesting_are_bounded_and_a_chain_is_not_nesting() {
    let problem = |text: &str| {
        Selector::parse(text, Dialect::Jms)
            .err()
            .map(|it| it.problem)
    };
    let test = move || {
        assert_eq!(problem(&"a".repeat(TEXT_BYTES_MAX)), None);
        assert_eq!(problem(&"€".repeat(1366)), Some(Problem::TooLong));
        for (open, close) in [
            ("(", ")"),
            ("NOT ", ""),
            ("-", ""),
            ("+", ""),
            ("a OR b AND c=1+2*(", ")"),
        ] {
            let nested = |depth| format!("{}five{} = 5", open.repeat(depth), close.repeat(depth));
            Selector::parse(&nested(DEPTH_MAX), Dialect::Jms)
                .unwrap()
                .matches(property);
            assert_eq!(problem(&nested(DEPTH_MAX + 1)), Some(Problem::TooDeep));
        }
        for (link, count, end) in [
            ("(no)OR", 680, " yes"),
            ("yes AND ", 500, "yes"),
            ("1+", 2000, "1=2001"),
            ("yes=", 1000, "yes"),
        ] {
            assert_eq!(truth(&(link.repeat(count) + end), Dialect::Jms), Some(true));
        }
        check(
            Dialect::Jms,
            None,
            &("name+".repeat(10) + &"most+".repeat(300) + "1 = 'a'"),
        );
    };
    // A quarter of what a thread has, even without optimization.
    let thread = std::thread::Builder::new().stack_size(512 << 10);
    thread.spawn(test).unwrap().join().unwrap();
}

#[test]
fn it_is_stored_as_its_text_and_dialect_and_checked_on_the_way_back() {
    let [jms, textual] =
        [Dialect::Jms, Dialect::Textual].map(|it| Selector::parse("ten = 10", it).unwrap());
    let stored = serde_json::to_string(&textual).unwrap();
    assert_eq!(stored, r#"["ten = 10","Textual"]"#);
    let read: Selector = serde_json::from_str(&stored).unwrap();
    assert!(read == textual && jms < read && read.matches(property));
    assert!(serde_json::from_str::<Selector>(r#"["ten =","Jms"]"#).is_err());
    let long = Selector::parse(&["a"; 500].join(" OR "), Dialect::Jms).unwrap();
    assert!((500 * size_of::<tree::Step>()..64 * 1024).contains(&long.bytes()));
}

#[test]
fn an_escape_makes_a_wildcard_plain() {
    for (pattern, escape, text, other) in [
        ("!%a!_", '!', "%a_", "%ab"),
        ("a!!%", '!', "a!b", "ab"),
        ("!a!", '!', "!a!", "a"),
        ("%%a%", '%', "%ab", "bab"),
        (".*\\_", '\\', ".*_", "a_"),
    ] {
        let like = Pattern::like(pattern, Some(escape));
        assert!(like.matches(text) && !like.matches(other), "{pattern}");
    }
}

/// By a table of which beginnings of the text each beginning of the pattern matches.
fn is_like(text: &str, pattern: &str) -> bool {
    let text = Vec::from_iter(text.chars());
    let mut row = Vec::from_iter((0..=text.len()).map(|end| end == 0));
    for letter in pattern.chars() {
        let matches = |end: usize| match letter {
            '%' => row[..=end].contains(&true),
            _ => end > 0 && row[end - 1] && (letter == '_' || letter == text[end - 1]),
        };
        row = (0..=text.len()).map(matches).collect();
    }
    row[text.len()]
}

#[test]
fn like_agrees_with_a_table() {
    let (mut random, mut matched) = (Rng::with_seed(1), 0);
    for round in 0..4000 {
        // The long ones have parts of several blocks.
        let (length, rarity) = if round % 8 == 0 {
            (300, 150)
        } else {
            (random.usize(..9), 5)
        };
        let text = String::from_iter((0..length).map(|_| ['a', 'a', 'é', '\n'][random.usize(..4)]));
        let blur = |letter: char| match random.usize(..rarity) {
            0 => "%".into(),
            1 => ["a", "", "%_", "%a"][random.usize(..4)].into(),
            _ if random.usize(..4) == 0 => "_".into(),
            _ => letter.to_string(),
        };
        let pattern = String::from_iter(text.chars().map(blur));
        let expected = is_like(&text, &pattern);
        assert_eq!(
            Pattern::like(&pattern, None).matches(&text),
            expected,
            "{text:?} {pattern:?}"
        );
        matched += usize::from(expected);
    }
    assert!((1000..3500).contains(&matched), "{matched}");
}

#[test]
fn patterns_that_would_make_a_search_go_back_do_not() {
    let text = "a".repeat(64 << 10);
    for pattern in [
        "%a".repeat(2000),
        "%_".repeat(2000),
        format!("%{}", "a_".repeat(2000)),
    ] {
        assert!(Pattern::like(&format!("{pattern}a%"), None).matches(&text));
        assert!(!Pattern::like(&format!("{pattern}b%"), None).matches(&text));
    }
}

/// With its value, of which 0 is false, 1 unknown and 2 true. AND is then the least, and OR the most.
fn condition(random: &mut Rng, depth: usize) -> (String, u8) {
    let choice = if depth == 0 { 0 } else { random.u8(..4) };
    if choice == 0 {
        let value = random.u8(..3);
        let texts = [
            ["no", "five < 5"],
            ["gone", "gone = 1"],
            ["yes", "five <= 5"],
        ];
        return (texts[usize::from(value)][random.usize(..2)].into(), value);
    }
    let ((left, first), (right, second)) =
        (condition(random, depth - 1), condition(random, depth - 1));
    match choice {
        1 => (format!("NOT {left}"), 2 - first),
        2 => (format!("({left} AND {right})"), first.min(second)),
        _ => (format!("({left} OR {right})"), first.max(second)),
    }
}

#[test]
fn logic_has_three_values() {
    let mut random = Rng::with_seed(2);
    for _ in 0..2000 {
        let (text, value) = condition(&mut random, 5);
        check(Dialect::Jms, (value != 1).then_some(value == 2), &text);
    }
}

#[test]
fn any_run_of_words_is_a_selector_or_has_a_mistake_within_it() {
    let words = "five most least nan name gone yes 0 1.5 'a%' ' ( ) + - * / % = <> < , . é \n /* \
        NOT AND OR IS NULL IN LIKE BETWEEN ESCAPE CONTAINS";
    let (words, mut random, mut sound) = (Vec::from_iter(words.split(' ')), Rng::with_seed(3), 0);
    for _ in 0..100_000 {
        let chosen = (0..random.usize(1..7)).map(|_| words[random.usize(..words.len())]);
        let text = Vec::from_iter(chosen).join(["", " "][random.usize(..2)]);
        match Selector::parse(&text, Dialect::Textual) {
            Ok(selector) => sound += usize::from(selector.matches(property)),
            Err(error) => assert!(error.place <= text.chars().count() + 1, "{text}"),
        }
    }
    assert!(sound > 100);
}

#[test]
fn a_condition_that_is_added_keeps_the_dialect_and_the_precedence() {
    let given = Selector::parse("convert_string_expressions:a > 1 OR a < 0", Dialect::Jms).unwrap();
    let both = given.and("b = 'x' OR b = 'y'").unwrap();
    let matches = |a, b| both.matches(|name| Some(Value::text(if name == "a" { a } else { b })));
    assert_eq!(
        [matches("2", "y"), matches("2", "z"), matches("1", "y")],
        [true, false, false]
    );
}
