include!("../deploy/link.rs");

fn main() {
    link_for_quick_starts();
    // The macros that embed these do not notice a new file by themselves.
    println!("cargo::rerun-if-changed=../migrations");
    println!("cargo::rerun-if-changed=dashboard");
}
