use std::error::Error;
use std::path::PathBuf;

use prost::Message;
use prost_types::DescriptorProto;
use prost_types::field_descriptor_proto::Type;

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=tercet");
    let services = ["access", "backups", "cluster", "entities", "hubs", "members", "messaging"]
        .map(|name| format!("tercet/v1/{name}.proto"));
    let mut files = protox::compile(services, ["."])?;
    let out_dir = PathBuf::from(std::env::var("OUT_DIR")?);
    std::fs::write(out_dir.join("descriptors.bin"), files.encode_to_vec())?;

    files.file.iter_mut().flat_map(|file| &mut file.message_type).for_each(leave_batches_encoded);
    tonic_prost_build::configure()
        .bytes(".")
        .btree_map(".")
        .generate_default_stubs(true)
        .compile_fds(files)?;
    Ok(())
}

/// A message field and a bytes field are the same on the wire. Rust sees batches as bytes, so they
/// travel from socket to disk and back without being decoded.
fn leave_batches_encoded(message: &mut DescriptorProto) {
    for field in &mut message.field {
        if matches!(field.type_name(), ".tercet.v1.EventBatch" | ".tercet.v1.MessageBatch") {
            field.type_name = None;
            field.set_type(Type::Bytes);
        }
    }
    message.nested_type.iter_mut().for_each(leave_batches_encoded);
}
