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
    let gemini = json!({
        "security": {"auth": {"selectedType": "gemini-api-key"}},
        "general": {"enableAutoUpdate": false, "enableAutoUpdateNotification": false},
        "privacy": {"usageStatisticsEnabled": false},
    });
    write(&home.join(".gemini/settings.json"), gemini.to_string());
    write(&home.join(".gemini/trustedFolders.json"), json!({project: "TRUST_FOLDER"}).to_string());
    let limit = json!({"context": 2_000_000, "output": 64_000});
    let opencode = json!({
        "model": "scripted/scripted-1", "enabled_providers": ["scripted"], "autoupdate": false, "share": "disabled",
        "provider": {"scripted": {
            "npm": "@ai-sdk/anthropic",
            "options": {"baseURL": format!("{model_url}/v1"), "apiKey": KEY},
            "models": {"scripted-1": {"limit": limit}, "claude-sonnet-4-5": {"reasoning": true, "limit": limit}},
        }},
    });
    write(&home.join(".config/opencode/opencode.json"), opencode.to_string());
    let custom = |id, model| json!({"id": id, "model": model, "displayName": model, "provider": "anthropic", "baseUrl": model_url, "apiKey": KEY});
    let droid = json!({
        "cloudSessionSync": false, "logoAnimation": "off", "compactionTokenLimit": 2_000_000,
        "trustedFolders": {project: {"trustedAt": "2027-01-01T00:00:00.000Z"}},
        "sessionDefaultSettings": {"model": "custom:scripted-0"},
        "customModels": [custom("custom:scripted-0", "scripted-1"), custom("custom:other-1", "claude-opus-4-6")],
    });
    write(&home.join(".factory/settings.json"), droid.to_string());
    let variables = [
        ("GOOGLE_GEMINI_BASE_URL", model_url),
        ("GEMINI_API_KEY", KEY),
        ("OPENCODE_DISABLE_AUTOUPDATE", "1"),
        ("OPENCODE_DISABLE_MODELS_FETCH", "1"),
        ("OPENCODE_DISABLE_DEFAULT_PLUGINS", "1"),
        ("OPENCODE_DISABLE_LSP_DOWNLOAD", "1"),
        // OpenCode installs a package when it starts. This makes that fail at once.
        ("npm_config_registry", model_url),
        ("FACTORY_API_KEY", KEY),
        ("FACTORY_AIRGAP_ENABLED", "true"),
        ("FACTORY_API_BASE_URL", model_url),
        ("FACTORY_TELEMETRY_INGEST_BASE_URL", model_url),
        ("FACTORY_DISABLE_KEYRING", "true"),
        ("FACTORY_DROID_AUTO_UPDATE_ENABLED", "false"),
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
