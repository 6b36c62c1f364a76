//! Posting alerts to a URL, in order, until each is taken.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use houmao_api::Timestamp;
use houmao_api::care::Alert;
use ureq::http::Uri;
use ureq::tls::{RootCerts, TlsConfig};

use super::Daemon;
use super::store::alerts;

/// Such a URL is a secret, so it has no flag.
const VARIABLE: &str = "HOUMAO_WEBHOOK_URL";
const PATIENCE: Duration = Duration::from_secs(15);
const FIRST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(300);
const STALE_AFTER: Duration = Duration::from_secs(86_400);
/// Commits can come by the thousand, and few hold an alert.
const BETWEEN_LOOKS: Duration = Duration::from_millis(200);

#[derive(Clone)]
pub struct Webhook {
    url: Uri,
    http: ureq::Agent,
}

impl Webhook {
    pub fn from_environment() -> Result<Option<Self>> {
        let Some(url) = std::env::var(VARIABLE).ok().filter(|url| !url.trim().is_empty()) else {
            return Ok(None);
        };
        let url: Uri = url.trim().parse().unwrap_or_default();
        ensure!(
            matches!(url.scheme_str(), Some("http" | "https")),
            "{VARIABLE} is not an http:// or https:// URL."
        );
        let tls = TlsConfig::builder()
            .root_certs(RootCerts::PlatformVerifier)
            .unversioned_rustls_crypto_provider(crate::http::cryptography())
            .build();
        let config = ureq::Agent::config_builder()
            .timeout_global(Some(PATIENCE))
            .max_redirects(0)
            .http_status_as_error(false);
        Ok(Some(Self { url, http: config.tls_config(tls).build().into() }))
    }

    fn post(&self, alert: &Alert) -> Result<()> {
        let mut body = serde_json::to_value(alert)?;
        // Chat services show `text`, and read markup in it. So it holds nothing that an agent wrote.
        let name =
            alert.agent_name.replace(|c: char| !c.is_alphanumeric() && !"-_ ".contains(c), "");
        body["text"] = format!("Houmao Pair: {name} {}.", alert.cause.headline()).into();
        let request = self.http.post(&self.url).content_type("application/json");
        let status = request
            .header("idempotency-key", format!("alert-{}", alert.alert_id))
            .send(body.to_string())?
            .status();
        ensure!(status.is_success(), "it answered {status}");
        Ok(())
    }
}

impl Daemon {
    pub(super) async fn feed(self: Arc<Self>, webhook: Webhook) {
        let (mut commits, mut pause) = (self.store.commits(), FIRST_PAUSE);
        loop {
            commits.mark_unchanged();
            match self.post_next(&webhook).await {
                Ok(true) => pause = FIRST_PAUSE,
                Ok(false) => {
                    let _ = commits.changed().await;
                    tokio::time::sleep(BETWEEN_LOOKS).await;
                }
                Err(error) => {
                    tracing::warn!(error = format!("{error:#}"), after = ?pause, "the webhook will be tried again");
                    tokio::time::sleep(pause).await;
                    pause = (pause * 2).min(LONGEST_PAUSE);
                }
            }
        }
    }

    /// Returns whether there was an alert to post.
    async fn post_next(&self, webhook: &Webhook) -> Result<bool> {
        let unsent = alerts::first_unsent(&mut *self.store.reader().await?).await?;
        let Some(alert) = unsent else { return Ok(false) };
        let (id, webhook) = (alert.alert_id, webhook.clone());
        if Timestamp::now() < alert.at + STALE_AFTER {
            tokio::task::spawn_blocking(move || webhook.post(&alert)).await??;
        } else {
            tracing::error!(alert = id, "gave up on posting an alert that is a day old");
        }
        self.store
            .write(move |database| Box::pin(alerts::note_sent(database, id)))
            .await
            .map(|()| true)
    }
}
