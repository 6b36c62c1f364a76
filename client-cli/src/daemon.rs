//! Calling the daemon.

use std::fmt;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use houmao_api::DEFAULT_PORT;
use houmao_api::files::CallerVariables;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use ureq::http::{Method, Request, Response};
use ureq::tls::{RootCerts, TlsConfig};

use crate::input::bad_usage;

/// Longer than any call that is not asked to wait.
const PATIENCE: Duration = Duration::from_secs(60);
/// How long a daemon that has answered before gets to come back.
const RESTART: Duration = Duration::from_secs(60);
/// The usual size takes longer to clear than most calls take.
const BUFFER: usize = 16 << 10;
const RETRY_PAUSE: Duration = Duration::from_millis(100);

#[derive(clap::Args)]
#[command(next_help_heading = "Daemon")]
pub struct Address {
    /// The daemon's port on this machine [default: $HOUMAO_PAIR_PORT, else 9891]
    #[arg(long, visible_alias = "port", global = true, value_name = "PORT")]
    pub pair_port: Option<u16>,
    /// The URL of a remote daemon, whose token is in $HOUMAO_TOKEN
    #[arg(long, global = true, value_name = "URL", conflicts_with = "pair_port")]
    pub pair_url: Option<String>,
}

pub fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}

impl Address {
    /// Flags come first, then the environment, then the daemon of the agent that is calling.
    pub fn connect(&self) -> Result<Daemon> {
        let local = |port: u16| format!("http://127.0.0.1:{port}");
        if let Some(url) = self.pair_url.clone().or(self.pair_port.map(local)) {
            return Ok(Daemon { is_remote: self.pair_url.is_some(), ..Daemon::at(&url) });
        }
        let url = match variable("HOUMAO_PAIR_PORT") {
            Some(port) => local(port.parse().map_err(|_| {
                bad_usage(format!("HOUMAO_PAIR_PORT is `{port}`, which is not a port."))
            })?),
            None => crate::target::own_manifest()
                .map_or(local(DEFAULT_PORT), |manifest| manifest.api_base_url),
        };
        Ok(Daemon::at(&url))
    }
}

#[derive(Debug)]
pub enum Failure {
    /// Nothing listens, so nothing was done.
    NoDaemon(String),
    /// The call may or may not have taken effect.
    NoReply(String, ureq::Error),
    Refused(Value),
}

impl fmt::Display for Failure {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NoDaemon(url) => write!(
                formatter,
                "No daemon is listening at {url}. Start one with `houmaod serve &`."
            ),
            Self::NoReply(url, error) => {
                write!(formatter, "The daemon at {url} did not answer: {error}.")
            }
            Self::Refused(body) => {
                let detail = body["detail"].as_str().or(body["detail"]["detail"].as_str());
                formatter
                    .write_str(detail.unwrap_or("The server refused the call and gave no cause."))
            }
        }
    }
}

impl std::error::Error for Failure {}

#[derive(Default)]
pub struct Message {
    pub id: Option<i64>,
    pub data: String,
}

pub struct Daemon {
    http: ureq::Agent,
    url: String,
    /// Our variables and our directory mean nothing to it.
    is_remote: bool,
    /// Percent-encoded. A remote daemon is told only of a REPO_ROOT.
    repository: Option<String>,
}

/// One segment of a path, or one value of a query.
pub fn encoded(text: &str) -> impl fmt::Display {
    utf8_percent_encode(text, NON_ALPHANUMERIC)
}

pub fn agent_path(reference: &str) -> String {
    format!("/houmao/agents/{}", encoded(reference))
}

