/// For the build scripts of both programs. They start often, `houmaod` for every hook, and a worker
/// runs for every agent. With no addresses to fix up and one library less to load, they start
/// sooner and share more of their memory.
fn link_for_quick_starts() {
    if std::env::var("TARGET").is_ok_and(|target| target.ends_with("-linux-gnu")) {
        for argument in ["-no-pie", "-Wl,--whole-archive,-lgcc_eh,--no-whole-archive"] {
            println!("cargo::rustc-link-arg-bins={argument}");
        }
    }
}
