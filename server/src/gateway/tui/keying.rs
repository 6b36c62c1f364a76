//! Typing raw key sequences, at a pace at which a CLI takes them for keys and not for a paste.

use std::time::Duration;

use anyhow::Result;
use tokio::time::sleep;

use super::Tui;
use crate::http::{ApiError, ApiResult};
use crate::keys::{Key, Keys, Stroke};
use crate::link::Refusal;

/// Enter soon after text is a newline to some CLIs, and a key soon after Escape is Alt.
const PAUSE: Duration = Duration::from_millis(150);
/// The pauses of a long sequence are shorter, so that the daemon's call does not time out.
const ALL_PAUSES: Duration = Duration::from_secs(8);
const BETWEEN_KEYS: Duration = Duration::from_millis(5);

impl Tui {
    /// A caller's own keys, for which readiness is not checked. `call` makes a repeat harmless.
    pub async fn send_keys(
        &mut self,
        keys: Keys,
        from_an_agent: bool,
        call: Option<String>,
    ) -> ApiResult<()> {
        self.look().await?;
        if !self.tracker.is_live() {
            return Err(ApiError::unavailable(
                "The agent's pane is dead or out of reach. Nothing was typed.",
            ));
        }
        if from_an_agent && self.tracker.dialog().is_some() && !keys.is_only_escape() {
            return Err(ApiError::owner_only("answer dialogs"));
        }
        if call.is_none_or(|call| self.tracker.is_new_call(call)) {
            self.strike(&keys, false).await?;
        }
        Ok(())
    }

    /// The keys of a request, which wait for the agent as a prompt does.
    pub(super) async fn submit_keys(
        &mut self,
        id: &str,
        keys: Keys,
    ) -> Result<Result<(), Refusal>> {
        match self.tracker.begin_keys(id, keys.is_only_escape()) {
            Ok(true) => {}
            taken => return Ok(taken.map(drop)),
        }
        let whole = self.strike(&keys, !keys.is_only_escape()).await?;
        // What the keys set off has to show before the next prompt is judged.
        sleep(PAUSE).await;
        self.look().await?;
        self.tracker.end_keys(id, whole);
        Ok(Ok(()))
    }

    /// Returns whether all were typed. `wary` keys stop at a dialog that they did not open.
    pub(super) async fn strike(&mut self, Keys(strokes): &Keys, mut wary: bool) -> Result<bool> {
        self.save()?;
        let mut pause = None;
        for stroke in strokes {
            if let Some(pause) = pause {
                sleep(pause).await;
                self.look().await?;
            }
            if wary && self.tracker.dialog().is_some() {
                return Ok(false);
            }
            wary &= *stroke != Stroke::Key(Key::Enter);
            let bytes = match stroke {
                Stroke::Text(text) => text.clone(),
                Stroke::Key(key) => key.bytes(self.eyes.screen.application_cursor_keys),
            };
            self.eyes.pane.write(&bytes, false).await?;
            pause = Some(match stroke {
                Stroke::Text(_) | Stroke::Key(Key::Enter | Key::Escape) => {
                    PAUSE.min(ALL_PAUSES / strokes.len() as u32)
                }
                Stroke::Key(_) => BETWEEN_KEYS,
            });
        }
        Ok(true)
    }
}
