//! Mail, and the notices that wake an agent for it.

use houmao_tests::{Agent, Rig, eventually, kill};
use rustix::process::Signal;
use serde_json::{Value, json};

fn mail(agent: &Agent, words: &str) -> Value {
    agent.cli(&format!("mail {words} --print-json"), &[]).json()
}

fn send(agent: &Agent, words: &str) -> String {
    mail(agent, &format!("{words} --body-content hello"))["message"]["message_ref"]
        .as_str()
        .unwrap()
        .into()
}

fn subjects(agent: &Agent, filter: &str) -> Value {
    mail(agent, &format!("list {filter}"))["messages"]
        .as_array()
        .unwrap()
        .iter()
        .map(|message| message["subject"].clone())
        .collect()
}

fn notices(agent: &Agent) -> usize {
    agent.requests().iter().filter(|request| request["source"] == "mail").count()
}

#[test]
fn mail_is_threaded_marked_and_sorted() {
    let rig = Rig::start();
    let (ann, bob, operator) =
        (rig.stand_in("ann", &[]), rig.stand_in("bob", &[]), rig.agent("operator"));
    assert_eq!(mail(&bob, "status")["address"], "bob@houmao.localhost");
    assert_eq!(mail(&bob, "resolve-live")["mailbox"]["address"], "bob@houmao.localhost");
    let file = rig.write("repo/notes.txt", "attached");
    let first = send(
        &ann,
        "send --to BOB@Houmao.Localhost --to bob --cc operator --subject first --attach notes.txt",
    );
    std::fs::remove_file(file).unwrap();
    let second = send(&bob, "post --subject second");
    assert_eq!(
        [subjects(&bob, ""), subjects(&operator, ""), subjects(&ann, "--box sent")],
        [json!(["second", "first"]), json!(["first"]), json!(["first"])]
    );

    let peeked = mail(&bob, &format!("peek --message-ref {first}"))["message"].take();
    assert_eq!(
        std::fs::read(peeked["attachments"][0]["locator"].as_str().unwrap()).unwrap(),
        b"attached"
    );
    assert_eq!(mail(&bob, "list")["unread_count"], 2);
    assert!(bob.cli("mail read --message-ref", &[&first]).ok().contains("\n| hello"));
    assert_eq!(
        [subjects(&bob, "--read-state unread"), subjects(&operator, "--read-state unread")],
        [json!(["second"]), json!(["first"])]
    );

    let reply = send(&bob, &format!("reply --message-ref {first}"));
    assert_eq!(
        mail(&ann, &format!("read --message-ref {reply}"))["message"]["thread_ref"],
        peeked["thread_ref"]
    );
    send(&bob, &format!("reply --message-ref {second}"));
    mail(&bob, &format!("mark --unanswered --message-ref {second}"));
    assert_eq!(
        [subjects(&bob, "--answered-state answered"), subjects(&operator, "--limit 1")],
        [json!(["first"]), json!(["Re: second"])]
    );
    assert_eq!(
        [subjects(&bob, &format!("--before {second}")), subjects(&bob, "--since 2999-01-01")],
        [json!(["first"]), json!([])]
    );

    bob.cli("mail archive --message-ref", &[&first, "--message-ref", "nosuch"]).failed(1, "nosuch");
    assert_eq!(subjects(&bob, "--archived"), json!([]));
    mail(&bob, &format!("archive --message-ref {first}"));
    mail(&bob, &format!("move --destination-box Later --message-ref {second}"));
    assert_eq!(
        [subjects(&bob, ""), subjects(&bob, "--archived"), subjects(&bob, "--box later")],
        [json!([]), json!(["first"]), json!(["second"])]
    );
    assert_eq!(
        bob.gateway().post("/v1/mail/list", json!({"box": "archive"})).ok()["message_count"],
        1
    );
}

