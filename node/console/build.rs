//! `include_dir!` does not tell Cargo about files that are added.

fn main() {
    println!("cargo::rerun-if-changed=web");
}
