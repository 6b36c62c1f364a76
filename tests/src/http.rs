use std::io::{BufRead, BufReader};

use serde_json::Value;
use ureq::http::{HeaderMap, Request, Response};

use crate::PATIENCE;

/// A client of one daemon or worker.
#[derive(Clone)]
pub struct Http {
    pub url: String,
    agent: ureq::Agent,
    headers: Vec<(String, String)>,
}

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    /// A body that is not JSON is a string.
    pub body: Value,
}

impl Reply {
    #[track_caller]
    pub fn ok(self) -> Value {
        assert_eq!(self.status, 200, "{}", self.body);
        self.body
    }

    #[track_caller]
    pub fn refused(self, status: u16, cause: &str) {
        assert!(
            self.status == status && self.body["detail"].to_string().contains(cause),
            "expected {status} `{cause}`, got {} {}",
            self.status,
            self.body
        );
    }
}

impl Http {
    pub fn new(url: &str) -> Self {
        let config = ureq::Agent::config_builder().proxy(None).http_status_as_error(false);
        let config =
            config.timeout_recv_response(Some(2 * PATIENCE)).timeout_recv_body(Some(2 * PATIENCE));
        Self { url: url.into(), agent: config.build().into(), headers: Vec::new() }
    }

    pub fn under(&self, path: &str) -> Self {
        Self { url: format!("{}{path}", self.url), ..self.clone() }
    }

    pub fn with(&self, name: &str, value: &str) -> Self {
        let mut client = self.clone();
        client.headers.push((name.into(), value.into()));
        client
    }

    fn open(
        &self,
        method: &str,
        path: &str,
        body: &str,
    ) -> Result<Response<ureq::Body>, ureq::Error> {
        let request = Request::builder().method(method).uri(format!("{}{path}", self.url));
        let request =
            self.headers.iter().fold(request, |request, (name, value)| request.header(name, value));
        match method {
            "GET" | "DELETE" => self.agent.run(request.body(())?),
            _ => self.agent.run(request.body(body)?),
        }
    }

    pub fn try_call(&self, method: &str, path: &str, body: &str) -> Result<Reply, ureq::Error> {
        let (head, body) = self.open(method, path, body)?.into_parts();
        let text = body.into_with_config().read_to_string()?;
        Ok(Reply {
            status: head.status.as_u16(),
            headers: head.headers,
            body: serde_json::from_str(&text).unwrap_or(text.into()),
        })
    }

    #[track_caller]
    pub fn call(&self, method: &str, path: &str, body: &str) -> Reply {
        self.try_call(method, path, body).unwrap()
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Reply {
        self.call("GET", path, "")
    }

    #[track_caller]
    pub fn delete(&self, path: &str) -> Reply {
        self.call("DELETE", path, "")
    }

    #[track_caller]
    pub fn post(&self, path: &str, body: Value) -> Reply {
        self.call("POST", path, &body.to_string())
    }

    #[track_caller]
    pub fn put(&self, path: &str, body: Value) -> Reply {
        self.call("PUT", path, &body.to_string())
    }

    /// The data of each server-sent event. The stream is open when this returns.
    pub fn events(&self, path: &str) -> impl Iterator<Item = Value> + use<> {
        let lines =
            BufReader::new(self.open("GET", path, "").unwrap().into_body().into_reader()).lines();
        lines
            .map_while(Result::ok)
            .filter_map(|line| serde_json::from_str(line.strip_prefix("data:")?).ok())
    }
}
