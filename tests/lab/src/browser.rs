//! Real headless Chromium, driven through WebDriver.

use std::process::Command;

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::{Process, Sandbox, http, tool, wait_for};

/// Without these it calls on its makers' servers.
const FLAGS: [&str; 8] = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost",
];

/// One window, until this is dropped.
pub struct Browser {
    session: String,
    _driver: Process,
    _sandbox: Sandbox,
}

impl Browser {
    /// Opens a window with a new profile.
    pub fn start() -> Result<Self> {
        let (sandbox, program) = (Sandbox::new()?, tool("chromedriver")?);
        let command = |port| {
            let mut command = Command::new(&program);
            command
                .arg(format!("--port={port}"))
                .env("TMPDIR", sandbox.path());
            command
        };
        let ready = |port| http("GET", &format!("http://127.0.0.1:{port}/status"), &[], "").is_ok();
        let (driver, port) = sandbox.serve("chromedriver", command, ready)?;
        let as_root = rustix::process::geteuid()
            .is_root()
            .then_some("--no-sandbox");
        let options = json!({
            "goog:chromeOptions": {"args": Vec::from_iter(FLAGS.into_iter().chain(as_root))},
            "goog:loggingPrefs": {"browser": "ALL"},
        });
        let sessions = format!("http://127.0.0.1:{port}/session");
        let made = post(
            &sessions,
            &json!({"capabilities": {"alwaysMatch": options}}),
        )?;
        let id = made["sessionId"].as_str().context("no session")?;
        Ok(Self {
            session: format!("{sessions}/{id}"),
            _driver: driver,
            _sandbox: sandbox,
        })
    }

    /// Goes to a page, and waits for it to load.
    pub fn open(&self, url: &str) -> Result<()> {
        self.call("url", &json!({"url": url})).map(drop)
    }

    /// Runs the body of a function in the page, and gives what it returns.
    pub fn run(&self, script: &str) -> Result<Value> {
        self.call("execute/sync", &json!({"script": script, "args": []}))
    }

    /// What a reader sees in the first element that matches. Empty if there is none.
    pub fn text(&self, selector: &str) -> Result<String> {
        let found = format!("const found = document.querySelector({});", json!(selector));
        let text = self.run(&format!(
            "{found} return found?.checkVisibility() ? found.innerText : ''"
        ))?;
        Ok(text.as_str().unwrap_or_default().into())
    }

    /// Waits until an element shows this text.
    pub fn await_text(&self, selector: &str, text: &str) -> Result<()> {
        let shows = || self.text(selector).ok()?.contains(text).then_some(());
        wait_for(&format!("`{text}` in {selector}"), shows)
            .with_context(|| format!("the page says:\n{}", self.text("body").unwrap_or_default()))
    }

    /// Clicks as a mouse does, so it fails on what is hidden or covered.
    pub fn click(&self, selector: &str) -> Result<()> {
        self.call(&format!("{}/click", self.element(selector)?), &json!({}))
            .map(drop)
    }

    /// Types into a field. `\n` is the Enter key.
    pub fn type_into(&self, selector: &str, text: &str) -> Result<()> {
        self.call(
            &format!("{}/value", self.element(selector)?),
            &json!({"text": text}),
        )
        .map(drop)
    }

    /// Sets the size of the page, and its colour scheme.
    pub fn emulate(&self, width: u32, height: u32, is_dark: bool) -> Result<()> {
        let size =
            json!({"width": width, "height": height, "deviceScaleFactor": 1, "mobile": false});
        let scheme = json!({"name": "prefers-color-scheme", "value": if is_dark { "dark" } else { "light" }});
        self.devtools("Emulation.setDeviceMetricsOverride", &size)?;
        self.devtools("Emulation.setEmulatedMedia", &json!({"features": [scheme]}))
            .map(drop)
    }

    /// Sets the time zone of the pages that are opened from now on.
    pub fn set_time_zone(&self, name: &str) -> Result<()> {
        self.devtools(
            "Emulation.setTimezoneOverride",
            &json!({"timezoneId": name}),
        )
        .map(drop)
    }

    /// Presses the Back button.
    pub fn back(&self) -> Result<()> {
        self.call("back", &json!({})).map(drop)
    }

    /// Each rule of axe-core that the page breaks, with the elements that break it.
    pub fn accessibility_violations(&self) -> Result<Vec<String>> {
        let checker = std::fs::read_to_string(tool("axe-core")?)?;
        let describe = "it => `${it.id}: ${it.nodes.map(node => `${node.target} (${node.failureSummary})`).slice(0, 3)}`";
        let found = self.run(&format!(
            "{checker};return window.axe.run().then(found => found.violations.map({describe}))"
        ))?;
        Ok(serde_json::from_value(found)?)
    }

    /// What is in view, as PNG.
    pub fn screenshot(&self) -> Result<Vec<u8>> {
        let shot = self.devtools("Page.captureScreenshot", &json!({}))?;
        Ok(BASE64_STANDARD.decode(shot["data"].as_str().unwrap_or_default())?)
    }

    /// The console's errors since the last call: a script's, or a breach of the page's policy.
    pub fn errors(&self) -> Result<Vec<String>> {
        let log = self.call("se/log", &json!({"type": "browser"}))?;
        let entries = log.as_array().into_iter().flatten();
        let errors = entries.filter(|it| it["level"] == "SEVERE" && it["source"] != "network");
        Ok(errors.map(|entry| entry["message"].to_string()).collect())
    }

    fn element(&self, selector: &str) -> Result<String> {
        let found = self.call(
            "element",
            &json!({"using": "css selector", "value": selector}),
        )?;
        let id = found
            .as_object()
            .and_then(|it| it.values().next()?.as_str());
        Ok(format!("element/{}", id.context("no element")?))
    }

    fn devtools(&self, command: &str, parameters: &Value) -> Result<Value> {
        self.call(
            "goog/cdp/execute",
            &json!({"cmd": command, "params": parameters}),
        )
    }

    fn call(&self, path: &str, body: &Value) -> Result<Value> {
        post(&format!("{}/{path}", self.session), body)
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        let _ = http("DELETE", &self.session, &[], "");
    }
}

fn post(url: &str, body: &Value) -> Result<Value> {
    let answer = http(
        "POST",
        url,
        &[("content-type", "application/json")],
        &body.to_string(),
    )?;
    let value = answer.json()?["value"].take();
    ensure!(answer.is_success(), "{body} failed: {}", value["message"]);
    Ok(value)
}
