//! Splitting an agent's window around its pane.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use houmao_api::agent::{Layout, Panes};

use super::session::output;
use super::{PaneAddress, TAG_OPTION};

const MOST_PANES: usize = 16;
const LEAF: Layout = Layout { split: None, panes: None };

/// The flag that splits this node, and its two halves. `None` for a leaf.
fn halves(node: &Layout) -> Result<Option<(&'static str, [&Layout; 2])>> {
    let flag = match node.split.as_deref().map(|split| split.trim().to_lowercase()).as_deref() {
        None if node.panes.is_none() => return Ok(None),
        Some("h" | "horizontal") => "-h",
        Some("v" | "vertical") => "-v",
        _ => bail!("A layout's `split` is `h` or `v`."),
    };
    let Some([first, second]) = node.panes.as_deref() else {
        bail!("A layout's `split` has exactly two `panes`.")
    };
    Ok(Some((flag, [first, second].map(|half| half.as_ref().unwrap_or(&LEAF)))))
}

fn count(node: &Layout) -> Result<usize> {
    halves(node)?.map_or(Ok(1), |(_, [first, second])| Ok(count(first)? + count(second)?))
}

pub fn check_panes(Panes { layout, target_pane }: &Panes) -> Result<()> {
    ensure!(count(layout)? <= MOST_PANES, "A layout has at most {MOST_PANES} panes.");
    let astray = "`target_pane` has to lead to one pane of the layout, by steps of 0 and 1.";
    let target = target_pane.iter().try_fold(layout, |node, step| {
        halves(node)?.and_then(|(_, halves)| halves.get(*step).copied()).context(astray)
    })?;
    ensure!(halves(target)?.is_none(), astray);
    Ok(())
}

impl PaneAddress {
    /// The other panes hold shells, and close with the agent.
    pub async fn arrange(
        &self,
        Panes { layout, target_pane }: &Panes,
        directory: &Path,
    ) -> Result<()> {
        let mut unsplit = vec![(self.pane_id.clone(), layout, target_pane.as_slice())];
        while let Some((pane, node, steps)) = unsplit.pop() {
            let Some((flag, halves)) = halves(node)? else { continue };
            // The pane that is there stays on the way to the target, so the agent is never moved.
            let (kept, steps) =
                steps.split_first().map_or((0, steps), |(step, rest)| (*step, rest));
            let mut split = self.server().command();
            split
                .current_dir(directory)
                .args(["split-window", flag, "-t", &pane, "-P", "-F", "#{pane_id}"])
                .args((kept == 1).then_some("-b"));
            split.args([
                ";",
                "set-option",
                "-p",
                "-t",
                &format!("={}:agent", self.session_name),
                TAG_OPTION,
                &format!("{}-spare", self.tag),
            ]);
            split.args([";", "select-pane", "-t", &self.pane_id]);
            unsplit.extend([
                (output(split).await?.trim().into(), halves[1 - kept], &[][..]),
                (pane, halves[kept], steps),
            ]);
        }
        Ok(())
    }
}
