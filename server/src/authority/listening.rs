//! The daemon's ports: its own, the one for houmao 0.7.0, and the one that takes only tokens.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use axum::Router;
use futures_util::FutureExt;
use houmao_api::DEFAULT_PORT;
use tokio::net::TcpListener;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};

use super::{Daemon, legacy, routes};
use crate::access::{Admits, Guard, Sites};
use crate::http;

#[derive(clap::Args)]
#[command(next_help_heading = "Listening")]
pub struct Addresses {
    /// The address to listen on
    #[arg(long, default_value = "127.0.0.1", value_parser = parse_host)]
    host: IpAddr,
    /// The port to listen on; 0 picks a free one
    #[arg(long, env = "HOUMAO_PAIR_PORT", default_value_t = DEFAULT_PORT)]
    port: u16,
    /// A second port, which speaks as houmao 0.7.0 does (its client looks on 9889)
    #[arg(long, value_name = "PORT")]
    legacy_port: Option<u16>,
    /// Also listen here for proxies and other machines, which all need a token; such as 0.0.0.0:9892
    #[arg(long, value_name = "ADDRESS:PORT")]
    remote: Option<SocketAddr>,
    /// The certificate chain that encrypts --remote, in PEM
    #[arg(long, value_name = "FILE", requires_all = ["remote", "tls_key"])]
    tls_cert: Option<PathBuf>,
    /// Its private key, in PEM
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// Listen beyond loopback with no TLS, although tokens and prompts then travel unencrypted
    #[arg(long)]
    allow_plain_http: bool,
    #[command(flatten)]
    sites: Sites,
}

fn parse_host(host: &str) -> Result<IpAddr, std::net::AddrParseError> {
    if host.eq_ignore_ascii_case("localhost") {
        Ok(Ipv4Addr::LOCALHOST.into())
    } else {
        host.parse()
    }
}

pub struct Listeners {
    own: TcpListener,
    legacy: Option<TcpListener>,
    remote: Option<TcpListener>,
    tls: Option<TlsAcceptor>,
    sites: Sites,
}

fn acceptor(chain: &Path, key: &Path) -> Result<TlsAcceptor> {
    let certificates =
        CertificateDer::pem_file_iter(chain).and_then(Iterator::collect::<Result<Vec<_>, _>>);
    let certificates = certificates
        .with_context(|| format!("Cannot read certificates from {}", chain.display()))?;
    let key = PrivateKeyDer::from_pem_file(key)
        .with_context(|| format!("Cannot read a private key from {}", key.display()))?;
    let config = ServerConfig::builder_with_provider(http::cryptography())
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(certificates, key);
    Ok(Arc::new(config.context("--tls-cert is not a certificate for --tls-key")?).into())
}

impl Addresses {
    pub async fn bind(self) -> Result<Listeners> {
        let tls = self
            .tls_cert
            .as_ref()
            .zip(self.tls_key.as_ref())
            .map(|(chain, key)| acceptor(chain, key))
            .transpose()?;
        let bind = async |address: SocketAddr, flag, is_encrypted: bool| {
            ensure!(
                address.ip().is_loopback() || is_encrypted || self.allow_plain_http,
                "{} is not a loopback address, and would not be encrypted. Use --remote with --tls-cert and --tls-key, or pass --allow-plain-http.",
                address.ip()
            );
            TcpListener::bind(address)
                .await
                .with_context(|| format!("Cannot listen on {address}. Choose another with {flag}"))
        };
        let mut listeners = Listeners {
            own: bind((self.host, self.port).into(), "--port", false).await?,
            legacy: None,
            remote: None,
            tls,
            sites: self.sites.clone(),
        };
        if let Some(port) = self.legacy_port {
            listeners.legacy = Some(bind((self.host, port).into(), "--legacy-port", false).await?);
        }
        if let Some(address) = self.remote {
            listeners.remote = Some(bind(address, "--remote", listeners.tls.is_some()).await?);
        }
        Ok(listeners)
    }
}

impl Listeners {
    /// Where programs on this machine reach the daemon.
    pub fn address(&self) -> Result<SocketAddr> {
        let mut address = self.own.local_addr()?;
        match address.ip() {
            IpAddr::V4(Ipv4Addr::UNSPECIFIED) => address.set_ip(Ipv4Addr::LOCALHOST.into()),
            IpAddr::V6(Ipv6Addr::UNSPECIFIED) => address.set_ip(Ipv6Addr::LOCALHOST.into()),
            _ => {}
        }
        Ok(address)
    }

    pub(super) async fn serve(self, daemon: Arc<Daemon>) -> std::io::Result<()> {
        let (api, tokens) = (routes::router(daemon.clone()), &daemon.tokens);
        let shutdown = || daemon.shutdown.clone().cancelled_owned();
        let app = |api: Router, pages, admits| {
            http::guarded(api, pages, Guard { admits, sites: self.sites.clone() })
        };
        let local = |listener, api, pages| {
            http::serve(listener, app(api, pages, Admits::OwnerOrToken(tokens.clone())), shutdown())
                .boxed()
        };
        let mut servers = vec![local(self.own, api.clone(), routes::pages::router())];
        servers.extend(
            self.legacy.map(|listener| local(listener, legacy::router(api.clone()), Router::new())),
        );
        if let Some(listener) = self.remote {
            let app = app(api, routes::pages::router(), Admits::TokenOnly(tokens.clone()));
            servers.push(match self.tls {
                None => http::serve(listener, app, shutdown()).boxed(),
                Some(tls) => http::serve_tls(listener, tls, app, shutdown()).boxed(),
            });
        }
        futures_util::future::try_join_all(servers).await.map(drop)
    }
}
