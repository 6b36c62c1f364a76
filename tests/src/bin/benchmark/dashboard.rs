use houmao_tests::Rig;

use crate::measure::{report, time_of};

pub fn dashboard() {
    let rig = Rig::start();
    let agents: Vec<_> =
        (0..200).map(|number| rig.stand_in(&format!("a{number:03}"), &[])).collect();
    rig.browse("benchmark", "measure", |order| match order.split_once(" | ") {
        Some((measure, figure)) => {
            report(measure, figure);
            String::new()
        }
        None => {
            agents[3].order(order);
            time_of(
                &agents[3].log(if order == "finish" { "done" } else { "obeyed" }).pop().unwrap(),
            )
            .to_string()
        }
    });
}
