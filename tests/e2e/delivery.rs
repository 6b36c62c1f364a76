//! A prompt arrives once and whole, whatever the agent does with its input.

use houmao_tests::Rig;
use serde_json::json;

#[test]
fn a_swallowed_enter_is_pressed_again_and_the_text_never() {
    let rig = Rig::start();
    let prompts: Vec<_> = (0..100)
        .map(|number| format!("prompt {number}{}", ["", "\nsecond line", "\n"][number % 3]))
        .collect();
    let agents = ["enter-guard", "first-enter"].map(|fault| rig.stand_in(fault, &[fault]));
    let last = agents.each_ref().map(|agent| {
        prompts.iter().map(|prompt| agent.queue(prompt)).collect::<Vec<_>>().pop().unwrap()
    });
    for (agent, last) in agents.iter().zip(last) {
        agent.answer_to(&last);
        assert_eq!(
            agent.texts("submit"),
            prompts.iter().map(|prompt| prompt.trim()).collect::<Vec<_>>()
        );
        assert!(agent.log("enter").len() >= 200);
    }
}

#[test]
fn input_that_was_discarded_is_typed_again() {
    let rig = Rig::start();
    let agents: Vec<_> =
        (0..10).map(|number| rig.launch_stand_in(&format!("a{number}"), &["deaf"])).collect();
    let ids: Vec<_> = agents.iter().map(|agent| agent.queue(&agent.name)).collect();
    for (agent, id) in agents.iter().zip(&ids) {
        agent.logs("discarded", 3);
        assert_ne!(agent.request(id)["delivery"], "confirmed");
        agent.order("no-deaf");
    }
    for (agent, id) in agents.iter().zip(&ids) {
        agent.answer_to(id);
        assert_eq!(agent.texts("submit"), [agent.name.as_str()]);
    }
}

#[test]
fn a_prompt_without_evidence_is_unconfirmed_and_settled_later() {
    let rig = Rig::start();
    let agent = rig.stand_in("dev", &[]);
    agent.order("frozen");
    let submit = || {
        agent.http.with("Idempotency-Key", "k").post("/requests", json!({"prompt": "slow"})).ok()["request_id"].clone()
    };
    let id = submit();
    agent.logs("submit", 1);
    assert_eq!(
        agent.request_until(id.as_str().unwrap(), "delivery", "unconfirmed")["ended_at"],
        json!(null)
    );
    assert_eq!(submit(), id);
    agent.order("no-frozen");
    assert_eq!(agent.answer_to(id.as_str().unwrap()), "ok: slow");
    assert_eq!(agent.texts("submit"), ["slow"]);
}

#[test]
fn a_draft_is_neither_sent_nor_erased() {
    let rig = Rig::start();
    let agent = rig.stand_in("dev", &[]);
    agent.press(&["C-j", "second line only"]);
    agent.shows("second line only");
    let id = agent.queue("waits");
    assert_eq!(agent.http.get(&format!("/requests/{id}?wait=1")).ok()["held_by"], "draft");
    agent
        .http
        .post("/gateway/control/prompt", json!({"prompt": "x", "force": true}))
        .refused(409, "draft");
    assert!(agent.log("paste").is_empty() && agent.screen().contains("second line only"));
    agent.press(&["C-u"]);
    agent.answer_to(&id);
    assert_eq!(agent.texts("submit"), ["waits"]);
}

#[test]
fn typing_during_the_retries_stops_them() {
    let rig = Rig::start();
    let agent = rig.stand_in("dev", &["every-enter"]);
    let id = agent.queue("ours");
    agent.logs("enter", 1);
    agent.press(&["-l", "theirs"]);
    agent.request_until(&id, "held_by", "draft");
    agent.order("no-every-enter");
    assert_eq!(agent.http.get(&format!("/requests/{id}?wait=3")).ok()["held_by"], "draft");
    assert!(agent.log("submit").is_empty() && agent.screen().contains("ours theirs"));
    agent.press(&["-N", "6", "BSpace"]);
    agent.answer_to(&id);
    assert_eq!(agent.texts("submit"), ["ours"]);
}

#[test]
fn no_key_reaches_a_menu_even_one_that_opens_after_the_paste() {
    let rig = Rig::start();
    let agent = rig.stand_in("dev", &["menu-on-paste"]);
    let ids = ["first", "second"].map(|prompt| agent.queue(prompt));
    assert_eq!(agent.until("state", "blocked")["dialog"]["choices"], json!(["Yes", "No"]));
    assert_eq!(agent.http.get(&format!("/requests/{}?wait=2", ids[0])).ok()["held_by"], "dialog");
    assert_eq!(agent.request(&ids[1])["held_by"], "dialog");
    assert!(agent.log("menu_key").is_empty());
    rig.houmao(&["answer", "dev", "no"]).ok();
    agent.answer_to(&ids[1]);
    assert_eq!(
        (agent.texts("menu_answer"), agent.texts("submit")),
        (vec!["2".into()], vec!["first".into(), "second".into()])
    );
}

