//! Links a release for Linux without its unwind tables, which are a tenth of it. It has no symbols
//! and aborts on a panic, so they serve nothing. No flag of the compiler's leaves them out.

use std::env;

fn main() {
    let setting = |name| env::var(name).unwrap_or_default();
    // Other flags may pick a linker that takes no scripts, or a static glibc, which needs the tables.
    let is_usual = setting("CARGO_ENCODED_RUSTFLAGS").is_empty();
    if is_usual && setting("PROFILE") == "release" && setting("CARGO_CFG_TARGET_OS") == "linux" {
        let folder = setting("CARGO_MANIFEST_DIR");
        println!("cargo::rustc-link-arg-bins=-T{folder}/no-unwind-tables.ld");
    }
    println!("cargo::rerun-if-changed=no-unwind-tables.ld");
}
