//! Reading a launch out of Houmao's brain manifest.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use houmao_api::agent::{Launch, Transport};
use houmao_api::turn::BrainLaunch;
use serde_json::Value;

use super::launch::check_name;
use crate::agent_files::{fault, read_text as read};
use crate::yaml;

fn words(list: &Value) -> Vec<String> {
    list.as_array().into_iter().flatten().filter_map(Value::as_str).map(String::from).collect()
}

pub fn launch(asked: BrainLaunch) -> Result<Launch> {
    let BrainLaunch {
        tool, working_directory, agent_def_dir, brain_manifest_path, role_name, ..
    } = asked;
    ensure!(Path::new(&agent_def_dir).is_dir(), "`{agent_def_dir}` is not an existing directory.");
    let manifest: Value = yaml::parse(&read(brain_manifest_path.as_ref())?)
        .map_err(|error| fault(brain_manifest_path.as_ref(), error.line, error.cause))?;
    ensure!(
        manifest["inputs"]["tool"] == tool.as_str(),
        "The manifest's `inputs.tool` is not `{tool}`."
    );
    let (runtime, credentials) = (&manifest["runtime"], &manifest["credentials"]["env_contract"]);
    let (contract, home) = (&runtime["launch_contract"], &runtime["launch_home_selector"]);
    let text = |value: &Value| value.as_str().map(String::from);

    let records = contract["env_records"]
        .as_object()
        .into_iter()
        .flatten()
        .map(|(name, value)| (Some(name.clone()), text(value)));
    let variables = records.chain([(text(&home["env_var"]), text(&home["value"]))]);
    let mut launch = Launch {
        env: variables.filter_map(|(name, value)| name.zip(value)).collect(),
        ..Launch::default()
    };
    let allowed = words(&credentials["allowlisted_env_vars"]);
    if let Some(file) = text(&credentials["source_file"]).filter(|_| !allowed.is_empty()) {
        for variable in dotenvy::from_read_iter(read(file.as_ref())?.as_bytes()) {
            // Its own error would quote the line, which holds a secret.
            let variable = variable
                .ok()
                .with_context(|| format!("{file} has a line that is not NAME=VALUE."))?;
            launch.env.extend(allowed.contains(&variable.0).then_some(variable));
        }
    }
    let asked_for = &contract["requested_overrides"];
    let mut launcher_args = words(&contract["adapter_defaults"]["args"]);
    for overriding in [&asked_for["preset"]["args"], &asked_for["direct"]["args"]] {
        if overriding["mode"] == "replace" {
            launcher_args.clear();
        }
        launcher_args.extend(words(&overriding["values"]));
    }
    let role = role_name.map(|role| {
        check_name(&role).and_then(|()| {
            Ok(read(&Path::new(&agent_def_dir).join(format!("roles/{role}/system-prompt.md")))?)
        })
    });
    let model = &contract["model_selection"]["resolved"]["effective"];
    Ok(Launch {
        agent_name: asked
            .agent_name
            .or(asked.agent_id)
            .unwrap_or_else(|| format!("{tool}-{:.8}", uuid::Uuid::new_v4().to_string())),
        tool,
        working_directory,
        transport: Some(Transport::Headless),
        launcher: text(&runtime["launch_executable"]),
        launcher_args,
        model: text(&model["name"]),
        reasoning_level: model["reasoning"]["level"]
            .as_u64()
            .and_then(|level| level.try_into().ok()),
        system_prompt: role.transpose()?.filter(|role| !role.trim().is_empty()),
        ..launch
    })
}
