//! Has the program linked with `layout.ld` on Linux, which saves memory in every run.

use std::env::var;
use std::error::Error;
use std::path::Path;
use std::process::Command;

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=layout.ld");
    if var("CARGO_CFG_TARGET_OS")? != "linux" {
        return Ok(());
    }
    let flag = format!("-T{}/layout.ld", var("CARGO_MANIFEST_DIR")?);
    if links_with(&flag)? {
        println!("cargo::rustc-link-arg-bins={flag}");
    } else {
        println!("cargo::warning=this linker cannot read layout.ld; runs will take more memory");
    }
    Ok(())
}

/// Tries `flag` on an empty program, since gold and mold do not read such scripts.
fn links_with(flag: &str) -> Result<bool, Box<dyn Error>> {
    let folder = var("OUT_DIR")?;
    std::fs::write(Path::new(&folder).join("empty.rs"), "fn main() {}")?;
    let output = Command::new(var("RUSTC")?)
        .current_dir(folder)
        .args(["empty.rs", "--target", &var("TARGET")?, &format!("-Clink-arg={flag}")])
        .args(var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")))
        .args(var("CARGO_ENCODED_RUSTFLAGS")?.split_terminator('\x1f'))
        .output()?;
    Ok(output.status.success())
}
