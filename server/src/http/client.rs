use std::net::SocketAddr;

use axum::body::Body;
use axum::extract::Request;
use axum::http::{HeaderMap, Method, header};
use axum::response::Response;
use futures_util::TryStreamExt;
use hyper_util::client::legacy::{self, connect::HttpConnector};
use hyper_util::rt::TokioExecutor;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::io::{AsyncBufRead, AsyncBufReadExt, Lines};
use tokio_util::io::StreamReader;

use super::{ApiError, ApiResult};

/// One half's pooled connection to the other.
#[derive(Clone)]
pub struct Client {
    pool: legacy::Client<HttpConnector, Body>,
    address: SocketAddr,
    /// How errors name the other half.
    name: &'static str,
}

impl Client {
    pub fn new(name: &'static str, address: SocketAddr) -> Self {
        let mut connector = HttpConnector::new();
        connector.set_nodelay(true);
        let pool = legacy::Client::builder(TokioExecutor::new()).build(connector);
        Self { pool, address, name }
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Passes a request on to `path`, and streams its reply back unchanged.
    pub async fn forward(
        &self,
        method: Method,
        path: &str,
        mut headers: HeaderMap,
        body: Body,
    ) -> ApiResult<Response> {
        for hop_by_hop in [header::HOST, header::ORIGIN, header::CONNECTION] {
            headers.remove(hop_by_hop);
        }
        let uri = format!("http://{}{path}", self.address);
        let mut request = Request::builder().method(method).uri(uri).body(body)?;
        *request.headers_mut() = headers;
        let response = self.pool.request(request).await.map_err(|error| self.silent(error))?;
        Ok(response.map(Body::new))
    }

    pub async fn get(&self, path: &str, headers: HeaderMap) -> ApiResult<Response> {
        self.forward(Method::GET, path, headers, Body::empty()).await
    }

    /// Posts JSON. The other half's refusal comes back as the same error.
    pub async fn post<T: DeserializeOwned>(
        &self,
        path: &str,
        body: &impl Serialize,
    ) -> ApiResult<T> {
        let body = Body::from(serde_json::to_vec(body)?);
        let (head, body) =
            self.forward(Method::POST, path, HeaderMap::new(), body).await?.into_parts();
        let bytes =
            axum::body::to_bytes(body, usize::MAX).await.map_err(|error| self.silent(error))?;
        if head.status.is_success() {
            Ok(serde_json::from_slice(&bytes)?)
        } else {
            Err(ApiError { status: head.status, problem: serde_json::from_slice(&bytes)? })
        }
    }

    fn silent(&self, error: impl std::fmt::Display) -> ApiError {
        ApiError::unavailable(format!("The {} did not answer ({error}). Try again.", self.name))
    }
}

/// A streamed reply, line by line.
pub fn lines(response: Response) -> Lines<Box<dyn AsyncBufRead + Send + Unpin>> {
    let chunks = response.into_body().into_data_stream().map_err(std::io::Error::other);
    let reader: Box<dyn AsyncBufRead + Send + Unpin> = Box::new(StreamReader::new(chunks));
    reader.lines()
}