#[test]
fn fifty_agents_each_get_their_own_prompt() {
    let rig = Rig::start();
    let agents: Vec<_> =
        (0..50).map(|number| rig.launch_stand_in(&format!("a{number}"), &[])).collect();
    std::thread::scope(|scope| {
        for agent in &agents {
            scope.spawn(|| {
                let prompt = format!("for {}\nalone", agent.name);
                agent.ask(&prompt);
                assert_eq!(agent.texts("submit"), [prompt]);
            });
        }
    });
    assert_eq!(rig.tmux(&["list-buffers"]), "");
}

#[test]
fn long_prompts_arrive_byte_for_byte() {
    let rig = Rig::start();
    let role = "я".repeat(32 << 10);
    let mut body = rig.stand_in_body("dev", &[]);
    body["system_prompt"] = role.clone().into();
    let agent = houmao_tests::StandIn(rig.launch("dev", "claude", body));
    let sizes = [1025, 4097, 17_000, 200_000, 1 << 20];
    let text = |alphabet: &str, bytes: usize| {
        let text = alphabet.repeat(bytes / alphabet.len() + 1);
        text[..text.floor_char_boundary(bytes - 1)].to_owned() + "."
    };
    let prompts: Vec<_> = sizes
        .iter()
        .flat_map(|&bytes| [text("ab;\\$\"'#~ c\n", bytes), text("абвгд", bytes)])
        .collect();
    for prompt in &prompts {
        agent.ask(prompt);
    }
    let lengths = |texts: &[String]| Vec::from_iter(texts.iter().map(String::len));
    assert_eq!(lengths(&agent.texts("submit")), lengths(&prompts));
    assert!(agent.texts("submit") == prompts);
    assert!(agent.logs("start", 1)["system_prompt"] == role);
}

#[test]
fn of_twenty_direct_prompts_each_is_delivered_whole_or_refused() {
    let rig = Rig::start();
    let agent = rig.stand_in("dev", &[]);
    let send = |number| {
        let prompt = format!("direct {number}\nwork=0.02");
        let reply = agent.http.post("/gateway/control/prompt", json!({"prompt": prompt}));
        assert!([200, 409].contains(&reply.status), "{reply:?}");
        (reply.status == 200).then_some(prompt)
    };
    let mut sent: Vec<_> = std::thread::scope(|scope| {
        let senders: Vec<_> = (0..20).map(|number| scope.spawn(move || send(number))).collect();
        senders.into_iter().filter_map(|sender| sender.join().unwrap()).collect()
    });
    let mut submitted = agent.texts("submit");
    sent.sort();
    submitted.sort();
    assert!(!sent.is_empty() && sent == submitted, "{sent:?} {submitted:?}");
    assert!(agent.log("submit").iter().all(|row| row["busy"] == false));
}

#[test]
fn what_a_person_does_in_tmux_changes_nothing() {
    let conf = "set -g base-index 7\nset -g pane-base-index 3\nset -g remain-on-exit on\nset -g synchronize-panes on\nset -g default-command false\nset-hook -g after-capture-pane 'display -p noise'\n";
    let rig = Rig::start_with(|rig| drop(rig.write(".tmux.conf", conf)));
    let agent = rig.stand_in("dev", &[]);
    let pane = rig.tmux(&["display", "-p", "-t", &agent.pane(), "#{pane_id}"]);
    let pane = pane.trim();
    let doings: [&[&str]; 6] = [
        &["copy-mode", "-t", pane],
        &["split-window", "-t", pane, "cat >bystander"],
        &["rename-session", "-t", pane, "renamed"],
        &["detach-client", "-s", "renamed"],
        &["new-session", "-d", "-s", "elsewhere", "cat"],
        &["break-pane", "-s", pane, "-t", "elsewhere:"],
    ];
    for doing in doings {
        rig.tmux(doing);
        assert_eq!(agent.ask(doing[0]), format!("ok: {}", doing[0]));
    }
    rig.houmao(&["stop", "dev"]).ok();
    assert_eq!(rig.tmux(&["list-panes", "-a", "-F", "#{session_name}"]), "elsewhere\nrenamed\n");
    assert_eq!(std::fs::read(rig.path("repo/bystander")).unwrap(), b"");
}
