//! Responses.

use hyper::header::{self, HeaderValue};
use hyper::{Response, StatusCode};

/// The page shows other people's text, so it may run and load nothing but its own files.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; \
                      img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'";

pub(super) struct Reply(pub Response<String>);

/// A status, and why.
#[derive(Debug)]
pub(super) struct Failure(pub StatusCode, pub String);

impl Reply {
    pub(super) fn new(status: StatusCode, content_type: &'static str, body: String) -> Self {
        let mut reply = Self(Response::new(body));
        *reply.0.status_mut() = status;
        reply
            .with(header::CONTENT_TYPE, content_type)
            .with(header::CONTENT_SECURITY_POLICY, POLICY)
            .with(header::X_CONTENT_TYPE_OPTIONS, "nosniff")
            .with(header::CACHE_CONTROL, "no-store")
    }

    pub(super) fn json(status: StatusCode, body: &serde_json::Value) -> Self {
        Self::new(status, "application/json", format!("{body}\n"))
    }

    fn with(mut self, name: header::HeaderName, value: &'static str) -> Self {
        self.0
            .headers_mut()
            .insert(name, HeaderValue::from_static(value));
        self
    }
}

impl Failure {
    pub(super) fn new(status: StatusCode, reason: impl Into<String>) -> Self {
        Self(status, reason.into())
    }

    pub(super) fn unavailable(reason: impl Into<String>) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, reason)
    }
}

impl From<Failure> for Reply {
    fn from(Failure(status, reason): Failure) -> Self {
        let reply = Self::new(status, "text/plain; charset=utf-8", reason + "\n");
        match status {
            StatusCode::UNAUTHORIZED => reply.with(
                header::WWW_AUTHENTICATE,
                "Basic realm=\"Corewood\", charset=\"UTF-8\"",
            ),
            StatusCode::METHOD_NOT_ALLOWED => reply.with(header::ALLOW, "GET, HEAD"),
            _ => reply,
        }
    }
}
