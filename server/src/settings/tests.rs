//! The sources together, through [`Settings::load`].

use std::ffi::OsString;
use std::fs;
use std::os::unix::ffi::OsStringExt;
use std::path::Path;
use std::time::Duration;

use bytesize::{GIB, MIB};
use tempfile::NamedTempFile;
use tracing::level_filters::LevelFilter;

use super::{HostPort, IoChoice, Replicas, Settings, SettingsError, declaration};

const MANUAL: &str = include_str!("../../../docs/settings.md");

type Loaded = Result<Settings, SettingsError>;

fn load(flags: &[&str], variables: &[(&str, &str)]) -> Loaded {
    Settings::load(
        ["corewood"].iter().chain(flags).map(OsString::from),
        variables
            .iter()
            .map(|(name, value)| (name.into(), value.into())),
    )
}

fn save(document: &str) -> NamedTempFile {
    let file = NamedTempFile::new().unwrap();
    fs::write(&file, document).unwrap();
    file
}

fn path_of(file: &NamedTempFile) -> &str {
    file.path().to_str().unwrap()
}

fn load_file(document: &str) -> Loaded {
    load(&["--config", path_of(&save(document))], &[])
}

#[track_caller]
fn assert_refused(loaded: Loaded, phrases: &[&str]) {
    let error = loaded.unwrap_err();
    assert_eq!(error.status(), 2);
    let message = error.to_string();
    for phrase in phrases {
        assert!(message.contains(phrase), "no {phrase:?} in {message:?}");
    }
}

#[test]
fn no_arguments_give_the_defaults() {
    let defaults = Settings {
        data_dir: "./data".into(),
        listen: HostPort {
            host: "127.0.0.1".to_owned(),
            port: 9092,
        },
        advertise: None,
        node_id: 1,
        http_listen: None,
        rocketmq_listen: None,
        rocketmq_advertise: None,
        rocketmq_queues: 4,
        amqp_listen: None,
        openwire_listen: None,
        stomp_listen: None,
        amqp_vhosts: vec!["/".into()],
        rocketmq_lock_time: Duration::from_secs(60),
        rocketmq_check_interval: Duration::from_secs(30),
        metrics_per_partition: false,
        auth: Vec::new(),
        admin_password_file: None,
        super_users: None,
        allow_anonymous: false,
        tls_cert: None,
        tls_key: None,
        tls_client_ca: None,
        cluster_secret_file: None,
        cluster_encrypt: false,
        connections_per_address_max: None,
        login_timeout: Duration::from_secs(10),
        cluster_listen: None,
        peers: None,
        rack: None,
        metadata_only: false,
        default_replicas: Replicas::Auto,
        replica_lag_max: Duration::from_secs(5),
        catch_up_rate: Some(256 * MIB),
        leader_return_delay: Duration::from_secs(5),
        cores: None,
        memory: None,
        io: IoChoice::Auto,
        journal_size: 256 * MIB,
        disk_reserve: 256 * MIB,
        scrub_rate: 8 * MIB,
        scrub_interval: Duration::from_secs(24 * 60 * 60),
        segment_size: GIB,
        segment_age: Duration::from_secs(7 * 24 * 60 * 60),
        retention_age: Some(Duration::from_secs(7 * 24 * 60 * 60)),
        retention_size: None,
        batch_size_max: 1_048_588,
        decompressed_size_max: 64 << 20,
        request_size_max: 100 << 20,
        auto_create_topics: true,
        default_partitions: 1,
        partitions_max: 200_000,
        initial_rebalance_delay: Duration::from_secs(3),
        session_timeout_min: Duration::from_secs(6),
        session_timeout_max: Duration::from_secs(30 * 60),
        consumer_heartbeat_interval: Duration::from_secs(5),
        consumer_session_timeout: Duration::from_secs(45),
        transaction_timeout_max: Duration::from_secs(15 * 60),
        transactional_id_retention: Duration::from_secs(7 * 24 * 60 * 60),
        offset_retention: Duration::from_secs(7 * 24 * 60 * 60),
        connections_max: 20_000,
        idle_timeout: Duration::from_secs(600),
        stall_timeout: Duration::from_secs(30),
        log_level: LevelFilter::INFO,
    };
    assert_eq!(load(&[], &[("PATH", "/bin")]).unwrap(), defaults);
}

#[test]
fn flags_win_then_variables_then_the_file() {
    let file = save("data-dir = 'file'\nio = 'uring'\nmemory = '1GiB'\nauto-create-topics = false");
    let variables = [
        ("COREWOOD_CONFIG", path_of(&file)),
        ("COREWOOD_DATA_DIR", "variable"),
        ("COREWOOD_IO", "portable\r"),
    ];
    let settings = load(&["--auto-create-topics", "--data-dir", "flag"], &variables).unwrap();
    assert_eq!(settings.data_dir, Path::new("flag"));
    assert!(settings.auto_create_topics);
    assert_eq!(settings.io, IoChoice::Portable);
    assert_eq!(settings.memory, Some(GIB));
}