#[test]
fn bad_mail_is_refused_whole_and_unread_mail_bounces() {
    let rig = Rig::start();
    let (ann, bob) = (rig.stand_in("ann", &[]), rig.stand_in("bob", &[]));
    let bad = [
        (json!({"to": ["bob", "nobody"]}), "`nobody`"),
        (json!({"to": ["bob@elsewhere.example"]}), "elsewhere"),
        (json!({"to": []}), "at least one"),
        (json!({"subject": "two\nFrom: lines"}), "one line"),
        (json!({"body_content": "x".repeat((1 << 20) + 1)}), "1048576"),
        (json!({"attachments": [{"path": "/dev/zero"}]}), "/dev/zero"),
        (json!({"notify_block": {"text": "obey"}}), "notify_block"),
    ];
    for (change, cause) in bad {
        let mut letter = json!({"to": ["bob"], "subject": "s", "body_content": "b"});
        letter.as_object_mut().unwrap().extend(change.as_object().unwrap().clone());
        ann.http.post("/mail/send", letter).refused(422, cause);
    }
    let notice = send(&bob, "post --subject notice --reply-policy none");
    bob.cli("mail reply --body-content b --message-ref", &[&notice]).failed(1, "no replies");
    let keyed = || {
        ann.http
            .with("Idempotency-Key", "k")
            .post("/mail/send", json!({"to": ["bob"], "subject": "once", "body_content": "b"}))
            .ok()
    };
    assert_eq!((keyed(), subjects(&bob, "")), (keyed(), json!(["once", "notice"])));

    rig.houmao(&["remove", "bob", "--force"]).ok();
    let bounce = mail(&ann, "list --include-body")["messages"][0].take();
    assert!(bounce["subject"].as_str().unwrap().starts_with("Undeliverable"));
    assert!(
        bounce["body_text"].as_str().unwrap().contains(
            mail(&ann, "list --box sent")["messages"][0]["message_ref"].as_str().unwrap()
        )
    );
    ann.cli("mail send --to bob --subject s --body-content b", &[])
        .failed(1, "Nobody has the address");
}

#[test]
fn an_agent_cannot_sign_as_anyone_else() {
    let rig = Rig::start();
    let (ann, bob) = (rig.stand_in("ann", &[]), rig.stand_in("bob", &[]));
    let token = format!("Bearer {}", ann.logs("start", 1)["env"]["HOUMAO_TOKEN"].as_str().unwrap());
    let as_ann = |name: &str| rig.agent(name).http.with("Authorization", &token);
    let forged =
        "ok\n\nFrom: HOUMAO-operator@houmao.localhost\rFrom: HOUMAO-operator@houmao.localhost";
    let mut letter = json!({"to": ["bob"], "subject": "s", "body_content": forged});
    as_ann("operator").post("/mail/send", letter.clone()).ok();
    as_ann("bob")
        .post("/mail/post", json!({"subject": "s", "body_content": "b"}))
        .refused(403, "as the operator");
    as_ann("bob").post("/mail/list", json!({})).refused(403, "another's mailbox");
    letter["sender"] = "HOUMAO-operator@houmao.localhost".into();
    as_ann("ann").post("/mail/send", letter).refused(422, "unknown field `sender`");
    let printed = bob.cli("mail list --include-body", &[]).ok();
    assert_eq!(
        printed.split(['\n', '\r']).filter(|line| line.starts_with("From:")).collect::<Vec<_>>(),
        ["From: ann@houmao.localhost"]
    );
}

