//! Answering a dialog, with a look after every key and never a blind Enter.

use std::time::Duration;

use houmao_api::Timestamp;
use houmao_api::activity::Dialog;
use tokio::time::{Instant, timeout_at};

use super::Tui;
use crate::http::{ApiError, ApiResult};
use crate::keys::Key;
use crate::provider::{Reply, choose};

/// How long a key gets to show. A CLI may ignore keys just after it opens a dialog.
const KEY_PAUSE: Duration = Duration::from_millis(700);
/// How long a pointer has to stay put before Enter. Claude Code moves it back after an early key.
const STEADY: Duration = Duration::from_millis(300);
const TRIES: usize = 3;

impl Tui {
    /// Returns the words of the answer that was given.
    pub(super) async fn answer(
        &mut self,
        answer: &str,
        meant: Option<String>,
    ) -> ApiResult<String> {
        self.look().await?;
        let dialog = self.dialog().ok_or_else(|| {
            ApiError::conflict("no_dialog", "The agent is not showing a dialog. Nothing was typed.")
        })?;
        let age = Timestamp::now().millis() - self.tracker.ledger().condition().since.millis();
        let deaf_for = KEY_PAUSE.saturating_sub(Duration::from_millis(age.max(0) as u64));
        self.changes_within(deaf_for, &dialog).await?;
        let replaced = || {
            ApiError::conflict("not_answered", "The dialog has just changed. Nothing was typed.")
        };
        let dialog = self
            .dialog()
            .filter(|now| (&now.rule, &now.choices) == (&dialog.rule, &dialog.choices))
            .ok_or_else(replaced)?;
        if meant.is_some_and(|text| !self.tracker.shows(&Dialog { text, ..dialog.clone() })) {
            return Err(ApiError::conflict(
                "not_answered",
                "The agent shows another dialog now. Nothing was typed.",
            ));
        }
        let (words, taken) = match choose(&dialog, answer)
            .map_err(|why| ApiError::invalid("no_such_choice", why))?
        {
            Reply::Escape => ("Escape".into(), self.press("\x1b", &dialog).await?),
            Reply::Text(text) => ("the text".into(), self.write_in(&text, dialog).await?),
            Reply::Choice(number) => {
                (format!("`{}`", dialog.choices[number - 1]), self.pick(dialog, number).await?)
            }
        };
        let unmoved = || ApiError::conflict("not_answered", "The dialog did not take the answer.");
        taken.then_some(words).ok_or_else(unmoved)
    }

    async fn write_in(&mut self, text: &str, dialog: Dialog) -> ApiResult<bool> {
        if text.is_empty() || self.eyes.profile.composer.is_none() {
            return self.press(&format!("{text}\r"), &dialog).await;
        }
        // A dialog that does not show the text has choices that no rule reads, and Enter would pick one.
        self.press(text, &dialog).await?;
        match self
            .dialog()
            .filter(|now| now.text.matches(text).count() > dialog.text.matches(text).count())
        {
            Some(echoing) => self.press("\r", &echoing).await,
            None => Ok(self.dialog().is_none()),
        }
    }

    async fn pick(&mut self, mut dialog: Dialog, number: usize) -> ApiResult<bool> {
        let mut ignored = 0;
        while let Some(selected) =
            dialog.selected.filter(|selected| *selected != number && ignored < TRIES)
        {
            let sideways = self.eyes.profile.menu.as_ref().is_some_and(|menu| menu.sideways);
            let [back, on] = if sideways { [Key::Left, Key::Right] } else { [Key::Up, Key::Down] };
            let arrow = if selected < number { on } else { back }
                .bytes(self.eyes.screen.application_cursor_keys);
            self.press(&arrow, &dialog).await?;
            if let Some(reached) = self.dialog().filter(|now| now.selected == Some(number)) {
                self.changes_within(STEADY, &reached).await?;
            }
            // Enter must not go to another question that has taken this one's place.
            let Some(now) = self.dialog().filter(|now| now.choices == dialog.choices) else {
                return Ok(false);
            };
            let closer =
                now.selected.is_some_and(|now| now.abs_diff(number) < selected.abs_diff(number));
            ignored += usize::from(!closer);
            dialog = now;
        }
        if dialog.selected != Some(number) {
            // No pointer, or one that arrows do not move: the menu takes its number.
            let before = self.eyes.screen.cursor_line().to_owned();
            let changed = self.press(&number.to_string(), &dialog).await?;
            let echoed = self.eyes.screen.cursor_line().strip_prefix(&before).map(str::trim)
                == Some(&number.to_string());
            let pointed = self
                .dialog()
                .filter(|now| now.choices == dialog.choices && now.selected == Some(number));
            if !echoed && pointed.is_none() {
                return Ok(changed);
            }
            dialog = pointed.unwrap_or(dialog);
        }
        self.press("\r", &dialog).await
    }

    /// Types `keys`, and returns whether the dialog changed or closed in time.
    async fn press(&mut self, keys: &str, dialog: &Dialog) -> ApiResult<bool> {
        self.eyes.pane.write(keys, false).await?;
        for _ in 0..TRIES {
            if self.changes_within(KEY_PAUSE, dialog).await? {
                return Ok(true);
            }
            if !self.eyes.pane.has_unread_input() {
                break;
            }
        }
        Ok(false)
    }

    async fn changes_within(&mut self, pause: Duration, dialog: &Dialog) -> ApiResult<bool> {
        let deadline = Instant::now() + pause;
        while self.tracker.shows(dialog) && Instant::now() < deadline {
            let _ = timeout_at(deadline, self.eyes.stimulus()).await;
            self.look().await?;
        }
        Ok(!self.tracker.shows(dialog))
    }

    fn dialog(&self) -> Option<Dialog> {
        self.tracker.dialog().cloned()
    }
}
