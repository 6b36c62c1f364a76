use anyhow::Result;
use houmao_api::attach::{Adoption, Attach, TrackingTimings};
use houmao_api::gateway::{ExecutionMode, GatewayStatus};

use crate::daemon::Address;
use crate::input::positive_seconds;
use crate::output::Output;
use crate::target::{Selected, Selector, Target};

#[derive(clap::Args)]
pub struct Arguments {
    /// Run it as a background process, and not in a tmux window beside the agent
    #[arg(long, conflicts_with = "window")]
    background: bool,
    /// Move a background gateway back to a tmux window
    #[arg(long)]
    window: bool,
    /// The port of the gateway's own /v1 routes
    #[arg(long, value_name = "PORT")]
    gateway_port: Option<u16>,
    /// When adopting: the CLI's provider, if its process does not give it away
    #[arg(long, conflicts_with_all = ["agent_name", "agent_id"])]
    tool: Option<String>,
    #[command(flatten)]
    timings: Timings,
    #[command(flatten)]
    selector: Selector,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Tracking (kept for the next attach)")]
struct Timings {
    /// The longest gap between looks while something is pending [default: 0.5]
    #[arg(long, value_name = "SECONDS", value_parser = positive_seconds, allow_negative_numbers = true)]
    gateway_tui_watch_poll_interval_seconds: Option<f64>,
    /// How long a screen must rest before it alone shows readiness [default: 1]
    #[arg(long, value_name = "SECONDS", value_parser = positive_seconds, allow_negative_numbers = true)]
    gateway_tui_stability_threshold_seconds: Option<f64>,
    /// How long a screen must rest before it alone shows that a turn is over [default: 1]
    #[arg(long, value_name = "SECONDS", value_parser = positive_seconds, allow_negative_numbers = true)]
    gateway_tui_completion_stability_seconds: Option<f64>,
    /// How long a blank screen counts as starting, and an unknown one as not stalled [default: 30]
    #[arg(long, value_name = "SECONDS", value_parser = positive_seconds, allow_negative_numbers = true)]
    gateway_tui_unknown_to_stalled_timeout_seconds: Option<f64>,
    /// How long one stale sign of work outweighs signs that the turn is over [default: 5]
    #[arg(long, value_name = "SECONDS", value_parser = positive_seconds, allow_negative_numbers = true)]
    gateway_tui_stale_active_recovery_seconds: Option<f64>,
    /// How long a turn lasts on a still screen that shows neither work nor an end [default: 20]
    #[arg(long, value_name = "SECONDS", value_parser = positive_seconds, allow_negative_numbers = true)]
    gateway_tui_final_stable_active_recovery_seconds: Option<f64>,
}

impl Arguments {
    pub fn run(self, address: &Address, out: Output) -> Result<()> {
        let timings = self.timings;
        let window = self.window.then_some(ExecutionMode::TmuxAuxiliaryWindow);
        let attach = Attach {
            execution_mode: self.background.then_some(ExecutionMode::DetachedProcess).or(window),
            gateway_port: self.gateway_port,
            tui_tracking_timings: Some(TrackingTimings {
                watch_poll_interval_seconds: timings.gateway_tui_watch_poll_interval_seconds,
                stability_threshold_seconds: timings.gateway_tui_stability_threshold_seconds,
                completion_stability_seconds: timings.gateway_tui_completion_stability_seconds,
                unknown_to_stalled_timeout_seconds: timings
                    .gateway_tui_unknown_to_stalled_timeout_seconds,
                stale_active_recovery_seconds: timings.gateway_tui_stale_active_recovery_seconds,
                final_stable_active_recovery_seconds: timings
                    .gateway_tui_final_stable_active_recovery_seconds,
            }),
        };
        let status: GatewayStatus = match self.selector.select(address)? {
            Selected::Agent(target) => target.post("/gateway/attach", attach)?,
            // An agent's tool can have its variables and not its terminal.
            Selected::Session(daemon, session) if session.name.is_empty() => {
                Target { daemon, reference: session.agent_id.unwrap_or_default() }
                    .post("/gateway/attach", attach)?
            }
            Selected::Session(daemon, session) => {
                let adoption = Adoption {
                    tmux_session_name: session.name,
                    tmux_socket: session.socket,
                    tool: self.tool,
                    attach,
                };
                daemon.post("/houmao/adoptions", adoption)?
            }
        };
        out.fields(&status)
    }
}
