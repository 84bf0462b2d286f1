//! `/healthz` and `/readyz`. Anybody may ask, so they name nothing that the server holds.

use corewood_storage::Progress;
use hyper::StatusCode;
use serde_json::json;

use super::reply::Reply;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Stage {
    Recovering(Progress),
    Joining,
    Serving,
    /// From the cluster's controller.
    CutOff,
    /// The disk has failed, or it or a core is stuck.
    Failing,
    Stopping,
}

impl Stage {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Recovering(_) => "recovering",
            Self::Joining => "joining",
            Self::Serving => "serving",
            Self::CutOff => "cut-off",
            Self::Failing => "failing",
            Self::Stopping => "stopping",
        }
    }
}

/// It fails only where a restart may help.
pub(super) fn liveness(stage: Stage) -> Reply {
    reply(stage, stage != Stage::Failing)
}

pub(super) fn readiness(stage: Stage) -> Reply {
    reply(stage, stage == Stage::Serving)
}

fn reply(stage: Stage, is_well: bool) -> Reply {
    let mut body = json!({ "state": stage.name() });
    if let Stage::Recovering(it) = stage {
        body["recovery"] = json!({
            "journals_done": it.journals_done,
            "journals": it.journals,
            "logs_done": it.logs_done,
            "logs": it.logs,
        });
    }
    Reply::json(
        if is_well {
            StatusCode::OK
        } else {
            StatusCode::SERVICE_UNAVAILABLE
        },
        &body,
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn recovery_is_alive_and_not_ready_and_says_how_far_it_is() {
        let stage = Stage::Recovering(Progress {
            journals_done: 1,
            journals: 2,
            logs_done: 3,
            logs: 4,
        });
        assert_eq!(liveness(stage).0.status(), StatusCode::OK);
        let Reply(answer) = readiness(stage);
        assert_eq!(answer.status(), StatusCode::SERVICE_UNAVAILABLE);
        let recovery = json!({ "journals_done": 1, "journals": 2, "logs_done": 3, "logs": 4 });
        let body: serde_json::Value = serde_json::from_str(answer.body()).unwrap();
        assert_eq!(body, json!({ "state": "recovering", "recovery": recovery }));
        assert_eq!(
            liveness(Stage::Failing).0.status(),
            StatusCode::SERVICE_UNAVAILABLE
        );
    }
}
