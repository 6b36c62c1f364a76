//! Only the owner gets in.

use std::os::unix::fs::PermissionsExt;

use houmao_tests::{Finished, Http, Rig, unused_port};
use rustix::process::Signal;
use rustix::thread::{Uid, set_thread_uid};
use serde_json::json;

/// A socket belongs to the user of the thread that opens it.
fn as_another_user(calls: impl FnOnce() + Send) {
    std::thread::scope(|scope| {
        scope.spawn(|| {
            set_thread_uid(Uid::from_raw(1))
                .expect("a second user id, which needs root or /etc/subuid");
            calls()
        });
    });
}

#[test]
fn another_user_needs_the_token() {
    let rig = Rig::start();
    let agent = rig.stand_in("dev", &[]);
    let (worker, token) = (agent.gateway(), std::fs::read_to_string(rig.state("token")).unwrap());
    as_another_user(|| {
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

fn bearer(rig: &Rig, name: &str, flags: &[&str]) -> String {
    rig.houmao(&[&["token", "create", name], flags].concat()).ok().trim().into()
}

#[test]
fn every_route_refuses_strangers_other_sites_and_writes_by_readers() {
    let legacy = unused_port();
    let rig = Rig::start_with(|rig| rig.daemon_arguments.push(format!("--legacy-port={legacy}")));
    let (agent, reader) =
        (rig.stand_in("dev", &[]), format!("Bearer {}", bearer(&rig, "reader", &["--read-only"])));
    let (specification, parameter) =
        (rig.http.get("/openapi.json").ok(), regex::Regex::new(r"\{\w+\}").unwrap());
    let mut routes = vec![("GET".to_owned(), "/openapi.json".to_owned())];
    for (path, operations) in specification["paths"].as_object().unwrap() {
        let path = parameter.replace_all(path, "dev");
        routes.extend(
            operations
                .as_object()
                .unwrap()
                .keys()
                .map(|method| (method.to_uppercase(), path.to_string())),
        );
    }
    assert!(routes.len() > 90);
    let of_worker = routes.iter().filter_map(|(method, path)| {
        let route = path.strip_prefix("/houmao/agents/dev")?.trim_start_matches("/gateway");
        Some((method.clone(), format!("/v1{}", route.replace("/tui/", "/control/tui/"))))
    });
    let links = ["hello", "submit", "withdraw", "interrupt", "answer", "next-session"]
        .map(|name| ("POST".into(), format!("/link/{name}")));
    let readings = ["/health", "/v1/status", "/link/reports", "/link/screen"]
        .map(|path| ("GET".into(), path.into()));
    routes.extend(Vec::from_iter(of_worker.chain(links).chain(readings)));

    let reads_by_post =
        ["/mail/list", "/mail/peek", "/pages/tree", "/pages/resolve", "/pages/read"];
    for url in [rig.http.url.clone(), format!("http://127.0.0.1:{legacy}"), agent.gateway().url] {
        let (server, is_worker) = (Http::new(&url), url == agent.gateway().url);
        for (method, path) in &routes {
            server
                .with("Origin", "https://pages.example")
                .call(method, path, "")
                .refused(403, "Origin");
            // A worker's callers are the owner, whatever token they add.
            if method != "GET" && !is_worker && !reads_by_post.iter().any(|end| path.ends_with(end))
            {
                server
                    .with("Authorization", &reader)
                    .call(method, path, "")
                    .refused(403, "read-only");
            }
        }
        as_another_user(|| {
            for (method, path) in &routes {
                Http::new(&url).call(method, path, "").refused(401, "");
                if is_worker {
                    Http::new(&url)
                        .with("Authorization", &reader)
                        .call(method, path, "")
                        .refused(401, "only its owner");
                }
            }
        });
    }
    assert!(agent.requests().is_empty());
    agent.http.with("Authorization", &reader).post("/mail/list", json!({})).ok();
    agent
        .gateway()
        .with("Authorization", &reader)
        .post("/v1/control/prompt", json!({"prompt": "p"}))
        .refused(403, "read-only");
}

#[test]
fn a_remote_client_gets_in_over_tls_until_its_token_is_revoked() {
    let port = unused_port();
    let rig = Rig::start_with(|rig| {
        let request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -subj /CN=localhost -addext subjectAltName=DNS:localhost \
                       -addext basicConstraints=CA:FALSE -keyout key.pem -out cert.pem";
        rig.run("openssl", &Vec::from_iter(request.split_whitespace())).ok();
        let remote = format!("--remote=0.0.0.0:{port}");
        rig.run("houmaod", &["serve", &remote]).failed(1, "--allow-plain-http");
        rig.run("houmaod", &["serve", &remote, "--tls-cert=key.pem", "--tls-key=key.pem"])
            .failed(1, "not a certificate");
        rig.daemon_arguments =
            vec![remote, "--tls-cert=cert.pem".into(), "--tls-key=key.pem".into()];
    });
    let (_agent, token) = (rig.stand_in("dev", &[]), bearer(&rig, "laptop", &[]));
    rig.end_daemon(Signal::KILL);
    assert_eq!(
        rig.run("grep", &["-r", "--devices=skip", &token, rig.state("").to_str().unwrap()]).code,
        1
    );
    rig.start_daemon();
    let remote = |trusts: bool, token: &str, arguments: &[&str]| {
        let mut command = rig.command("houmao");
        command
            .args(["--pair-url", &format!("https://localhost:{port}")])
            .args(arguments)
            .env("HOUMAO_TOKEN", token);
        command.envs(trusts.then_some(("SSL_CERT_FILE", "cert.pem")));
        command
    };
    let run = |trusts, token, arguments: &[&str]| {
        Finished::of(&mut remote(trusts, token, arguments), b"")
    };
    let _silent = std::net::TcpStream::connect(("127.0.0.1", port)).unwrap();
    run(false, &token, &["list"]).failed(1, "ertificate");
    run(true, "", &["list"]).failed(1, "Bearer TOKEN");
    assert_eq!(run(true, &token, &["send", "dev", "from afar", "--wait"]).ok(), "ok: from afar\n");
    run(true, &token, &["token", "create", "spare"]).failed(1, "own user");
    rig.houmao(&["token", "create", "LAPTOP"]).failed(1, "There is a token");
    assert!(!rig.houmao(&["token", "list", "--print-json"]).ok().contains(&token));

    let mut following = remote(true, &token, &["events", "--follow"])
        .stdout(std::process::Stdio::piped())
        .spawn()
        .unwrap();
    std::io::Read::read_exact(following.stdout.as_mut().unwrap(), &mut [0]).unwrap();
    rig.houmao(&["token", "revoke", "laptop"]).ok();
    assert_eq!(following.wait().unwrap().code(), Some(1));
    run(true, &token, &["list"]).failed(1, "not valid");
}

#[test]
fn a_named_site_and_host_are_let_in() {
    let rig = Rig::start_with(|rig| {
        rig.daemon_arguments = vec![
            "--allow-origin=HTTPS://Board.example:443/".into(),
            "--allow-host=Agents.example".into(),
        ];
    });
    let board = rig.http.with("Origin", "https://board.example");
    let preflight =
        board.with("Access-Control-Request-Method", "POST").call("OPTIONS", "/houmao/agents", "");
    for reply in [preflight, board.get("/houmao/fleet")] {
        assert_eq!(
            (reply.status, reply.headers["access-control-allow-origin"].as_bytes()),
            (200, &b"https://board.example"[..])
        );
    }
    rig.http
        .with("Origin", "http://board.example")
        .get("/houmao/fleet")
        .refused(403, "--allow-origin");
    rig.http.with("Host", "agents.example:443").get("/houmao/fleet").ok();
    rig.http.with("Host", "agents.example.org").get("/houmao/fleet").refused(403, "--allow-host");
    rig.http
        .with("Sec-Fetch-Site", "cross-site")
        .with("Sec-Fetch-Dest", "image")
        .get("/houmao/fleet")
        .refused(403, "Origin");
    rig.run("houmaod", &["serve", "--allow-origin=*"]).failed(2, "wildcard");
}
