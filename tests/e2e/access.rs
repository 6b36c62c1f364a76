//! Only the owner gets in.

use std::os::unix::fs::PermissionsExt;

use houmao_tests::{Http, Rig};
use rustix::thread::{Uid, set_thread_uid};
use serde_json::json;

#[test]
fn another_user_needs_the_token() {
    let rig = Rig::start();
    let agent = rig.stand_in("dev", &[]);
    let (worker, token) = (agent.gateway(), std::fs::read_to_string(rig.state("token")).unwrap());
    std::thread::scope(|scope| {
        scope.spawn(|| {
            // A socket belongs to the user of the thread that opens it.
            set_thread_uid(Uid::from_raw(1))
                .expect("a second user id, which needs root or /etc/subuid");
            let (stranger, prompt) = (Http::new(&agent.http.url), json!({"prompt": "from afar"}));
            stranger.post("/requests", prompt.clone()).refused(401, "Bearer");
            stranger
                .with("Authorization", "Bearer guess")
                .post("/requests", prompt.clone())
                .refused(401, "not valid");
            worker.post("/v1/control/prompt", prompt.clone()).refused(401, "only its owner");
            stranger
                .with("Authorization", &format!("Bearer {}", token.trim()))
                .post("/requests", prompt)
                .ok();
        });
    });
    assert_eq!(agent.requests().len(), 1);
    for private in ["", "token", "houmao.sqlite", "houmao.sqlite-wal", "agents"] {
        assert_eq!(
            rig.state(private).metadata().unwrap().permissions().mode() & 0o077,
            0,
            "{private}"
        );
    }
}

#[test]
fn other_sites_and_proxies_are_refused() {
    let rig = Rig::start();
    let agent = rig.stand_in("dev", &[]);
    let prompt = json!({"prompt": "from a page"});
    for (server, path) in
        [(agent.http.clone(), "/requests"), (agent.gateway(), "/v1/control/prompt")]
    {
        for origin in ["http://pages.example", "null", "http://127.0.0.1:1"] {
            server.with("Origin", origin).post(path, prompt.clone()).refused(403, "Origin");
        }
        server.with("Host", "rebound.example").post(path, prompt.clone()).refused(403, "Host");
        server.with("X-Forwarded-For", "192.0.2.1").post(path, prompt.clone()).refused(401, "");
    }
    assert!(agent.requests().is_empty());
    agent.http.with("Origin", &rig.http.url).post("/requests", prompt).ok();
}

#[test]
fn an_agents_token_answers_no_dialog_and_ends_with_it() {
    let rig = Rig::start();
    let agent = rig.stand_in("dev", &[]);
    let token =
        format!("Bearer {}", agent.logs("start", 1)["env"]["HOUMAO_TOKEN"].as_str().unwrap());
    let itself = agent.http.with("Authorization", &token);
    agent.order("menu permission");
    itself.get("/activity").ok();
    itself.post("/answer", json!({"choice": "1"})).refused(403, "may not answer");
    itself
        .post("/gateway/control/send-keys", json!({"sequence": "<[Enter]>"}))
        .refused(403, "may not answer");
    itself.post("/gateway/control/send-keys", json!({"sequence": "<[Escape]>"})).ok();
    assert_eq!(agent.logs("menu_key", 1)["text"], "\x1b");
    rig.houmao(&["stop", "dev"]).ok();
    itself.get("/activity").refused(401, "not valid");
}
