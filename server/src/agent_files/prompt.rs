//! An agent's system prompt: its role, then its skills.

use std::path::PathBuf;

use serde::Deserialize;

use super::{AgentFile, Context, frontmatter, read_text};

const SKILL_FOLDERS: [&str; 3] = [".agents/skills", ".agent/skills", ".claude/skills"];

#[derive(Default, Deserialize)]
struct SkillFrontmatter {
    description: Option<String>,
}

fn skill(name: &str, context: &Context) -> Result<String, String> {
    let homes =
        [Some(context.root.clone()), context.get("HOME").map(PathBuf::from)].into_iter().flatten();
    let mut places = homes
        .flat_map(|home| SKILL_FOLDERS.map(|folder| home.join(folder).join(name).join("SKILL.md")));
    let path = places.find(|path| path.is_file()).ok_or_else(|| format!("The skill `{name}` is missing. Add .agent/skills/{name}/SKILL.md, or take it off the list."))?;
    let text =
        read_text(&path).map_err(|fault| format!("The skill `{name}` is left out. {fault}"))?;
    let (front, body) = frontmatter::split(&text).unwrap_or((String::new(), &text));
    let description =
        frontmatter::parse::<SkillFrontmatter>(&path, front).unwrap_or_default().description;
    Ok(format!(
        "### {name}\n{}\n\n{}\n\nPath: {}",
        description.as_deref().unwrap_or("No description").trim(),
        body.trim(),
        path.display()
    ))
}

impl AgentFile {
    pub fn skills(&self, context: &Context) -> Vec<String> {
        self.front.skills.iter().flatten().map(|name| context.expand(name.trim())).collect()
    }

    pub fn system_prompt(&self, context: &Context, warnings: &mut Vec<String>) -> Option<String> {
        let role = (!self.body.is_empty()).then(|| {
            format!("# {} ROLE\n\n{}", self.name.to_uppercase(), context.expand(&self.body))
        });
        let found = self
            .skills(context)
            .into_iter()
            .filter_map(|name| skill(&name, context).map_err(|why| warnings.push(why)).ok());
        let skills = found
            .reduce(|all, next| all + "\n\n" + &next)
            .map(|all| format!("## Available Skills\n\n{all}"));
        role.into_iter().chain(skills).reduce(|role, skills| role + "\n\n---\n\n" + &skills)
    }
}
