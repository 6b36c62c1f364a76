//! Starting each product with its default settings, and how to ask it for the same things.

use std::fs::File;
use std::process::{Child, Command};
use std::time::Duration;

use houmao_tests::{Http, Rig, StandIn, eventually, programs, tools, unused_port};
use rustix::process::Signal;
use serde_json::{Value, json};

#[derive(Clone, Copy, PartialEq)]
pub enum Product {
    Pair,
    /// With an agent that runs no hooks, as the peers' agents run none.
    PairWithoutHooks,
    Houmao,
    Cao,
}

pub struct Contender {
    pub product: Product,
    pub rig: Rig,
    /// The routes of its first agent.
    pub agent: Http,
    server: Option<Child>,
    gateway_port: u16,
}

impl Contender {
    /// `claude` is the stand-in, unless it is to be the real one.
    pub fn start(product: Product, agents: usize, is_real: bool) -> Self {
        let rig = Rig::start_with(|rig| {
            let name = if product == Product::Cao { "cao-2.5.4" } else { "houmao-2.4.0" };
            let path = format!("{}:{}", rig.env["PATH"], tools().join(name).join("bin").display());
            // A login shell resets PATH.
            rig.write(".bash_profile", format!("export PATH='{path}'\n"));
            let port = rig.env["HOUMAO_PAIR_PORT"].clone();
            rig.env.extend([("PATH", path), ("CAO_API_PORT", port)]);
            let fixed = [
                ("TERM", "xterm-256color"),
                ("CAO_API_HOST", "127.0.0.1"),
                ("HOUMAO_AGENT_GATEWAY_HOST", "127.0.0.1"),
                ("OTEL_SDK_DISABLED", "true"),
                ("IS_SANDBOX", "1"),
            ];
            rig.env.extend(fixed.map(|(name, value)| (name, value.into())));
            rig.http = rig.http.with("Content-Type", "application/json");
            if !is_real {
                std::os::unix::fs::symlink(
                    programs().join("stand-in"),
                    rig.path("stand-ins/claude"),
                )
                .unwrap();
            }
        });
        rig.end_daemon(Signal::TERM);
        let mut contender = Self {
            product,
            agent: rig.agent("a1").http,
            rig,
            server: None,
            gateway_port: unused_port(),
        };
        if product == Product::Houmao {
            let (key, url) = (&contender.rig.env["ANTHROPIC_API_KEY"], &contender.rig.model.url);
            let specialist = format!(
                "project specialist create --name fake --tool claude --api-key {key} --base-url {url} --system-prompt ok"
            );
            ["project init", "project mailbox init", &specialist]
                .iter()
                .for_each(|words| contender.run(&format!("houmao-mgr {words}")));
        }
        contender.serve();
        (1..=agents).rev().for_each(|number| contender.launch(number));
        contender.settle();
        contender
    }

    fn launch(&mut self, number: usize) {
        let (rig, name) = (&self.rig, format!("a{number}"));
        match self.product {
            Product::Pair => drop(rig.launch(&name, "claude", json!({})).idle()),
            Product::PairWithoutHooks => drop(rig.launch(&name, "claude", json!({"launcher_args": ["--order=unhooked"]})).idle()),
            Product::Houmao => self.run(&format!(
                "houmao-mgr project agents launch --specialist fake --name {name} --no-headless --gateway-port {} \
                 --mail-transport filesystem --mail-root {}",
                if number == 1 { self.gateway_port } else { unused_port() },
                rig.path("repo/.houmao/mailbox").display()
            )),
            Product::Cao => {
                rig.write(".aws/cli-agent-orchestrator/agent-store/fake.md", "---\nname: fake\ndescription: fake\n---\nok\n");
                let reply = rig.http.post(&format!("/sessions?provider=claude_code&agent_profile=fake&session_name={name}"), json!({}));
                self.agent = rig.http.under(&format!("/terminals/{}", reply.body["id"].as_str().unwrap_or_else(|| panic!("{reply:?}"))));
            }
        }
    }

    fn command(&self, line: &str) -> Command {
        let mut words = line.split_whitespace();
        let mut command = self.rig.command(
            which::which_in(words.next().unwrap(), Some(&self.rig.env["PATH"]), "/").unwrap(),
        );
        command.args(words);
        command
    }

    pub fn run(&self, line: &str) {
        houmao_tests::Finished::of(&mut self.command(line), b"").ok();
    }

