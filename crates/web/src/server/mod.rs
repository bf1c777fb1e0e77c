//! The HTTP server of `gpuscope view`, which listens on the loopback interface.

mod access;
mod download;
mod files;
mod launch;

use std::io::{self, Write};
use std::net::{Ipv4Addr, TcpListener};
use std::sync::{Arc, Once};

use access::{AccessControl, is_same_origin};
use axum::Router;
use axum::body::Body;
use axum::extract::{Request, State};
use axum::http::header::{self, HeaderName};
use axum::http::request::Parts;
use axum::http::{HeaderValue, Method, StatusCode};
use axum::response::{Html, IntoResponse, Redirect, Response};
use axum::serve::ListenerExt;
use files::Revision;
pub use files::WatchedFiles;
use gpuscope_engine::stats::Table;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::launch::Launcher;
use crate::page_context::PageContext;
use crate::page_url::{Page, PageUrl};
use crate::timeline::Timeline;
use crate::{Error, FileSet, Result, assets, not_found, pages};

/// A function that writes a table as CSV, and flushes.
pub type CsvWriter = fn(&Table, &mut (dyn Write + Send)) -> io::Result<()>;

/// The most that the form of a run may hold.
const MAX_FORM_BYTES: usize = 1 << 20;

const HEADERS: [(HeaderName, &str); 4] = [
    (
        header::CONTENT_SECURITY_POLICY,
        "default-src 'none'; script-src 'self'; style-src 'self' 'unsafe-inline'; img-src data:; connect-src 'self'; \
         form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    ),
    (header::REFERRER_POLICY, "no-referrer"),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (header::CACHE_CONTROL, "no-store"),
];

/// An HTTP server that is bound to a loopback port and has an access token.
pub struct Server {
    listener: TcpListener,
    access: AccessControl,
}

/// The state that all request handlers share.
struct ServerState {
    files: WatchedFiles,
    access: AccessControl,
    write_csv: CsvWriter,
    launcher: Option<Arc<Launcher>>,
    preload: Once,
}

/// The parameter that a page's scripts add to their requests, so that the page never mixes data of two runs.
#[derive(Deserialize)]
struct RevisionQuery {
    revision: Option<u64>,
}

impl Server {
    /// Binds to a port on the loopback interface. With port 0, the system chooses one.
    pub fn bind(port: u16) -> io::Result<Self> {
        Ok(Self { listener: TcpListener::bind((Ipv4Addr::LOCALHOST, port))?, access: AccessControl::new()? })
    }

    pub fn port(&self) -> io::Result<u16> {
        Ok(self.listener.local_addr()?.port())
    }

    /// Returns the URL with the access token. Anyone who has it can read the files.
    pub fn address(&self) -> io::Result<String> {
        Ok(format!("http://{}/{}/", self.listener.local_addr()?, self.access.token))
    }

    /// Serves the files until the process ends. With a launcher, pages can also run programs.
    pub fn run(self, files: WatchedFiles, write_csv: CsvWriter, launcher: Option<Arc<Launcher>>) -> io::Result<()> {
        let state = Arc::new(ServerState { files, access: self.access, write_csv, launcher, preload: Once::new() });
        self.listener.set_nonblocking(true)?;
        tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
            let listener =
                tokio::net::TcpListener::from_std(self.listener)?.tap_io(|stream| _ = stream.set_nodelay(true));
            axum::serve(listener, Router::new().fallback(handle).with_state(state)).await
        })
    }
}