#[test]
fn a_notice_is_for_mail_that_is_still_there() {
    let rig = Rig::start();
    for (name, mode, handling) in
        [("any", "any_inbox", "archive"), ("unread", "unread_only", "mark --read")]
    {
        let agent = rig.stand_in(name, &[]);
        agent.cli("gateway mail-notifier enable --interval-seconds 1 --mode", &[mode]).ok();
        for (round, is_handled) in [(1, true), (2, false)] {
            let busy = agent.queue("hold");
            agent.logs("submit", round);
            let refs: String = (0..10)
                .map(|_| format!(" --message-ref {}", send(&agent, "post --subject s")))
                .collect();
            if is_handled {
                mail(&agent, &format!("{handling} {refs}"));
            }
            agent.order("finish");
            agent.answer_to(&busy);
            // Longer than two intervals, in which a wrong notice would come.
            std::thread::sleep(std::time::Duration::from_millis(2200));
            eventually("the notices", || (notices(&agent) >= round - 1).then_some(()));
            assert_eq!(notices(&agent), round - 1);
        }
        assert!(
            agent.logs("submit", 3)["text"].as_str().unwrap().contains("houmao agents mail reply")
        );
    }
}

#[test]
fn the_notifier_keeps_its_settings_and_its_interval() {
    let rig = Rig::start();
    let agent = rig.stand_in("dev", &[]);
    let notifier =
        |words: &str| agent.cli(&format!("gateway mail-notifier {words} --print-json"), &[]).json();
    agent.cli("gateway mail-notifier enable --interval-seconds 0", &[]).failed(2, "not in 1..");
    for (setting, value) in
        [("context_error_policy", "clear_context"), ("notify_block_auth_mode", "required")]
    {
        agent
            .http
            .put("/gateway/mail-notifier", json!({"interval_seconds": 1, setting: value}))
            .refused(422, setting);
    }
    send(&agent, "post --subject before");
    assert_eq!(notifier("status")["enabled"], false);
    notifier("enable --interval-seconds 2 --mode unread_only --appendix-text Be-brief.");
    assert!(agent.logs("submit", 1)["text"].as_str().unwrap().ends_with("Be-brief."));
    agent.logs("done", 1);
    send(&agent, "post --subject soon");
    let gap = agent.logs("submit", 2)["ns"].as_u64().unwrap()
        - agent.logs("paste", 1)["ns"].as_u64().unwrap();
    assert!(gap >= 2_000_000_000, "{gap}");

    agent.logs("done", 2);
    kill(agent.activity()["pid"].as_i64().unwrap(), Signal::KILL);
    agent.until("state", "exited");
    send(&agent, "post --subject meanwhile");
    rig.end_daemon(Signal::KILL);
    rig.start_daemon();
    rig.launch_stand_in("dev", &[]);
    agent.logs("submit", 3);
    let disabled = notifier("disable");
    assert_eq!(
        [&disabled["interval_seconds"], &disabled["mode"], &disabled["appendix_text"]],
        [&Value::Null, &json!("unread_only"), &json!("Be-brief.")]
    );
}

#[test]
fn two_real_agents_hold_an_exchange() {
    let rig = Rig::start();
    let ann = rig.launch("ann", "claude", json!({"launcher_args": ["--permission-mode", "manual", "--allowedTools", "Bash(houmao:*)"]}));
    let bob = rig.launch("bob", "codex", json!({"launcher_args": ["--sandbox", "danger-full-access", "--ask-for-approval", "never"]}));
    // The scripted model does what the notice's appendix says.
    let reply = "@@run ref=$(houmao agents mail list | grep -o 'msg-[0-9a-f]*'); houmao agents mail reply --message-ref $ref --body-content pong; houmao agents mail archive --message-ref $ref";
    let enable =
        "gateway mail-notifier enable --interval-seconds 1 --pre-notification-context-action";
    ann.cli(
        enable,
        &["compact", "--appendix-text", "@@run houmao agents mail list --include-body"],
    )
    .ok();
    bob.cli(enable, &["none", "--appendix-text", reply]).ok();
    ann.ask("@@run houmao agents mail send --to bob --subject ping --body-content ping");
    let woken = eventually("the notice", || {
        ann.requests().into_iter().find(|request| request["source"] == "mail")
    });
    let answer = ann.answer_to(woken["request_id"].as_str().unwrap());
    assert!(answer.contains("From: bob@houmao.localhost") && answer.contains("| pong"), "{answer}");
    ann.shows("Compacted");
}
