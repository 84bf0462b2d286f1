//! Telling the world how far the server is: over HTTP, and to systemd.

use std::thread;

use sd_notify::NotifyState;
use tokio::sync::watch;
use tokio::task::LocalSet;

use super::DaemonError;
use super::listener::Bound;
use crate::protocols::http::{self, Node, Site, Stage};
use crate::runtime::Doorman;

#[derive(Clone)]
pub(super) struct Herald {
    pub stage: watch::Sender<Stage>,
    pub node: watch::Sender<Option<Node>>,
}

impl Herald {
    pub(super) fn new() -> Self {
        Self {
            stage: watch::Sender::new(Stage::Recovering(Default::default())),
            node: watch::Sender::new(None),
        }
    }

    pub(super) fn enter(&self, stage: Stage) {
        let before = self.stage.send_replace(stage);
        if before.name() != stage.name() {
            let news = match stage {
                Stage::Serving => Some(NotifyState::Ready),
                Stage::Stopping => Some(NotifyState::Stopping),
                _ => None,
            };
            let states =
                Vec::from_iter(news.into_iter().chain([NotifyState::Status(stage.name())]));
            if let Err(error) = sd_notify::notify(&states) {
                tracing::warn!("cannot notify systemd: {error}");
            }
        }
    }

    /// Has no effect before the server serves, or once it is stopping.
    pub(super) fn report(&self, is_healthy: bool, is_cut_off: bool) {
        if matches!(
            *self.stage.borrow(),
            Stage::Recovering(_) | Stage::Joining | Stage::Stopping
        ) {
            return;
        }
        self.enter(match (is_healthy, is_cut_off) {
            (false, _) => Stage::Failing,
            (true, true) => Stage::CutOff,
            (true, false) => Stage::Serving,
        });
    }
}

/// Starts the thread, which lasts as long as the process.
pub(super) fn serve_http(bound: Bound, site: Site, doorman: Doorman) -> Result<(), DaemonError> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    let address = bound.address();
    let listening = {
        let _its_own = runtime.enter();
        bound.listen()
    };
    let listener = match listening {
        Ok(listener) => listener,
        Err(error) => {
            // A runtime cannot be dropped within another.
            runtime.shutdown_background();
            return Err(error);
        }
    };
    let serve = move || LocalSet::new().block_on(&runtime, http::accept(listener, site, doorman));
    thread::Builder::new()
        .name("http".to_owned())
        .spawn(serve)?;
    tracing::info!("serving HTTP on {address}");
    Ok(())
}
