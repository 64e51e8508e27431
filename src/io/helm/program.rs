//! Runs Helm on a private copy of a chart, with nothing of the operator's in reach.

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::repo::render::chart::{Failure, Job};

/// Names the program, where it is not `helm` on the `PATH`.
const VARIABLE: &str = "FLEETWRIGHT_HELM";

const MAX_OUTPUT_MIB: usize = 16;
const MAX_COMPLAINT: usize = 2000;
const POLL: Duration = Duration::from_millis(5);

pub struct Program(pub PathBuf);

pub enum Stop {
    Late,
    Failed(Failure),
}

impl From<io::Error> for Stop {
    fn from(error: io::Error) -> Self {
        Self::Failed(Failure::Unavailable(format!("cannot run Helm: {error}")))
    }
}

impl Program {
    pub fn find() -> Result<Self, Failure> {
        let is_program = |path: &PathBuf| {
            let found = path.metadata();
            found.is_ok_and(|it| it.is_file() && it.permissions().mode() & 0o111 != 0)
        };
        if let Some(named) = std::env::var_os(VARIABLE).filter(|name| !name.is_empty()) {
            let path = std::path::absolute(&named).ok().filter(is_program);
            let cause = || {
                format!(
                    "{VARIABLE} is `{}`, which is not a program",
                    named.display()
                )
            };
            return path.map(Self).ok_or_else(|| Failure::Unavailable(cause()));
        }
        let folders = std::env::var_os("PATH").unwrap_or_default();
        // A relative folder could be the repository's own.
        let folders = std::env::split_paths(&folders).filter(|folder| folder.is_absolute());
        let path = folders.map(|folder| folder.join("helm")).find(is_program);
        let cause = || format!("`helm` is not on the PATH: install Helm, or set {VARIABLE}");
        path.map(Self).ok_or_else(|| Failure::Unavailable(cause()))
    }

    /// What two runs print. Each has the whole deadline.
    pub fn template(&self, job: &Job, deadline: Duration) -> Result<[Arc<str>; 2], Stop> {
        let mut folder = tempfile::Builder::new();
        let folder = folder.permissions(PermissionsExt::from_mode(0o700));
        let folder = folder.prefix("fleetwright-helm-").tempdir()?;
        let home = std::path::absolute(folder.path())?;
        for (name, content) in &job.package.files {
            let file = home.join("chart").join(name);
            file.parent().map(fs::create_dir_all).transpose()?;
            fs::write(file, content)?;
        }
        fs::write(home.join("values.yaml"), &job.values)?;
        let first = self.run(job, &home, deadline)?;
        let second = Some(self.run(job, &home, deadline)?).filter(|second| *second != first);
        Ok([Arc::clone(&first), second.unwrap_or(first)])
    }

    /// An empty home has no kubeconfig, plugin or repository. Helm resolves no name, downloads no
    /// dependency and runs no post-renderer unless a flag tells it to.
    fn run(&self, job: &Job, home: &Path, deadline: Duration) -> Result<Arc<str>, Stop> {
        let [stdout, stderr] = ["stdout", "stderr"].map(|name| home.join(name));
        let child = Command::new(&self.0)
            .args(["template", "--values=values.yaml"])
            .args(&job.flags)
            .args(["--", &job.release, "./chart"])
            .current_dir(home)
            .env_clear()
            .env("HOME", home)
            .env("TZ", "UTC")
            // Each thread's stack counts against the limit on memory.
            .env("GOMAXPROCS", "2")
            .stdin(Stdio::null())
            .stdout(File::create(&stdout)?)
            .stderr(File::create(&stderr)?)
            .spawn()?;
        let status = Running(child).wait(deadline)?;
        if !status.success() {
            return Err(Stop::Failed(failure(status, &read_start(&stderr)?)));
        }
        let printed = read_start(&stdout)?;
        let refused = |words: String| Stop::Failed(Failure::Refused(words));
        if printed.len() > MAX_OUTPUT_MIB << 20 {
            let limit = format!("the output is larger than the limit of {MAX_OUTPUT_MIB} MiB");
            return Err(refused(limit));
        }
        let text = str::from_utf8(&printed).map_err(|_| refused("the output is not UTF-8".into()));
        Ok(text?.into())
    }
}

/// Dropping it ends the process.
struct Running(Child);

impl Running {
    fn wait(mut self, deadline: Duration) -> Result<ExitStatus, Stop> {
        #[cfg(target_os = "linux")]
        self.limit(deadline);
        let start = Instant::now();
        while start.elapsed() < deadline {
            if let Some(status) = self.0.try_wait()? {
                return Ok(status);
            }
            std::thread::sleep(POLL);
        }
        Err(Stop::Late)
    }

    /// A template can ask for any amount of memory, and could go on looping if we were killed.
    #[cfg(target_os = "linux")]
    fn limit(&self, deadline: Duration) {
        use rustix::process::{Pid, Resource, Rlimit, prlimit};

        const MAX_MEMORY: u64 = 1 << 30;
        let cpu_seconds = deadline.as_secs().max(1) * 4;
        for (resource, limit) in [(Resource::Data, MAX_MEMORY), (Resource::Cpu, cpu_seconds)] {
            let (current, maximum) = (Some(limit), Some(limit));
            // Refused only where a lower limit holds already, or the process has ended.
            let _ = prlimit(
                Some(Pid::from_child(&self.0)),
                resource,
                Rlimit { current, maximum },
            );
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        // Both do nothing once the process has been waited for.
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// Reads just past the limit.
fn read_start(path: &Path) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let mut file = File::open(path)?.take((MAX_OUTPUT_MIB << 20) as u64 + 1);
    file.read_to_end(&mut bytes).map(|_| bytes)
}

/// Helm gives its verdict as `Error: …` and exit code 1. Anything else is a crash, or not Helm.
fn failure(status: ExitStatus, stderr: &[u8]) -> Failure {
    let stderr = String::from_utf8_lossy(stderr);
    let one_line = |text: &str| {
        let lines = text.lines().filter(|line| !line.starts_with("Use --debug"));
        let words: Vec<_> = lines.flat_map(str::split_whitespace).collect();
        words
            .join(" ")
            .chars()
            .take(MAX_COMPLAINT)
            .collect::<String>()
    };
    match stderr.split_once("Error: ") {
        Some((_, verdict)) if status.code() == Some(1) => Failure::Refused(one_line(verdict)),
        _ => {
            let start = stderr.lines().find(|line| !line.trim().is_empty());
            let said = one_line(start.unwrap_or("it said nothing"));
            Failure::Unavailable(format!("Helm failed ({status}): {said}"))
        }
    }
}
