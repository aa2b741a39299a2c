fn main() {
    // A program records the library by name, wherever it was when the program was linked.
    let arguments = match std::env::var("CARGO_CFG_TARGET_OS").as_deref() {
        // `nodelete`, because the library's threads and fork handlers would outlive a `dlclose`.
        Ok("linux") => "-Wl,-soname,libackline_c.so,-z,nodelete",
        Ok("macos") => "-Wl,-install_name,@rpath/libackline_c.dylib",
        _ => return,
    };
    println!("cargo::rustc-link-arg-cdylib={arguments}");
    println!("cargo::rerun-if-changed=build.rs");
}
