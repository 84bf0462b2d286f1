//! Who may ask for what.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::str::FromStr;

use base64::prelude::{BASE64_STANDARD, Engine};
use corewood_wire::access::Operation;
use hyper::http::request::Parts;
use hyper::http::uri::Authority;
use hyper::{Method, StatusCode, header};

use super::connection::{Caller, Line};
use super::reply::{Failure, Reply};
use super::{Node, Site, api, backlogs, health, metrics, page};
use crate::cluster::policy::Policy;
use crate::services::access::{On, REFUSAL_DELAY, Rights, User};

/// A request of somebody who has logged in, or need not.
pub(super) struct Call<'a> {
    pub site: &'a Site,
    pub node: Node,
    pub rights: Rights,
    query: BTreeMap<String, String>,
}

pub(super) async fn answer(
    site: &Site,
    caller: &Caller<'_>,
    request: &Parts,
) -> Result<Reply, Failure> {
    if !matches!(request.method, Method::GET | Method::HEAD) {
        return Err(Failure::new(
            StatusCode::METHOD_NOT_ALLOWED,
            "nothing here can be changed; use GET",
        ));
    }
    let (path, stage) = (request.uri.path(), *site.stage.borrow());
    match path {
        "/healthz" => return Ok(health::liveness(stage)),
        "/readyz" => return Ok(health::readiness(stage)),
        _ => check_host(site, request)?,
    }
    let node = site.node.borrow().clone();
    let node = node.ok_or_else(|| {
        Failure::unavailable("the server is starting; /readyz says how far it is")
    })?;
    let rights = identify(site, &node, caller, request).await?;
    if let Some(file) = page::file(path) {
        return Ok(file);
    }
    caller
        .take_turn(if path == "/metrics" {
            Line::Metrics
        } else {
            Line::Page
        })
        .await;
    let query = form_urlencoded::parse(request.uri.query().unwrap_or_default().as_bytes());
    let call = &Call {
        query: query.into_owned().collect(),
        site,
        node,
        rights,
    };
    let json = match path {
        "/metrics" => return metrics::render(call).await,
        "/api/overview" => api::overview(call).await,
        "/api/topics" => api::topics(call).await,
        "/api/topic" => api::topic(call).await,
        "/api/messages" => api::messages(call).await,
        "/api/groups" => backlogs::groups(call).await,
        "/api/queues" => backlogs::queues(call).await,
        _ => Err(Failure::new(
            StatusCode::NOT_FOUND,
            "there is no such route; the status page is at /",
        )),
    };
    Ok(Reply::json(StatusCode::OK, &json?))
}

/// Any web page can have its own name resolve to loopback, and would then be let in by a server that
/// takes loopback for safe.
fn check_host(site: &Site, request: &Parts) -> Result<(), Failure> {
    let settings = &site.settings;
    let is_own = |host: &str| {
        host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
            || host.eq_ignore_ascii_case("localhost")
            || settings
                .http_listen
                .as_ref()
                .is_some_and(|it| host.eq_ignore_ascii_case(&it.host))
    };
    let named = request
        .headers
        .get(header::HOST)
        .map(|it| Authority::try_from(it.as_bytes()));
    if site.access.is_enabled()
        || settings.allow_anonymous
        || named.is_none_or(|it| it.is_ok_and(|it| is_own(it.host())))
    {
        return Ok(());
    }
    let reason =
        "ask for localhost or an IP address; any other name needs --auth or --allow-anonymous";
    Err(Failure::new(StatusCode::MISDIRECTED_REQUEST, reason))
}

async fn identify(
    site: &Site,
    node: &Node,
    caller: &Caller<'_>,
    request: &Parts,
) -> Result<Rights, Failure> {
    let access = &site.access;
    if !access.is_enabled() {
        return Ok(Rights::Unlimited);
    }
    let policy = node
        .ask(async |it| it.partitions.catalog().policy.clone())
        .await;
    let user = match (
        request.headers.get(header::AUTHORIZATION),
        &caller.certified,
    ) {
        (Some(given), _) if access.takes_passwords() => {
            log_in(site, node, &policy, given.as_bytes()).await?
        }
        (_, Some(name)) => User::ByCertificate(name.as_str().into()),
        _ => {
            return Err(Failure::new(
                StatusCode::UNAUTHORIZED,
                "log in, with a password or a certificate as the server's auth says",
            ));
        }
    };
    Ok(access.rights(&policy, Some(&user), caller.address))
}

async fn log_in(
    site: &Site,
    node: &Node,
    policy: &Policy,
    authorization: &[u8],
) -> Result<User, Failure> {
    let check = async {
        let (scheme, encoded) = authorization.split_at_checked("Basic ".len())?;
        let pair = BASE64_STANDARD
            .decode(encoded.trim_ascii())
            .ok()
            .filter(|_| scheme.eq_ignore_ascii_case(b"Basic "))?;
        let mut parts = pair.splitn(2, |&byte| byte == b':');
        site.access
            .check_password(policy, parts.next()?, parts.next()?)
            .await
            .ok()
    };
    if let Some(user) = check.await {
        return Ok(user);
    }
    node.ask(async |it| it.partitions.meters.counts().failed_logins += 1)
        .await;
    tokio::time::sleep(REFUSAL_DELAY).await;
    Err(Failure::new(
        StatusCode::UNAUTHORIZED,
        "the user's name or password is wrong; give them by Basic authentication",
    ))
}

impl Call<'_> {
    pub(super) async fn require(
        &self,
        operation: Operation,
        resource: On<'_>,
    ) -> Result<(), Failure> {
        if self.rights.allow(operation, resource) {
            return Ok(());
        }
        self.node
            .ask(async |it| it.partitions.meters.counts().denials += 1)
            .await;
        let reason = format!(
            "this needs an ACL that allows {} on the {}",
            operation.name(),
            resource.parts().0.name()
        );
        Err(Failure::new(StatusCode::FORBIDDEN, reason))
    }

    pub(super) fn sees(&self, resource: On<'_>) -> bool {
        self.rights.allow(Operation::Describe, resource)
    }

    /// Whether a list is to have `resource`.
    pub(super) fn lists(&self, resource: On<'_>) -> bool {
        self.asks_for(resource.parts().1) && self.sees(resource)
    }

    pub(super) fn asks_for(&self, name: &str) -> bool {
        name.starts_with(self.query.get("prefix").map_or("", |it| it))
    }

    pub(super) fn optional<T: FromStr>(&self, name: &str) -> Result<Option<T>, Failure> {
        let parsed = self.query.get(name).map(|it| it.parse()).transpose();
        parsed.map_err(|_| {
            Failure::new(
                StatusCode::BAD_REQUEST,
                format!("{name} is not a whole number within its range"),
            )
        })
    }

    pub(super) fn required<T: FromStr>(&self, name: &str) -> Result<T, Failure> {
        self.optional(name)?.ok_or_else(|| {
            Failure::new(
                StatusCode::BAD_REQUEST,
                format!("give the parameter {name}"),
            )
        })
    }
}
