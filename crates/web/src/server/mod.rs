//! Serves a site on loopback.

mod download;
mod files;
mod guard;

use std::io::{self, Write};
use std::net::{Ipv4Addr, TcpListener};
use std::sync::Arc;

use axum::Router;
use axum::extract::{Request, State};
use axum::http::header::{self, HeaderName};
use axum::http::{HeaderValue, Method, StatusCode};
use axum::response::{Html, IntoResponse, Redirect, Response};
use axum::serve::ListenerExt;
pub use files::Files;
use files::Revision;
use gpuscope_engine::stats::Table;
use guard::Guard;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::place::{Page, Place};
use crate::timeline::Timeline;
use crate::visit::Visit;
use crate::{Error, Result, Site, assets, not_found, pages};

/// Writes a table as CSV, and flushes.
pub type CsvWriter = fn(&Table, &mut (dyn Write + Send)) -> io::Result<()>;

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

pub struct Server {
    listener: TcpListener,
    guard: Guard,
}

struct Shared {
    files: Files,
    guard: Guard,
    write_csv: CsvWriter,
}

/// What the scripts of a page add to their requests, so that the page never shows parts of two runs.
#[derive(Deserialize)]
struct Origin {
    revision: Option<u64>,
}

impl Server {
    /// With 0, the system chooses the port.
    pub fn bind(port: u16) -> io::Result<Self> {
        Ok(Self { listener: TcpListener::bind((Ipv4Addr::LOCALHOST, port))?, guard: Guard::new()? })
    }

    pub fn port(&self) -> io::Result<u16> {
        Ok(self.listener.local_addr()?.port())
    }

    /// Whoever has it can read the files.
    pub fn address(&self) -> io::Result<String> {
        Ok(format!("http://{}/{}/", self.listener.local_addr()?, self.guard.token))
    }

    /// Until the process ends.
    pub fn run(self, files: Files, write_csv: CsvWriter) -> io::Result<()> {
        let shared = Arc::new(Shared { files, guard: self.guard, write_csv });
        let early = shared.clone();
        std::thread::spawn(move || early.files.current().map(|revision| revision.with_site(|site| site.preload())));

        self.listener.set_nonblocking(true)?;
        tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
            let listener =
                tokio::net::TcpListener::from_std(self.listener)?.tap_io(|stream| _ = stream.set_nodelay(true));
            axum::serve(listener, Router::new().fallback(handle).with_state(shared)).await
        })
    }
}

async fn handle(State(shared): State<Arc<Shared>>, request: Request) -> Response {
    let host = request.headers().get(header::HOST).and_then(|host| host.to_str().ok());
    let mut response = match shared.guard.admit(host, request.uri().path()) {
        Err(reason) => (StatusCode::FORBIDDEN, reason).into_response(),
        Ok(_) if ![Method::GET, Method::HEAD].contains(request.method()) => {
            StatusCode::METHOD_NOT_ALLOWED.into_response()
        }
        Ok("") => Redirect::temporary(&format!("{}/", request.uri().path())).into_response(),
        Ok(path) => {
            let (route, query) = (path[1..].to_owned(), request.uri().query().unwrap_or_default().to_owned());
            let answer = move || shared.answer(&route, &query).unwrap_or_else(|error| refusal(&route, &error));
            tokio::task::spawn_blocking(answer)
                .await
                .unwrap_or_else(|_| StatusCode::INTERNAL_SERVER_ERROR.into_response())
        }
    };
    response.headers_mut().extend(HEADERS.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}

fn refusal(route: &str, error: &Error) -> Response {
    let status = match error {
        Error::NotFound(_) => StatusCode::NOT_FOUND,
        Error::Changed(_) => StatusCode::CONFLICT,
        Error::Unreadable(_) => StatusCode::INTERNAL_SERVER_ERROR,
    };
    match Page::at(route) {
        Some(_) => (status, Html(pages::failure(error).into_string())).into_response(),
        None => (status, error.to_string()).into_response(),
    }
}

/// A form sends its empty fields too.
fn parse<T: DeserializeOwned>(query: &str) -> Result<T> {
    let filled = Vec::from_iter(
        query.split('&').filter(|pair| pair.split_once('=').is_some_and(|(_, value)| !value.is_empty())),
    );
    serde_urlencoded::from_str(&filled.join("&")).map_err(|cause| not_found(format_args!("such page: {cause}")))
}

impl Shared {
    fn answer(&self, route: &str, query: &str) -> Result<Response> {
        if let Some((media_type, text)) = assets::find(route) {
            return Ok(([(header::CONTENT_TYPE, media_type)], text).into_response());
        }
        let revision = match parse::<Origin>(query)?.revision {
            Some(number) => self.files.revision(number),
            None => self.files.current(),
        }?;
        let answer = revision.with_site(|site| self.answer_from(&revision, site, route, query));
        // A file can also change while the answer is made.
        revision.check().and(answer)
    }

    fn answer_from(&self, revision: &Arc<Revision>, site: &Site, route: &str, query: &str) -> Result<Response> {
        let page = Page::at(route);
        let visit = Visit::new(site, Place { page: page.unwrap_or_default(), ..parse(query)? })?;
        if let Some(answer) = Timeline::answer(route, &visit, &parse(query)?) {
            return Ok(([(header::CONTENT_TYPE, "application/json")], answer?.to_string()).into_response());
        }
        match route {
            _ if page.is_some() => {
                let marked = format!("<html data-revision=\"{}\"", revision.number);
                Ok(Html(pages::document(&visit)?.into_string().replacen("<html", &marked, 1)).into_response())
            }
            "occupancy" => Ok(Html(pages::occupancy(&visit)?.into_string()).into_response()),
            "report.csv" => {
                let report = pages::chosen_report(&visit, visit.file)?;
                let attachment = format!("attachment; filename=\"{}.csv\"", report.request.report.name);
                let headers = [
                    (header::CONTENT_TYPE, "text/csv; charset=utf-8".to_owned()),
                    (header::CONTENT_DISPOSITION, attachment),
                ];
                let (revision, place, write_csv) = (revision.clone(), visit.place.clone(), self.write_csv);
                let body = download::body(move |out| {
                    revision.with_site(|site| {
                        let report = Visit::new(site, place).and_then(|visit| pages::chosen_report(&visit, visit.file));
                        write_csv(&report.map_err(io::Error::other)?.as_shown(), out)
                    })
                });
                Ok((headers, body).into_response())
            }
            _ => Err(not_found(format_args!("page {route}"))),
        }
    }
}