#[test]
fn the_config_flag_replaces_the_config_variable() {
    let file = save("cores = 3");
    let loaded = load(
        &["--config", path_of(&file)],
        &[("COREWOOD_CONFIG", "absent")],
    );
    assert_eq!(loaded.unwrap().cores, Some(vec![3]));
}

#[test]
fn files_mean_the_same_however_they_are_saved() {
    let flags = [
        "--cores=0,1",
        "--partitions-max=1000",
        "--auto-create-topics=false",
    ];
    let expected = load(&flags, &[]).unwrap();
    for document in [
        "cores = [0, 1]\npartitions-max = 1000\nauto-create-topics = false\n",
        "\u{feff}cores = '0,1'\r\npartitions-max = 1_000\r\nauto-create-topics = 'False'\r\n",
        "cores = ['0', '1',]\npartitions_max = \"1000\"\nauto_create_topics = 0",
        "# Comment\n  cores = ['0-1'] # Comment\npartitions-max=0x3e8\nauto-create-topics='no'",
    ] {
        assert_eq!(load_file(document).unwrap(), expected, "{document:?}");
    }
}

#[test]
fn unknown_names_are_refused_with_the_nearest() {
    assert_refused(
        load(&["--datadir=x"], &[]),
        &["flag --datadir", "mean --data-dir?"],
    );
    assert_refused(
        load(&[], &[("COREWOOD_LISTENERS", "x")]),
        &["variable COREWOOD_LISTENERS", "mean COREWOOD_LISTEN?"],
    );
    assert_refused(
        load_file("\njornal_size = 1"),
        &["key \"jornal_size\" on line 2", "mean journal-size?"],
    );
    assert_refused(load(&["--zookeeper=x"], &[]), &["--zookeeper", "--help"]);
    assert_refused(
        load_file("config = 'other.toml'"),
        &["unknown key \"config\""],
    );
}

#[test]
fn bad_values_are_refused_with_their_origin_and_the_accepted_form() {
    assert_refused(
        load(&["--default-partitions", "-1"], &[]),
        &["\"-1\" for flag --default-partitions", "from 1 to"],
    );
    assert_refused(
        load(&[], &[("COREWOOD_DATA_DIR", "")]),
        &["variable COREWOOD_DATA_DIR", "empty"],
    );
    assert_refused(
        load_file("idle-timeout = 600"),
        &["\"600\" for key \"idle-timeout\" on line 1", "with a unit"],
    );
    assert_refused(load_file("data-dir = ['a', 'b']"), &["a single value"]);
    assert_refused(load_file("data-dir = '~/logs'"), &["full path"]);

    let variable = ("COREWOOD_IO".into(), OsString::from_vec(vec![0xff]));
    let loaded = Settings::load(["corewood".into()], [variable]);
    assert_refused(loaded, &["COREWOOD_IO", "not UTF-8"]);
}

#[test]
fn an_overridden_value_is_still_checked() {
    assert_refused(
        load(&["--io", "auto"], &[("COREWOOD_IO", "fast")]),
        &["variable COREWOOD_IO", "auto, uring or portable"],
    );
}

#[test]
fn faults_in_the_file_name_their_line() {
    assert_refused(
        load_file("data-dir = 'a'\ndata_dir = 'a'"),
        &["\"data_dir\" on line 2", "same setting as line 1"],
    );
    assert_refused(
        load_file("io = 'auto'\nio = 'auto'"),
        &["line 2", "duplicate"],
    );
    assert_refused(
        load_file("\n\nlisten = 127.0.0.1:9092"),
        &["line 3", "listen = 127.0.0.1:9092", "as name = \"value\""],
    );
    assert_refused(
        load_file("[server]\nio = 'auto'"),
        &["line 1", "no section"],
    );
}

#[test]
fn a_missing_file_is_refused() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("absent.toml");
    assert_refused(
        load(&[], &[("COREWOOD_CONFIG", path.to_str().unwrap())]),
        &["absent.toml", "variable COREWOOD_CONFIG"],
    );
}

