//! One daemon with a HOME, a tmux server and a scripted model of its own.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use parking_lot::Mutex;
use procfs::process::Process;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::model::Model;
use crate::{Agent, Http, home, programs, tools};

pub struct Rig {
    pub model: Model,
    pub http: Http,
    /// All that any program here is given.
    pub env: BTreeMap<&'static str, String>,
    pub daemon_arguments: Vec<String>,
    folder: TempDir,
    daemon: Mutex<Option<Child>>,
}

/// What a command left behind.
#[derive(Debug)]
pub struct Finished {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Finished {
    pub fn of(command: &mut Command, stdin: &[u8]) -> Self {
        let piped = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = piped.spawn().unwrap_or_else(|error| panic!("{command:?}: {error}"));
        // A command may refuse its input before it has read all of it.
        let _ = child.stdin.take().unwrap().write_all(stdin);
        let output = child.wait_with_output().unwrap();
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Self {
            code: output.status.code().unwrap_or(-1),
            stdout: text(&output.stdout),
            stderr: text(&output.stderr),
        }
    }

    #[track_caller]
    pub fn ok(self) -> String {
        assert_eq!(self.code, 0, "{self:?}");
        self.stdout
    }

    #[track_caller]
    pub fn json(self) -> Value {
        serde_json::from_str(&self.ok()).unwrap()
    }

    #[track_caller]
    pub fn failed(self, code: i32, cause: &str) {
        assert!(
            self.code == code && self.stderr.contains(cause),
            "expected exit {code} `{cause}`, got {self:?}"
        );
    }
}

impl Rig {
    pub fn start() -> Self {
        Self::start_with(|_| {})
    }

    /// `prepare` can change the environment and the HOME before the daemon starts.
    pub fn start_with(prepare: impl FnOnce(&mut Self)) -> Self {
        let interfaces = procfs::net::dev_status().unwrap();
        assert!(
            interfaces.keys().eq(["lo"]),
            "agent CLIs run only without a network: use tests/run"
        );
        let folder = tempfile::Builder::new().prefix("hmp").tempdir().unwrap();
        let (home, model) = (folder.path(), Model::start());
        for made in ["repo", "tmp"] {
            std::fs::create_dir(home.join(made)).unwrap();
        }
        let text = |path: &Path| path.to_str().unwrap().to_owned();
        let clis = tools().join("node_modules/.bin");
        let mut env = BTreeMap::from([
            ("HOME", text(home)),
            ("TMPDIR", text(&home.join("tmp"))),
            ("TMUX_TMPDIR", text(home)),
            (
                "PATH",
                [
                    text(&home.join("stand-ins")),
                    text(&programs()),
                    text(&clis),
                    std::env::var("PATH").unwrap(),
                ]
                .join(":"),
            ),
            ("LANG", "C.UTF-8".into()),
            ("SHELL", "/bin/bash".into()),
            ("HOUMAO_PAIR_PORT", unused_port().to_string()),
        ]);
        env.extend(home::furnish(home, &home.join("repo"), &model.url));
        let http = Http::new(&format!("http://127.0.0.1:{}", env["HOUMAO_PAIR_PORT"]));
        let mut rig = Self {
            model,
            http,
            env,
            daemon_arguments: Vec::new(),
            folder,
            daemon: Mutex::default(),
        };
        // No test may reach the real crontab.
        let crontab = r#"case $1 in -l) cat "$HOME/crontab" ;; *) cat >"$HOME/crontab" ;; esac"#;
        rig.script("stand-ins/crontab", crontab);
        prepare(&mut rig);
        rig.start_daemon();
        rig
    }

    pub fn path(&self, in_home: &str) -> PathBuf {
        self.folder.path().join(in_home)
    }

    pub fn state(&self, file: &str) -> PathBuf {
        self.path(".local/state/houmao-pair").join(file)
    }

    pub fn write(&self, in_home: &str, content: impl AsRef<[u8]>) -> PathBuf {
        home::write(&self.path(in_home), content);
        self.path(in_home)
    }

    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.env_clear().envs(&self.env).current_dir(self.path("repo")).stdin(Stdio::null());
        command
    }

    pub fn run(&self, program: impl AsRef<OsStr>, arguments: &[&str]) -> Finished {
        Finished::of(self.command(program).args(arguments), b"")
    }

    pub fn houmao(&self, arguments: &[&str]) -> Finished {
        self.run("houmao", arguments)
    }

    #[track_caller]
    pub fn tmux(&self, arguments: &[&str]) -> String {
        self.run("tmux", arguments).ok()
    }

    pub fn tmux_pid(&self) -> i64 {
        self.tmux(&["display", "-p", "#{pid}"]).trim().parse().unwrap()
    }

    /// Changes the database, which only a test of what no route can bring about has reason to.
    pub fn sql(&self, statements: &str) {
        let script = "import sqlite3, sys; sqlite3.connect(sys.argv[1]).executescript(sys.argv[2])";
        self.run(
            "python3",
            &["-c", script, self.state("houmao.sqlite").to_str().unwrap(), statements],
        )
        .ok();
    }

