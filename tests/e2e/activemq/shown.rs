//! How their queues and requests show in `cwctl` and in the metrics.

use serde_json::json;

use super::asks::{PREFETCH, consume, send};
use super::client::Client;
use super::{BOTH, setup};
use crate::cwctl::rig::{self, Rig};

#[tokio::test]
async fn queues_are_described_and_sends_are_counted() {
    rig::build();
    let server = setup().with_http().start().await;
    let (web, rig) = (server.setup().web(), Rig { server });
    for (protocol, name) in BOTH.into_iter().zip(["openwire", "stomp"]) {
        let (mut client, queue) = (
            Client::of(&rig.server, protocol).await,
            format!("/queue/{name}"),
        );
        for _ in 0..3 {
            client.succeed(&send(&queue, "task")).await;
        }
        client.succeed(&consume(&queue).with(PREFETCH, 1)).await;
        client.receive().await;

        let row = rig.json(&format!("queue describe {name}")).await;
        assert_eq!(
            json!([row["ready"], row["unacked"], row["consumers"]]),
            json!([2, 1, 1])
        );
        let metrics = web.get("/metrics").await.body;
        let has = |series: &str, label: &str, value: &str| {
            let label = format!("{label}=\"{name}\"");
            metrics
                .lines()
                .any(|it| it.starts_with(series) && it.contains(&label) && it.ends_with(value))
        };
        assert!(
            has("corewood_request_seconds_count", "protocol", " 3"),
            "{metrics}"
        );
        assert!(has("corewood_amqp_queue_ready", "queue", " 2"), "{metrics}");
    }
}
