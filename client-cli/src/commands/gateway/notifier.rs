use anyhow::Result;
use houmao_api::mail::{
    ContextAction, ContextErrorPolicy, NotifierMode, NotifierSettings, NotifierStatus,
};

use crate::daemon::Address;
use crate::input::word;
use crate::output::Output;
use crate::target::Selector;

const NOTIFIER: &str = "/gateway/mail-notifier";

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Show whether mail wakes the agent
    Status(Selector),
    /// Have mail wake it, or change how
    Enable {
        /// The shortest time between two notices
        #[arg(long, value_name = "SECONDS", value_parser = clap::value_parser!(u32).range(1..), allow_negative_numbers = true)]
        interval_seconds: u32,
        /// any_inbox counts all mail until it is archived; unread_only, until it is read
        #[arg(long, default_value = "any_inbox", value_parser = word::<NotifierMode>)]
        mode: NotifierMode,
        /// Text to add to each notice; empty clears it
        #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
        appendix_text: Option<String>,
        /// none, or compact to compact the conversation before each notice
        #[arg(long, value_name = "ACTION", default_value = "none", value_parser = word::<ContextAction>)]
        pre_notification_context_action: ContextAction,
        #[arg(long, hide = true, default_value = "continue_current", value_parser = word::<ContextErrorPolicy>)]
        context_error_policy: ContextErrorPolicy,
        #[command(flatten)]
        selector: Selector,
    },
    /// Stop mail from waking it
    Disable(Selector),
}

impl Command {
    pub fn run(self, address: &Address, out: Output) -> Result<()> {
        let status: NotifierStatus = match self {
            Self::Status(selector) => selector.resolve(address)?.get(NOTIFIER)?,
            Self::Enable {
                interval_seconds,
                mode,
                appendix_text,
                pre_notification_context_action,
                context_error_policy,
                selector,
            } => {
                let settings = NotifierSettings {
                    interval_seconds,
                    mode,
                    appendix_text,
                    context_error_policy,
                    pre_notification_context_action,
                    ..NotifierSettings::default()
                };
                selector.resolve(address)?.put(NOTIFIER, settings)?
            }
            Self::Disable(selector) => selector.resolve(address)?.delete(NOTIFIER)?,
        };
        out.fields(&status)
    }
}