    /// Returns when `/health` answers.
    pub fn serve(&mut self) {
        let program = match self.product {
            Product::Houmao => "houmao-passive-server serve",
            Product::Cao => "cao-server",
            _ => "houmaod serve",
        };
        let log = File::create(self.rig.path("daemon.log")).unwrap();
        let mut command = self.command(&format!(
            "{program} --host 127.0.0.1 --port {}",
            self.rig.env["HOUMAO_PAIR_PORT"]
        ));
        self.server = Some(command.stdout(log.try_clone().unwrap()).stderr(log).spawn().unwrap());
        poll(|| self.rig.http.try_call("GET", "/health", "").is_ok());
    }

    pub fn server_pid(&self) -> i32 {
        self.server.as_ref().unwrap().id().cast_signed()
    }

    pub fn kill_server(&mut self) {
        let mut server = self.server.take().unwrap();
        server.kill().and_then(|()| server.wait()).unwrap();
    }

    /// The log that all its stand-ins share.
    pub fn stand_in(&self) -> StandIn<'_> {
        StandIn(self.rig.agent("claude"))
    }

    pub fn cli(&self, verb: &str) -> Command {
        let mut command = self.command(&match self.product {
            Product::Houmao => format!("houmao-mgr agents single --agent-name a1 gateway {verb}"),
            Product::Cao => format!("cao session {verb} cao-a1"),
            _ => format!("houmao agents gateway {verb} --agent-name a1"),
        });
        command.env("HOUMAO_AGENT_GATEWAY_PORT", self.gateway_port.to_string());
        command
    }

    pub fn list_url(&self) -> String {
        self.rig
            .http
            .under(if self.product == Product::Cao { "/sessions" } else { "/houmao/agents" })
            .url
    }

    pub fn status_url(&self) -> String {
        self.agent.under(if self.product == Product::Cao { "" } else { "/gateway" }).url
    }

    /// The route and the body that send a prompt, now or through the queue.
    pub fn sending(&self, text: &str, is_queued: bool) -> (String, Value) {
        let (message, id) = (
            text.replace(' ', "%20").replace('=', "%3D"),
            self.agent.url.rsplit('/').next().unwrap(),
        );
        match (self.product, is_queued) {
            (Product::Cao, true) => {
                (format!("/inbox/messages?sender_id={id}&message={message}"), json!({}))
            }
            (Product::Cao, false) => (format!("/input?message={message}"), json!({})),
            (_, true) => (
                "/gateway/requests".into(),
                json!({"kind": "submit_prompt", "payload": {"prompt": text}}),
            ),
            (_, false) => ("/gateway/control/prompt".into(), json!({"prompt": text})),
        }
    }

    pub fn send(&self, text: &str, is_queued: bool) {
        let (route, body) = self.sending(text, is_queued);
        self.agent.post(&route, body).ok();
    }

    pub fn is_ready(&self) -> bool {
        match self.product {
            Product::Cao => {
                ["idle", "completed"].iter().any(|word| self.agent.get("").body["status"] == *word)
            }
            _ => self.agent.get("/gateway/tui/state").body["turn"]["phase"] == "ready",
        }
    }

    /// The random part keeps samples from falling in step with a peer's polling.
    pub fn settle(&self) {
        eventually("a ready agent", || self.is_ready().then_some(()));
        std::thread::sleep(Duration::from_millis(fastrand::u64(2000..3000)));
    }

    /// A headless agent's routes.
    pub fn headless(&self) -> Http {
        let (rig, mut body) = (&self.rig, self.rig.launch_body("batch", "claude", json!({})));
        if self.product == Product::Houmao {
            let manifest = std::fs::read_dir(rig.path("repo/.houmao/runtime/manifests"))
                .unwrap()
                .next()
                .unwrap()
                .unwrap()
                .path();
            (body["role_name"], body["agent_def_dir"], body["brain_manifest_path"]) =
                (json!("fake"), json!(rig.path("repo/.houmao/agents")), json!(manifest));
            rig.http.post("/houmao/agents/headless/launches", body).ok();
        } else {
            rig.launch("batch", "claude", json!({"transport": "headless"})).idle();
        }
        rig.agent("batch").http
    }
}

impl Drop for Contender {
    fn drop(&mut self) {
        self.kill_server();
    }
}

/// Asks again at once, near enough, so that the asking adds little to a time.
pub fn poll(mut has_happened: impl FnMut() -> bool) {
    let began = std::time::Instant::now();
    while !has_happened() {
        assert!(began.elapsed() < houmao_tests::PATIENCE);
        std::thread::sleep((began.elapsed() / 50).max(Duration::from_micros(300)));
    }
}
