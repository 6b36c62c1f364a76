include!("../deploy/link.rs");

fn main() {
    link_for_quick_starts();
    println!("cargo::rerun-if-changed=build.rs");
}
