//! The one place that knows the YAML library, whose API moves.

use serde::de::DeserializeOwned;

#[derive(Debug)]
pub struct Error {
    pub line: Option<u64>,
    pub cause: String,
}

/// The budget refuses deep nesting and alias bombs before they cost anything.
pub fn parse<T: DeserializeOwned>(text: &str) -> Result<T, Error> {
    let budget = serde_saphyr::budget! { max_depth: 32, max_nodes: 20_000, max_events: 60_000, max_aliases: 1000, max_total_scalar_bytes: 4 << 20 };
    serde_saphyr::from_str_with_options(
        text,
        serde_saphyr::options! { budget: budget, with_snippet: false },
    )
    .map_err(|error| {
        let cause = error.to_string();
        Error {
            line: error.location().map(|at| at.line()),
            cause: cause.split(" at line ").next().unwrap_or_default().into(),
        }
    })
}
