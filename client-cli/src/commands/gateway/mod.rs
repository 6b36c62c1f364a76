//! `houmao agents gateway ...`

mod attach;
mod notifier;
mod reminders;
mod tui;

use anyhow::{Context, Result};
use houmao_api::control::{GatewayRequestAccepted, KeysSent, SendKeys};
use houmao_api::gateway::{AdmissionPolicy, DirectPrompt, GatewayStatus, PromptSent};
use houmao_api::request::REQUEST_ID;
use serde_json::json;

use super::requests::{Following, MannerFlags, print_answer};
use crate::commands::Nested;
use crate::daemon::Address;
use crate::input::{PromptText, word};
use crate::output::Output;
use crate::target::Selector;

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Attach a gateway, or keep the one that is there; adopts the CLI of a session that is not ours
    Attach(attach::Arguments),
    /// Detach the gateway; the agent runs on, and its reminders wait
    Detach(Selector),
    /// Show the gateway's status
    Status(Selector),
    /// Send a prompt now, or be refused now
    Prompt(Prompt),
    /// Interrupt the current turn, ahead of the queue
    Interrupt(Selector),
    /// Type raw keys, whatever the agent is doing
    SendKeys {
        /// Text, with keys written as <[Enter]>: BSpace C-c C-d C-u C-z Down Enter Escape Left Right Tab Up
        #[arg(long, allow_hyphen_values = true)]
        sequence: String,
        /// Type all of it as text
        #[arg(long)]
        escape_special_keys: bool,
        #[command(flatten)]
        selector: Selector,
    },
    /// Prompts and keys that are sent later, once or repeatedly
    Reminders(Nested<reminders::Command>),
    /// Waking the agent when it has mail
    MailNotifier(Nested<notifier::Command>),
    /// What the gateway tracks of the TUI
    Tui(Nested<tui::Command>),
}

impl Command {
    pub fn run(self, address: &Address, out: Output) -> Result<()> {
        match self {
            Self::Attach(arguments) => arguments.run(address, out),
            Self::Detach(selector) => out
                .fields(&selector.resolve(address)?.post::<GatewayStatus>("/gateway/detach", ())?),
            Self::Status(selector) => {
                out.fields(&selector.resolve(address)?.get::<GatewayStatus>("/gateway")?)
            }
            Self::Prompt(arguments) => arguments.run(address, out),
            Self::Interrupt(selector) => {
                let interrupt = json!({"kind": "interrupt"});
                out.fields(
                    &selector
                        .resolve(address)?
                        .post::<GatewayRequestAccepted>("/gateway/requests", interrupt)?,
                )
            }
            Self::SendKeys { sequence, escape_special_keys, selector } => {
                let keys = SendKeys { sequence, escape_special_keys };
                let sent: KeysSent =
                    selector.resolve(address)?.post("/gateway/control/send-keys", keys)?;
                out.say(&sent, &sent.detail)
            }
            Self::Reminders(Nested { command }) => command.run(address, out),
            Self::MailNotifier(Nested { command }) => command.run(address, out),
            Self::Tui(Nested { command }) => command.run(address, out),
        }
    }
}

#[derive(clap::Args)]
pub struct Prompt {
    #[command(flatten)]
    prompt: PromptText,
    /// Steer the agent if it is working. A dialog or a draft still refuses the prompt
    #[arg(long)]
    force: bool,
    /// ready-only (the default), if-no-pending, or always, which is --force
    #[arg(long, value_name = "POLICY", value_parser = word::<AdmissionPolicy>, conflicts_with = "force")]
    admission_policy: Option<AdmissionPolicy>,
    #[command(flatten)]
    manner: MannerFlags,
    #[command(flatten)]
    following: Following,
    #[command(flatten)]
    selector: Selector,
}

impl Prompt {
    fn run(self, address: &Address, out: Output) -> Result<()> {
        let target = self.selector.resolve(address)?;
        let body = DirectPrompt {
            schema_version: None,
            prompt: self.prompt.read()?,
            admission_policy: self.admission_policy,
            force: self.admission_policy.is_none().then_some(self.force),
            chat_session: self.manner.chat_session(),
            execution: self.manner.execution(),
        };
        let sent =
            self.following.submit::<PromptSent>(&target, "/gateway/control/prompt", &body)?;
        if !self.following.wait {
            return out.say(sent.body(), &sent.body().detail);
        }
        let id = sent.headers().get(REQUEST_ID).context("The daemon did not name the request.")?;
        print_answer(&target, id.to_str()?, self.following.timeout, out)
    }
}
