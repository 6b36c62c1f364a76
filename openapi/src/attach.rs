//! Attaching a gateway, and adopting a CLI that someone else started.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::gateway::ExecutionMode;

/// The variables of an agent's tmux session that say where its gateway is.
pub const GATEWAY_VARIABLES: [&str; 4] = [
    "HOUMAO_AGENT_GATEWAY_HOST",
    "HOUMAO_AGENT_GATEWAY_PORT",
    "HOUMAO_GATEWAY_STATE_PATH",
    "HOUMAO_GATEWAY_PROTOCOL_VERSION",
];

/// Seconds, above 0 and up to a day. What is left out keeps its stored value, or else its default.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct TrackingTimings {
    /// The longest gap between looks at the screen while something is pending. Default 0.5.
    pub watch_poll_interval_seconds: Option<f64>,
    /// How long a screen must rest before it alone shows that an agent is ready. Default 1.
    pub stability_threshold_seconds: Option<f64>,
    /// How long a screen must rest before it alone shows that a turn is over. Default 1.
    pub completion_stability_seconds: Option<f64>,
    /// How long a blank screen counts as starting, and an unknown one as not stalled. Default 30.
    pub unknown_to_stalled_timeout_seconds: Option<f64>,
    /// How long one stale sign of work outweighs signs that the turn is over. Default 5.
    pub stale_active_recovery_seconds: Option<f64>,
    /// How long a turn lasts on a still screen that shows neither work nor an end. Default 20.
    pub final_stable_active_recovery_seconds: Option<f64>,
}

impl TrackingTimings {
    pub fn each_mut(&mut self) -> [(&'static str, &mut Option<f64>); 6] {
        [
            ("watch_poll_interval_seconds", &mut self.watch_poll_interval_seconds),
            ("stability_threshold_seconds", &mut self.stability_threshold_seconds),
            ("completion_stability_seconds", &mut self.completion_stability_seconds),
            ("unknown_to_stalled_timeout_seconds", &mut self.unknown_to_stalled_timeout_seconds),
            ("stale_active_recovery_seconds", &mut self.stale_active_recovery_seconds),
            (
                "final_stable_active_recovery_seconds",
                &mut self.final_stable_active_recovery_seconds,
            ),
        ]
    }
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Attach {
    /// By default an attached gateway stays where it is, and a new one gets a tmux window.
    pub execution_mode: Option<ExecutionMode>,
    pub tui_tracking_timings: Option<TrackingTimings>,
    /// The port of the gateway's own `/v1` routes, on loopback.
    pub gateway_port: Option<u16>,
}

/// What the next gateway of an agent is started with.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct GatewaySettings {
    pub detached: bool,
    pub execution_mode: ExecutionMode,
    /// Used again if it is free. 0 before the first gateway.
    pub gateway_port: u16,
    pub tui_tracking_timings: TrackingTimings,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Adoption {
    pub tmux_session_name: String,
    /// The path of the tmux server's socket. By default the daemon's own server.
    pub tmux_socket: Option<String>,
    /// By default the CLI is recognised by its process.
    pub tool: Option<String>,
    #[serde(default)]
    pub attach: Attach,
}
