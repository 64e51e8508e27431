//! Finds the programs that the lab runs.

use std::path::PathBuf;
use std::process::Command;
use std::sync::OnceLock;

use anyhow::{Result, anyhow};

use crate::checkout;

/// The path of a program such as `kubectl` or `promtool`, which is installed on first use.
pub fn tool(name: &str) -> Result<PathBuf> {
    static KUBERNETES: OnceLock<Result<(), String>> = OnceLock::new();
    let path = checkout().join("target/lab/bin").join(name);
    let installed = match name {
        _ if path.is_file() => Ok(()),
        "kube-apiserver" | "etcd" | "kubectl" => KUBERNETES
            .get_or_init(|| install("install-tools.sh", &[]))
            .clone(),
        _ => install("install-program.sh", &[name]),
    };
    installed.map_err(|cause| anyhow!("the lab needs {name}:\n{cause}"))?;
    Ok(path)
}

/// The folder with Karpenter's `controller` and its `crds`, which are built on first use.
pub(crate) fn karpenter() -> Result<PathBuf> {
    static BUILT: OnceLock<Result<(), String>> = OnceLock::new();
    let built = BUILT.get_or_init(|| install("install-karpenter.sh", &[]));
    (built.clone()).map_err(|cause| anyhow!("the lab needs Karpenter:\n{cause}"))?;
    Ok(checkout().join("target/lab/karpenter"))
}

fn install(script: &str, args: &[&str]) -> Result<(), String> {
    let script = checkout().join("tests/lab").join(script);
    match Command::new("sh").arg(&script).args(args).output() {
        Ok(output) if output.status.success() => Ok(()),
        Ok(output) => Err(String::from_utf8_lossy(&output.stderr).into_owned()),
        Err(error) => Err(format!("cannot run {}: {error}", script.display())),
    }
}
