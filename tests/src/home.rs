//! A scratch HOME in which the agent CLIs talk only to the scripted model.

use std::path::Path;

use serde_json::json;

const KEY: &str = "fake-key-for-the-scripted-model";

pub fn write(path: &Path, content: impl AsRef<[u8]>) {
    std::fs::create_dir_all(path.parent().unwrap()).unwrap();
    std::fs::write(path, content).unwrap();
}

/// Writes each CLI's configuration, with `project` trusted, and returns their variables.
pub fn furnish(home: &Path, project: &Path, model_url: &str) -> Vec<(&'static str, String)> {
    let project = project.to_str().unwrap();
    let claude = json!({
        "hasCompletedOnboarding": true,
        "customApiKeyResponses": {"approved": [&KEY[KEY.len() - 20..]], "rejected": []},
        "projects": {project: {"hasTrustDialogAccepted": true}},
    });
    write(&home.join(".claude.json"), claude.to_string());
    let codex = format!(
        r#"model_provider = "scripted"
check_for_update_on_startup = false
model_providers.scripted = {{ name = "scripted", base_url = "{model_url}/v1", env_key = "SCRIPTED_API_KEY", wire_api = "responses" }}
analytics.enabled = false
feedback.enabled = false
features = {{ apps = false, plugins = false, daemon_auto_start = false, daemon_updates = false }}

[projects."{project}"]
trust_level = "trusted"
"#
    );
    write(&home.join(".codex/config.toml"), codex);
    let variables = [
        ("ANTHROPIC_BASE_URL", model_url),
        ("ANTHROPIC_API_KEY", KEY),
        ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1"),
        ("DISABLE_AUTOUPDATER", "1"),
        ("DISABLE_TELEMETRY", "1"),
        ("DISABLE_ERROR_REPORTING", "1"),
        ("SCRIPTED_API_KEY", KEY),
    ];
    variables.map(|(name, value)| (name, value.into())).into()
}
