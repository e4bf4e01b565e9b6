//! The status page for people, at `/`: the files in `web`, and the report that they keep fetching.

mod advice;
mod evidence;
mod moment;
mod recorder;
mod report;
mod timeline;

pub use recorder::Recorder;
pub use report::render as render_report;

const SCRIPT: &str = "text/javascript; charset=utf-8";

/// The media type and the text of one of the page's files.
pub fn file(path: &str) -> Option<(&'static str, &'static str)> {
    Some(match path {
        "/" => ("text/html; charset=utf-8", include_str!("web/index.html")),
        "/icon.svg" => ("image/svg+xml", include_str!("web/icon.svg")),
        "/style.css" => ("text/css; charset=utf-8", include_str!("web/style.css")),
        "/main.js" => (SCRIPT, include_str!("web/main.js")),
        "/cards.js" => (SCRIPT, include_str!("web/cards.js")),
        "/charts.js" => (SCRIPT, include_str!("web/charts.js")),
        "/dom.js" => (SCRIPT, include_str!("web/dom.js")),
        "/format.js" => (SCRIPT, include_str!("web/format.js")),
        _ => return None,
    })
}
