//! An agent's memo and pages.

use std::os::unix::fs::symlink;
use std::path::Path;

use houmao_tests::Rig;
use serde_json::json;

#[test]
fn memory_is_kept_as_files_and_nothing_leads_out() {
    let rig = Rig::start();
    let agent = rig.stand_in("dev", &[]);
    let memory = |words: &str| agent.cli(&format!("memory {words}"), &[]);
    assert_eq!(memory("memo show").ok(), "");
    rig.write("repo/more.txt", "two\n");
    memory("memo set --content one").ok();
    memory("memo append --content-file more.txt").ok();
    memory("write --path ./a/b.md --content one").ok();
    memory("append --path a/b.md --content-file more.txt").ok();
    assert_eq!([memory("memo show").ok(), memory("read --path a/b.md").ok()], ["onetwo\n"; 2]);
    assert_eq!(memory("tree --print-json").json()["entries"][1]["relative_link"], "pages/a/b.md");
    memory("delete --path a").failed(1, "not empty");
    memory("delete --path a/b.md").ok();
    memory("read --path a/b.md").failed(1, "no page `a/b.md`");

    let env = agent.logs("start", 1)["env"].take();
    let (pages, memo) = (
        Path::new(env["HOUMAO_AGENT_PAGES_DIR"].as_str().unwrap()),
        env["HOUMAO_AGENT_MEMO_FILE"].as_str().unwrap(),
    );
    assert_eq!(memory("status --print-json").json()["memo_file"], memo);
    let secret = rig.write("outside/secret", "secret");
    symlink(&secret, pages.join("file")).unwrap();
    symlink("../../../../../../../../outside", pages.join("folder")).unwrap();
    rig.run("mkfifo", &[pages.join("pipe").to_str().unwrap()]).ok();
    for path in [
        "../houmao-memo.md",
        "a/../../x",
        secret.to_str().unwrap(),
        "file",
        "folder/secret",
        "folder/new",
        "pipe",
        ".",
    ] {
        agent
            .http
            .post("/gateway/memory/pages/read", json!({"path": path}))
            .refused(400, "refused");
        for verb in ["write", "append"] {
            agent
                .gateway()
                .post(&format!("/v1/memory/pages/{verb}"), json!({"path": path, "content": "x"}))
                .refused(400, "refused");
        }
    }
    memory("delete --path folder/secret").failed(1, "refused");
    memory("tree --path folder").failed(1, "refused");
    std::fs::remove_file(memo).unwrap();
    symlink(&secret, memo).unwrap();
    memory("memo show").failed(1, "refused");
    memory("delete --path file").ok();
    assert_eq!(
        (std::fs::read(&secret).unwrap(), std::fs::read_dir(rig.path("outside")).unwrap().count()),
        (b"secret".into(), 1)
    );
}