    /// Writes a shell script, and makes it executable.
    pub fn script(&self, in_home: &str, lines: &str) -> PathBuf {
        // By another process, since a file that a thread here has open cannot be run.
        let draft = self.write(&format!("{in_home}.draft"), format!("#!/bin/sh\n{lines}\n"));
        self.run("install", &[draft.to_str().unwrap(), self.path(in_home).to_str().unwrap()]).ok();
        self.path(in_home)
    }

    /// Returns when the daemon listens.
    pub fn start_daemon(&self) {
        let mut child = self
            .command("houmaod")
            .arg("serve")
            .args(&self.daemon_arguments)
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let mut lines = BufReader::new(child.stderr.take().unwrap());
        *self.daemon.lock() = Some(child);
        let mut log =
            File::options().create(true).append(true).open(self.path("daemon.log")).unwrap();
        let mut line = String::new();
        while !line.contains(r#""listening""#) {
            line.clear();
            assert_ne!(lines.read_line(&mut line).unwrap(), 0, "the daemon did not start");
            log.write_all(line.as_bytes()).unwrap();
        }
        std::thread::spawn(move || std::io::copy(&mut lines, &mut log));
    }

    /// Every process that has this rig's own TMPDIR, and so descends from something that it started.
    pub fn processes(&self) -> Vec<Process> {
        let is_ours = |process: &Process| {
            process.environ().is_ok_and(|env| {
                env.get(OsStr::new("TMPDIR")).is_some_and(|folder| *folder == *self.env["TMPDIR"])
            })
        };
        procfs::process::all_processes().unwrap().flatten().filter(is_ours).collect()
    }

    pub fn daemon_pid(&self) -> i64 {
        self.daemon.lock().as_ref().unwrap().id().into()
    }

    /// Returns the daemon's exit code, if it had one.
    pub fn end_daemon(&self, signal: Signal) -> Option<i32> {
        crate::kill(self.daemon_pid(), signal);
        self.daemon.lock().take().unwrap().wait().unwrap().code()
    }

    pub fn agent(&self, name: &str) -> Agent<'_> {
        Agent {
            rig: self,
            name: name.into(),
            http: self.http.under(&format!("/houmao/agents/{name}")),
        }
    }

    /// The body of a launch, with `more` laid over it.
    pub fn launch_body(&self, name: &str, tool: &str, more: Value) -> Value {
        let mut body =
            json!({"agent_name": name, "tool": tool, "working_directory": self.path("repo")});
        body.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        body
    }

    /// Returns while the agent is still starting.
    #[track_caller]
    pub fn launch(&self, name: &str, tool: &str, more: Value) -> Agent<'_> {
        self.http.post("/houmao/agents", self.launch_body(name, tool, more)).ok();
        self.agent(name)
    }

    fn fleet(&self) -> Vec<Value> {
        let fleet = self.http.try_call("GET", "/houmao/fleet", "").ok();
        fleet.and_then(|reply| reply.body["agents"].as_array().cloned()).unwrap_or_default()
    }

    fn explain_failure(&self) {
        eprintln!("{}", std::fs::read_to_string(self.path("daemon.log")).unwrap_or_default());
        if self.fleet().is_empty() {
            eprintln!("{}", self.run("tmux", &["capture-pane", "-p", "-t", ":0"]).stdout);
        }
        for agent in self.fleet().iter().take(3) {
            let session = format!("={}:0", agent["tmux_session_name"].as_str().unwrap_or_default());
            let requests =
                format!("/houmao/agents/{}/requests?limit=6", agent["agent_id"].as_str().unwrap());
            let requests = self
                .http
                .try_call("GET", &requests, "")
                .map(|reply| reply.body)
                .unwrap_or_default();
            eprintln!(
                "{agent}\n{requests}\n{}",
                self.run("tmux", &["capture-pane", "-p", "-t", &session]).stdout.trim_end()
            );
        }
    }
}

impl Drop for Rig {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.explain_failure();
        }
        for agent in self.fleet() {
            let _ = self.http.try_call(
                "POST",
                &format!("/houmao/agents/{}/stop", agent["agent_id"].as_str().unwrap()),
                "",
            );
        }
        if self.daemon.get_mut().is_some() {
            self.end_daemon(Signal::KILL);
        }
        self.run("tmux", &["kill-server"]);
        for pid in self.processes().iter().filter_map(|process| Pid::from_raw(process.pid)) {
            let _ = kill_process(pid, Signal::KILL);
        }
    }
}

/// Below the range that the kernel hands out, so that it stays free while a daemon restarts. The
/// network namespace is this run's own.
pub fn unused_port() -> u16 {
    static NEXT: std::sync::atomic::AtomicU16 = std::sync::atomic::AtomicU16::new(20_000);
    NEXT.fetch_add(1, std::sync::atomic::Ordering::Relaxed)
}
