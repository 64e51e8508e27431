//! Who gives a command, and why.

use clap::Args;

#[derive(Debug, Args)]
pub struct Name {
    /// Your name, for the history. A hub with sign-in uses that of your token [default: $USER]
    #[arg(
        id = "as",
        long,
        global = true,
        env = "FLEETWRIGHT_AS",
        value_name = "NAME"
    )]
    given: Option<String>,
}

#[derive(Debug, Default, Args)]
pub struct Reason {
    /// Why, for the history
    #[arg(id = "reason", long, value_name = "TEXT")]
    pub text: Option<String>,
}

impl Name {
    pub fn get(&self) -> String {
        let account = ["USER", "LOGNAME"]
            .into_iter()
            .find_map(|name| std::env::var(name).ok().filter(|it| !it.is_empty()));
        self.given
            .clone()
            .or(account)
            .unwrap_or_else(|| "unnamed".into())
    }
}