impl Daemon {
    pub fn at(url: &str) -> Self {
        let is_local = ["http://127.", "http://localhost", "http://[::1]"]
            .iter()
            .any(|local| url.starts_with(local));
        let root =
            crate::repository::root().filter(|_| is_local || variable("REPO_ROOT").is_some());
        let repository = root.map(|root| encoded(&root.to_string_lossy()).to_string());
        // A proxy would see the token, and would make the owner look like a stranger.
        let config =
            ureq::Agent::config_builder().proxy(None).http_status_as_error(false).max_redirects(0);
        let config = config.input_buffer_size(BUFFER).output_buffer_size(BUFFER);
        // A deadline on the whole call would cost a thread to resolve the address.
        let config = config.timeout_connect(Some(PATIENCE)).timeout_recv_response(Some(PATIENCE));
        let tls = TlsConfig::builder().root_certs(RootCerts::PlatformVerifier);
        #[expect(
            deprecated,
            reason = "ring has no post-quantum exchange, but is far smaller and quicker to build"
        )]
        let tls =
            tls.unversioned_rustls_crypto_provider(rustls::crypto::ring::default_provider().into());
        Self {
            http: config.tls_config(tls.build()).build().into(),
            url: url.trim_end_matches('/').into(),
            is_remote: false,
            repository,
        }
    }

    pub fn has_a_repository(&self) -> bool {
        self.repository.is_some()
    }

    /// Our PATH and these variables, for what the daemon starts.
    pub fn variables(&self, names: impl IntoIterator<Item = String>) -> CallerVariables {
        (!self.is_remote).then(|| crate::repository::variables(names))
    }

    pub fn path_of(&self, path: &Path) -> Result<String> {
        let path = if self.is_remote { path.into() } else { std::path::absolute(path)? };
        Ok(path.to_str().context("The path is not UTF-8 text.")?.into())
    }

    /// The server-sent events of a route, until its stream ends or breaks.
    pub fn messages(&self, path: &str) -> Result<impl Iterator<Item = Message> + use<>> {
        let body = self.open(Method::GET, path, &[], None::<()>)?.into_body().into_reader();
        let mut message = Message::default();
        Ok(BufReader::new(body).lines().map_while(Result::ok).filter_map(move |line| {
            match line.split_once(": ") {
                Some(("id", id)) => message.id = id.parse().ok(),
                Some(("data", data)) => message.data = data.into(),
                _ => {}
            }
            let is_whole = line.is_empty() && (message.id.is_some() || !message.data.is_empty());
            is_whole.then(|| std::mem::take(&mut message))
        }))
    }

    pub fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T> {
        self.call(Method::GET, path, &[], None::<()>).map(Response::into_body)
    }

    pub fn post<T: DeserializeOwned>(&self, path: &str, body: impl Serialize) -> Result<T> {
        self.call(Method::POST, path, &[], Some(body)).map(Response::into_body)
    }

    pub fn call<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &str,
        headers: &[(&str, &str)],
        body: Option<impl Serialize>,
    ) -> Result<Response<T>> {
        let (head, body) = self.open(method, path, headers, body)?.into_parts();
        let bytes = body.into_with_config().read_to_vec().map_err(|error| self.silence(error))?;
        let value = serde_json::from_slice(&bytes)
            .with_context(|| format!("{} did not answer as houmaod does", self.url))?;
        Ok(Response::from_parts(head, value))
    }

    /// A successful reply, whose body has yet to be read.
    pub fn open(
        &self,
        method: Method,
        path: &str,
        headers: &[(&str, &str)],
        body: Option<impl Serialize>,
    ) -> Result<Response<ureq::Body>> {
        let mut request = Request::builder().method(method).uri(format!("{}{path}", self.url));
        for (name, value) in headers {
            request = request.header(*name, *value);
        }
        if let Some(repository) = &self.repository {
            request = request.header(houmao_api::files::REPOSITORY, repository);
        }
        if let Some(token) = variable("HOUMAO_TOKEN") {
            request = request.header("authorization", format!("Bearer {token}"));
        }
        let sent = match body {
            Some(body) => self.http.run(
                request
                    .header("content-type", "application/json")
                    .body(serde_json::to_vec(&body)?)?,
            ),
            None => self.http.run(request.body(())?),
        };
        let response = sent.map_err(|error| self.silence(error))?;
        if !response.status().is_success() {
            return Err(Failure::Refused(
                serde_json::from_reader(response.into_body().into_reader()).unwrap_or_default(),
            )
            .into());
        }
        Ok(response)
    }

    fn silence(&self, error: ureq::Error) -> Failure {
        match error {
            ureq::Error::Io(io) if io.kind() == std::io::ErrorKind::ConnectionRefused => {
                Failure::NoDaemon(self.url.clone())
            }
            error => Failure::NoReply(self.url.clone(), error),
        }
    }
}

/// Repeats a harmless call across a restart of the daemon. `reached` says that there was one.
pub fn persist<T>(mut reached: bool, mut call: impl FnMut() -> Result<T>) -> Result<T> {
    let mut first_failure = None;
    loop {
        let error = match call() {
            Ok(value) => return Ok(value),
            Err(error) => error,
        };
        match error.downcast_ref() {
            Some(Failure::NoReply(_, ureq::Error::Io(_) | ureq::Error::Timeout(_))) => {
                reached = true
            }
            Some(Failure::NoDaemon(_)) if reached => {}
            _ => return Err(error),
        }
        if first_failure.get_or_insert_with(Instant::now).elapsed() >= RESTART {
            return Err(error);
        }
        std::thread::sleep(RETRY_PAUSE);
    }
}
