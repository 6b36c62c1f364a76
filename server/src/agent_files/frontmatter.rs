//! Parting a Markdown file into its YAML frontmatter and its body.

use std::io::Read;
use std::path::Path;

use houmao_api::files::Fault;
use serde::de::DeserializeOwned;

use crate::yaml;

const LARGEST_FILE: u64 = 1 << 20;
/// Each repair costs a parse.
const MOST_REPAIRS: usize = 50;

pub fn fault(path: &Path, line: Option<u64>, cause: impl Into<String>) -> Fault {
    Fault { path: path.display().to_string(), line, cause: cause.into() }
}

/// A text file, without its byte order mark and with plain newlines.
pub fn read_text(path: &Path) -> Result<String, Fault> {
    if !path.is_file() {
        return Err(fault(path, None, "there is no such file"));
    }
    let mut bytes = Vec::new();
    std::fs::File::open(path)
        .and_then(|file| file.take(LARGEST_FILE + 1).read_to_end(&mut bytes))
        .map_err(|error| fault(path, None, error.to_string()))?;
    if bytes.len() as u64 > LARGEST_FILE {
        return Err(fault(path, None, format!("it is over the limit of {LARGEST_FILE} bytes")));
    }
    let text = str::from_utf8(&bytes).map_err(|error| {
        let line = bytes[..error.valid_up_to()].split(|byte| *byte == b'\n').count();
        fault(path, Some(line as u64), "it is not UTF-8 text; save it as UTF-8")
    })?;
    Ok(text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n"))
}

/// The frontmatter, after as many newlines as keep its lines' numbers, and the body.
pub fn split(text: &str) -> Option<(String, &str)> {
    let mut lines = text.split_inclusive('\n').scan(0, |end, line| {
        *end += line.len();
        Some((line.trim_end(), *end - line.len(), *end))
    });
    let (_, _, start) =
        lines.find(|(line, ..)| !line.is_empty()).filter(|(line, ..)| *line == "---")?;
    let (_, end, body) = lines.find(|(line, ..)| *line == "---")?;
    Some(("\n".repeat(text[..start].matches('\n').count()) + &text[start..end], &text[body..]))
}

/// Real YAML, and also the two invalid forms that Agent Manager's own parser lets through.
pub fn parse<T: DeserializeOwned>(path: &Path, front: String) -> Result<T, Fault> {
    // YAML pasted from a web page has no-break spaces, which would become part of its keys.
    let mut front = front.replace('\u{a0}', " ");
    for _ in 0..MOST_REPAIRS {
        let yaml::Error { line, cause } = match yaml::parse(&front) {
            Ok(parsed) => return Ok(parsed),
            Err(error) => error,
        };
        let mut lines: Vec<_> = front.lines().map(String::from).collect();
        let blamed = line.and_then(|line| lines.get_mut((line as usize).checked_sub(1)?));
        blamed
            .and_then(|blamed| quoted(blamed).map(|repaired| *blamed = repaired))
            .ok_or_else(|| fault(path, line, cause))?;
        front = lines.join("\n") + "\n";
    }
    Err(fault(path, None, "too many values need quotes"))
}

/// The line with its value quoted, if that is a plain one that starts with `*` or `@`, or holds `: `.
fn quoted(line: &str) -> Option<String> {
    let entry = line.trim_start_matches([' ', '-']);
    let value = entry.split_once(": ").map_or(entry, |(_, value)| value).trim_start();
    let text = value.split(" #").next()?.trim_end();
    let is_plain = !text.starts_with(['"', '\'', '[', '{', '|', '>', '&']);
    let is_invalid = text.starts_with(['*', '@']) || text.contains(": ") || text.ends_with(':');
    (is_plain && is_invalid)
        .then(|| format!("{}{}", &line[..line.len() - value.len()], serde_json::Value::from(text)))
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn an_unquoted_value_reads_as_its_text(
            values in prop::collection::vec(r"\*(/[0-9]{1,2})?( \*){4}|[a-zé]{1,9}: [a-z'\x22 ]{0,9}[a-z]|@daily|plain [a-z]{1,9}", 1..9),
            comment in "( # a note)?",
            end in "[ \t]{0,2}",
        ) {
            let front: String = values.iter().enumerate().map(|(key, value)| format!("k{key}: {value}{comment}{end}\n")).collect();
            let text = format!("---{end}\n{front}---{end}\nbody\n---\n");
            let (front, body) = split(&text).unwrap();
            let parsed: BTreeMap<String, String> = parse(Path::new("file"), front).unwrap();
            prop_assert_eq!((parsed.into_values().collect::<Vec<_>>(), body), (values, "body\n---\n"));
        }
    }
}
