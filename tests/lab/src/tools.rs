//! Finds the programs that the lab runs.

use std::path::PathBuf;
use std::process::Command;
use std::sync::OnceLock;

use anyhow::{Result, anyhow};

use crate::checkout;

/// The path of `kube-apiserver`, `etcd` or `kubectl`, which are installed on first use.
pub fn tool(name: &str) -> Result<PathBuf> {
    static INSTALLED: OnceLock<Result<(), String>> = OnceLock::new();
    let path = checkout().join("target/lab/bin").join(name);
    if !path.is_file() {
        let installed = INSTALLED.get_or_init(install).as_ref();
        installed.map_err(|cause| anyhow!("the lab needs {name}:\n{cause}"))?;
    }
    Ok(path)
}

fn install() -> Result<(), String> {
    let script = checkout().join("tests/lab/install-tools.sh");
    match Command::new("sh").arg(&script).output() {
        Ok(output) if output.status.success() => Ok(()),
        Ok(output) => Err(String::from_utf8_lossy(&output.stderr).into_owned()),
        Err(error) => Err(format!("cannot run {}: {error}", script.display())),
    }
}
