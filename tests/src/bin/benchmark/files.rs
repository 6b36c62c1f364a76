use std::io::{BufRead, BufReader};

use houmao_tests::Rig;

use crate::measure::{millis_of, sample};

pub fn files() {
    let rig = Rig::start();
    let more = format!(
        "description: {}\nskills: [one, two]\nschedules:\n  - name: daily\n    cron: 0 9 * * 1-5\n    task: |\n      Look around.",
        "words ".repeat(20)
    );
    (0..500).for_each(|number| drop(rig.stand_in_file(&format!("a{number}"), &more)));
    sample("`houmao list` of 500 agent files", 30, |_| millis_of(|| rig.houmao(&["list"]).ok()));

    let agent = rig.stand_in("dev", &[]);
    let mut monitor = rig
        .command("houmao")
        .args(["monitor", "dev", "--follow"])
        .stdout(std::process::Stdio::piped())
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(monitor.stdout.take().unwrap()).lines();
    lines.next();
    sample("Output to `monitor --follow`", 100, |number| {
        let pipe = rig.path(&format!("{}.orders", agent.name));
        millis_of(|| {
            std::fs::write(pipe, format!("print row {number}\n")).unwrap();
            lines.find(|line| *line.as_ref().unwrap() == format!("row {number}"))
        })
    });
    monitor.kill().and_then(|()| monitor.wait()).unwrap();
}
