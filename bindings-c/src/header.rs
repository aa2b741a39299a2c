//! Keeps `include/ackline.h` in step with the source.

use std::path::Path;

#[test]
fn the_header_is_up_to_date() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR"));
    let header = folder.join("include/ackline.h");
    let bindings = cbindgen::Builder::new()
        .with_config(cbindgen::Config::from_file(folder.join("cbindgen.toml")).unwrap())
        .with_src(folder.join("src/lib.rs"))
        .generate()
        .unwrap();
    if std::env::var_os("ACKLINE_WRITE_HEADER").is_some() {
        bindings.write_to_file(&header);
    }
    let mut made = Vec::new();
    bindings.write(&mut made);
    assert!(std::fs::read(header).unwrap() == made, "ackline.h is stale; run `make header`");
}
