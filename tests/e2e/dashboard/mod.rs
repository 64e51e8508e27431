//! The pages, in real Chromium.

mod browsing;
mod operating;

use fleetwright_lab::Browser;

use crate::support::Result;

/// Of the open page: on a desk in the light, and on a phone in the dark.
fn assert_accessible(browser: &Browser) -> Result {
    for (width, is_dark) in [(390, true), (1280, false)] {
        browser.emulate(width, 800, is_dark)?;
        let page = browser.run("return location.href")?;
        assert_eq!(
            browser.accessibility_violations()?,
            [""; 0],
            "{page} at {width}"
        );
        let overflow = browser.run(
            "return document.documentElement.scrollWidth - document.documentElement.clientWidth",
        )?;
        assert_eq!(overflow, 0, "{page} is too wide for {width}");
    }
    Ok(())
}
