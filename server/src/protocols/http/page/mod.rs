//! The status page's files, which are part of the binary. They are served as they are written.

use hyper::StatusCode;

use super::reply::Reply;

const SCRIPTS: [(&str, &str); 12] = [
    ("/api.js", include_str!("api.js")),
    ("/app.js", include_str!("app.js")),
    ("/chart.js", include_str!("chart.js")),
    ("/dom.js", include_str!("dom.js")),
    ("/format.js", include_str!("format.js")),
    ("/history.js", include_str!("history.js")),
    ("/lists.js", include_str!("lists.js")),
    ("/messages.js", include_str!("messages.js")),
    ("/overview.js", include_str!("overview.js")),
    ("/reader.js", include_str!("reader.js")),
    ("/routes.js", include_str!("routes.js")),
    ("/rows.js", include_str!("rows.js")),
];

pub(super) fn file(path: &str) -> Option<Reply> {
    let (content_type, text) = match path {
        "/" => ("text/html; charset=utf-8", include_str!("index.html")),
        "/app.css" => ("text/css; charset=utf-8", include_str!("app.css")),
        _ => (
            "text/javascript; charset=utf-8",
            SCRIPTS.iter().find(|it| it.0 == path)?.1,
        ),
    };
    Some(Reply::new(StatusCode::OK, content_type, text.to_owned()))
}