#[test]
fn messages_escape_what_was_written() {
    for loaded in [
        load(&["--\u{1b}[2J"], &[]),
        load(&["\u{1b}[2J"], &[]),
        load(&["--help=\u{1b}[2J"], &[]),
        load(&["--config", "\u{1b}[2J"], &[]),
        load(&["--memory", "\u{1b}[2J"], &[]),
        load(&[], &[("COREWOOD_\u{1b}[2J", "1")]),
        load_file("\"\\u001b[2J\" = 1"),
        load_file("rack = \u{1b}[2J"),
    ] {
        assert_refused(loaded, &["\\u{1b}[2J"]);
    }
}

#[test]
fn settings_must_agree_with_each_other() {
    let wildcard = [("COREWOOD_LISTEN", "0.0.0.0:9092")];
    assert_refused(
        load(&[], &wildcard),
        &["variable COREWOOD_LISTEN", "--advertise"],
    );
    assert!(load(&["--advertise", "broker-1:9092"], &wildcard).is_ok());

    assert_refused(
        load(&["--request-size-max", "1MiB"], &[]),
        &[
            "(1MiB, from flag --request-size-max)",
            "batch-size-max (1048588 bytes, the default)",
        ],
    );
    assert!(load(&["--request-size-max", "1048588"], &[]).is_ok());

    assert_refused(
        load(&["--default-partitions=3", "--partitions-max=2"], &[]),
        &["partitions-max (2,", "default-partitions (3,"],
    );
    assert!(load(&["--default-partitions=3", "--partitions-max=3"], &[]).is_ok());
}

#[test]
fn a_node_that_only_votes_refuses_the_listeners_that_it_would_not_serve() {
    for protocol in ["rocketmq", "amqp", "openwire", "stomp"] {
        let listener = format!("--{protocol}-listen=a:2");
        let flags = [
            "--metadata-only",
            "--cluster-listen=a:1",
            "--peers=1@a:1,2@b:1",
            &listener,
        ];
        assert_refused(load(&flags, &[]), &[protocol, "only votes"]);
    }
}

#[test]
fn peers_are_a_list_in_any_source_and_need_an_address_to_answer_on() {
    let flags = ["--cluster-listen=a:1", "--peers=1@a:1, 2@[::1]:1"];
    let file = "cluster-listen = 'a:1'\npeers = ['1@a:1', '2@[::1]:1']";
    assert_eq!(load_file(file).unwrap(), load(&flags, &[]).unwrap());
    let table: [(&[&str], &str); 5] = [
        (&["--peers=1@a:1"], "--cluster-listen"),
        (&["--peers=a:1"], "ID@HOST:PORT"),
        (&["--peers=1@a:1,1@b:1"], "listed twice"),
        (&["--cluster-listen=0.0.0.0:1"], "list this node in --peers"),
        (&["--metadata-only"], "name the others with --peers"),
    ];
    for (flags, phrase) in table {
        assert_refused(load(flags, &[]), &[phrase]);
    }
}

#[test]
fn variables_from_kubernetes_are_ignored() {
    let injected = [
        ("COREWOOD_SERVICE_HOST", "192.0.2.1"),
        ("COREWOOD_SERVICE_PORT_KAFKA", "9092"),
        ("COREWOOD_PORT", "tcp://192.0.2.1:9092"),
        ("COREWOOD_PORT_9092_TCP_ADDR", "192.0.2.1"),
        ("COREWOOD_EXTERNAL_SERVICE_HOST", "192.0.2.2"),
        ("COREWOOD_EXTERNAL_PORT", "tcp://192.0.2.2:9092"),
    ];
    assert_eq!(load(&[], &injected).unwrap(), load(&[], &[]).unwrap());
    assert_refused(load(&[], &[("COREWOOD_LISTEN_PORT", "1")]), &["unknown"]);
}

#[test]
fn help_and_version_succeed_in_a_broken_environment() {
    for (flag, phrase) in [
        ("--help", "256MiB"),
        ("--version", env!("CARGO_PKG_VERSION")),
    ] {
        let answer = load(&[flag], &[("COREWOOD_MISTAKE", "1")]).unwrap_err();
        assert_eq!(answer.status(), 0);
        assert!(answer.to_string().contains(phrase), "{answer}");
    }
}

#[test]
fn the_manual_lists_every_setting_with_its_default() {
    for argument in declaration::command().get_arguments() {
        let name = argument.get_long().unwrap();
        let row = match argument.get_default_values() {
            [default] => format!("| `{name}` | `{}` |", default.display()),
            _ => format!("| `{name}` |"),
        };
        assert!(
            name == declaration::CONFIG || MANUAL.contains(&row),
            "{row}"
        );
    }
}

#[test]
fn the_example_in_the_manual_loads() {
    let (_, rest) = MANUAL.split_once("```toml").unwrap();
    let (example, _) = rest.split_once("```").unwrap();
    assert_eq!(load_file(example).unwrap().cores, Some(vec![0, 1]));
}
