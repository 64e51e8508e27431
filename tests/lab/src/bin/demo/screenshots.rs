//! Pictures of every page, for whoever changes how they look.

use std::fs;
use std::path::Path;

use anyhow::Result;
use fleetwright_lab::Browser;

const PAGES: [(&str, &str); 13] = [
    ("fleet", "/"),
    ("findings", "/findings"),
    ("rollout", "/rollout"),
    ("drift", "/drift"),
    ("cluster", "/clusters/prod-ap"),
    ("pool", "/clusters/prod-us/pools/general"),
    ("pools", "/pools"),
    ("pool-everywhere", "/pools/general"),
    ("nodes", "/nodes"),
    ("capacity", "/capacity"),
    ("images", "/images"),
    ("history", "/history"),
    ("search", "/search?q=pay"),
];
const TALLEST: u32 = 2400;

pub fn take(hub: &str, folder: &Path) -> Result<()> {
    fs::create_dir_all(folder)?;
    let browser = Browser::start()?;
    for (name, path) in PAGES {
        browser.open(&format!("{hub}{path}"))?;
        browser.await_text("#live", "Live")?;
        for (size, width) in [("wide", 1280), ("narrow", 390)] {
            browser.emulate(width, 720, false)?;
            let height =
                serde_json::from_value::<u32>(browser.run("return document.body.scrollHeight")?)?;
            for (scheme, is_dark) in [("light", false), ("dark", true)] {
                browser.emulate(width, height.min(TALLEST), is_dark)?;
                fs::write(
                    folder.join(format!("{name}-{size}-{scheme}.png")),
                    browser.screenshot()?,
                )?;
                for violation in browser.accessibility_violations()? {
                    eprintln!("{name}, {size}, {scheme}: {violation}");
                }
            }
        }
    }
    Ok(())
}
