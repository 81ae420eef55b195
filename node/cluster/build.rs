fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=peer.proto");
    let files = protox::compile(["peer.proto"], ["."])?;
    Ok(tonic_prost_build::configure().bytes(".").generate_default_stubs(true).compile_fds(files)?)
}
