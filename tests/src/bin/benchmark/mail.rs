use houmao_tests::Rig;
use rustix::process::Signal;
use serde_json::json;

use crate::measure::{millis_of, rate, sample};

/// Copies the one stored message until there are a million.
const MULTIPLY: &str = "BEGIN;
WITH RECURSIVE n(i) AS (SELECT 2 UNION ALL SELECT i + 1 FROM n WHERE i < 1000000)
INSERT INTO messages SELECT NULL, 'copy-' || i, thread_ref, created_at, envelope, preview, body FROM n, (SELECT * FROM messages LIMIT 1);
INSERT INTO copies SELECT mailbox, seq, 0, 'inbox', 1, 0 FROM messages, (SELECT mailbox FROM copies WHERE NOT is_sent LIMIT 1) WHERE ref LIKE 'copy-%';
COMMIT";

pub fn mail() {
    let rig = Rig::start();
    let letter = json!({"subject": "a subject", "body_content": "a few words of text"});
    let agent = rig.stand_in("dev", &[]);
    (0..100).for_each(|_| drop(agent.http.post("/mail/post", letter.clone()).ok()));
    let list = |stored: &str| {
        for state in ["any", "unread"] {
            let filter = json!({"limit": 50, "read_state": state});
            sample(&format!("Listing 50 mails ({state}) of {stored}"), 200, |_| {
                millis_of(|| agent.http.post("/mail/list", filter.clone()).ok())
            });
        }
    };
    list("100");
    rig.end_daemon(Signal::TERM);
    rig.sql(MULTIPLY);
    rig.start_daemon();
    list("a million");
    rate(
        &rig,
        "Posting mail among a million",
        &format!("{}/mail/post", agent.http.url),
        Some(&letter.to_string()),
    );
}
