//! A real nginx that ends TLS in front of a server, as an ingress does.

use std::fs;
use std::process::Command;
use std::time::Duration;

use anyhow::Result;

use crate::{Identity, Process, Sandbox, tool};

/// It stops when dropped.
pub struct Nginx {
    process: Process,
    _sandbox: Sandbox,
    port: u16,
}

impl Nginx {
    /// It closes a WebSocket on which nothing has passed for `idle`.
    pub fn start(upstream: &str, identity: &Identity, idle: Duration) -> Result<Self> {
        let (sandbox, nginx, idle) = (Sandbox::new()?, tool("nginx")?, idle.as_secs());
        let folder = sandbox.path();
        fs::write(
            folder.join("tls.pem"),
            [&*identity.certificate, &identity.key].concat(),
        )?;
        let temporary = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
            .map(|it| format!("{it}_temp_path {it};"));
        let serve = |port: u16| {
            let config = format!(
                r#"daemon off; master_process off; pid nginx.pid; error_log stderr;
                events {{}}
                http {{
                    access_log off; {}
                    server {{
                        listen 127.0.0.1:{port} ssl http2;
                        ssl_certificate tls.pem; ssl_certificate_key tls.pem;
                        location / {{
                            proxy_pass {upstream}; proxy_http_version 1.1;
                            proxy_set_header Upgrade $http_upgrade; proxy_set_header Connection "upgrade";
                            proxy_read_timeout {idle}s; proxy_send_timeout {idle}s;
                        }}
                    }}
                }}"#,
                temporary.concat()
            );
            // If this fails, nginx says that the file is missing.
            fs::write(folder.join("nginx.conf"), config).ok();
            let mut command = Command::new(&nginx);
            command
                .args(["-e", "stderr", "-c", "nginx.conf", "-p"])
                .arg(folder);
            command
        };
        // It writes that file once it listens.
        let (process, port) =
            sandbox.serve("nginx", serve, |_| folder.join("nginx.pid").exists())?;
        Ok(Self {
            process,
            _sandbox: sandbox,
            port,
        })
    }

    /// On loopback.
    pub fn port(&self) -> u16 {
        self.port
    }

    /// Its one process.
    pub fn id(&self) -> u32 {
        self.process.id()
    }
}