async fn handle(State(state): State<Arc<ServerState>>, request: Request) -> Response {
    let (request, body) = request.into_parts();
    let host = text_of(&request, header::HOST);
    let mut response = match state.access.authorize(host, request.uri.path()) {
        Err(reason) => (StatusCode::FORBIDDEN, reason).into_response(),
        Ok(path) if path.starts_with("/launch/") => act(state, &path["/launch/".len()..], &request, body).await,
        Ok(_) if ![Method::GET, Method::HEAD].contains(&request.method) => {
            StatusCode::METHOD_NOT_ALLOWED.into_response()
        }
        Ok("") => Redirect::temporary(&format!("{}/", request.uri.path())).into_response(),
        Ok(path) => {
            let (route, query) = (path[1..].to_owned(), request.uri.query().unwrap_or_default().to_owned());
            let answer = move || state.answer(&route, &query).unwrap_or_else(|error| error_response(&route, &error));
            tokio::task::spawn_blocking(answer)
                .await
                .unwrap_or_else(|_| StatusCode::INTERNAL_SERVER_ERROR.into_response())
        }
    };
    response.headers_mut().extend(HEADERS.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}

fn text_of(request: &Parts, name: HeaderName) -> Option<&str> {
    request.headers.get(name)?.to_str().ok()
}

/// Answers a request under `launch/` that has the token. It can run any program, so it must also be a POST from one
/// of our own pages.
async fn act(state: Arc<ServerState>, action: &str, request: &Parts, body: Body) -> Response {
    let Some(launcher) = state.launcher.clone() else { return StatusCode::NOT_FOUND.into_response() };
    if request.method != Method::POST {
        return StatusCode::METHOD_NOT_ALLOWED.into_response();
    }
    if !is_same_origin(text_of(request, header::HOST), text_of(request, header::ORIGIN)) {
        return (StatusCode::FORBIDDEN, "Only gpuscope's own pages may start and stop runs.\n").into_response();
    }
    let Ok(form) = axum::body::to_bytes(body, MAX_FORM_BYTES).await else {
        return (StatusCode::PAYLOAD_TOO_LARGE, "The form holds more than 1 MiB.\n").into_response();
    };
    let action = action.to_owned();
    let answer = tokio::task::spawn_blocking(move || {
        let answer = launch::answer(&launcher, &state.files, &action, &form);
        // A form that is half filled in is no failure of the request.
        answer.unwrap_or_else(|refusal| Some(serde_json::json!({ "refusal": refusal.to_string() })))
    });
    match answer.await {
        Ok(Some(json)) => ([(header::CONTENT_TYPE, "application/json")], json.to_string()).into_response(),
        Ok(None) => StatusCode::NOT_FOUND.into_response(),
        Err(_) => StatusCode::INTERNAL_SERVER_ERROR.into_response(),
    }
}

fn error_response(route: &str, error: &Error) -> Response {
    let status = match error {
        Error::NotFound(_) => StatusCode::NOT_FOUND,
        Error::Changed(_) => StatusCode::CONFLICT,
        Error::Unreadable(_) => StatusCode::INTERNAL_SERVER_ERROR,
    };
    match Page::from_route(route) {
        Some(_) => (status, Html(pages::error_page(error).into_string())).into_response(),
        None => (status, error.to_string()).into_response(),
    }
}

/// Parses a query string. Empty values are dropped, because a form sends its empty fields too.
fn parse_query<T: DeserializeOwned>(query: &str) -> Result<T> {
    let filled = Vec::from_iter(
        query.split('&').filter(|pair| pair.split_once('=').is_some_and(|(_, value)| !value.is_empty())),
    );
    serde_urlencoded::from_str(&filled.join("&")).map_err(|cause| not_found(format_args!("such page: {cause}")))
}

impl ServerState {
    fn answer(&self, route: &str, query: &str) -> Result<Response> {
        if let Some((media_type, text)) = assets::find(route) {
            return Ok(([(header::CONTENT_TYPE, media_type)], text).into_response());
        }
        if let Some(launcher) = &self.launcher
            && (route == "launch" || route.is_empty() && self.files.is_empty())
        {
            let body = pages::launch::body(&launcher.form(), self.files.config().sections(), !self.files.is_empty());
            return Ok(Html(pages::served_document(pages::launch::TITLE, body).into_string()).into_response());
        }
        let revision = match parse_query::<RevisionQuery>(query)?.revision {
            Some(number) => self.files.revision(number),
            None => self.files.current(),
        }?;
        let answer = revision.with_file_set(|file_set| self.answer_from(&revision, file_set, route, query));
        // A file can also change while the response is computed.
        revision.check().and(answer)
    }

    fn answer_from(&self, revision: &Arc<Revision>, file_set: &FileSet, route: &str, query: &str) -> Result<Response> {
        let page = Page::from_route(route);
        let mut context =
            PageContext::new(file_set, PageUrl { page: page.unwrap_or_default(), ..parse_query(query)? })?;
        context.allows_launch = self.launcher.is_some();
        if let Some(answer) = Timeline::answer(route, &context, &parse_query(query)?) {
            return Ok(([(header::CONTENT_TYPE, "application/json")], answer?.to_string()).into_response());
        }
        match route {
            _ if page.is_some() => {
                let marked = format!("<html data-revision=\"{}\"", revision.number);
                let document = pages::document(&context)?.into_string().replacen("<html", &marked, 1);
                // The first page has had all cores to itself.
                let revision = revision.clone();
                self.preload
                    .call_once(|| _ = std::thread::spawn(move || revision.with_file_set(|files| files.preload())));
                Ok(Html(document).into_response())
            }
            "occupancy" => Ok(Html(pages::occupancy(&context)?.into_string()).into_response()),
            "report.csv" => {
                let report = pages::chosen_report(&context, context.file)?;
                let attachment = format!("attachment; filename=\"{}.csv\"", report.request.report.name);
                let headers = [
                    (header::CONTENT_TYPE, "text/csv; charset=utf-8".to_owned()),
                    (header::CONTENT_DISPOSITION, attachment),
                ];
                let revision = revision.clone();
                let url = context.url.clone();
                let write_csv = self.write_csv;
                let body = download::body(move |out| {
                    revision.with_file_set(|file_set| {
                        let report = PageContext::new(file_set, url)
                            .and_then(|context| pages::chosen_report(&context, context.file));
                        write_csv(&report.map_err(io::Error::other)?.as_shown(), out)
                    })
                });
                Ok((headers, body).into_response())
            }
            _ => Err(not_found(format_args!("page {route}"))),
        }
    }
}
