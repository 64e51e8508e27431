//! What to tell an operator about claims that only they can remove.

use crate::model::humanize::count;

/// Says that these claims' nodes leave no budget for a replacement, and how to end that.
pub fn describe_dead(claims: &[&str]) -> String {
    let (uses, its) = match claims {
        [_] => ("uses", "its NodeClaim"),
        _ => ("use", "their NodeClaims"),
    };
    let (nodes, command) = (count(claims.len(), "dead node"), delete_command(claims));
    format!("{nodes} {uses} the whole budget. Delete {its}: `{command}`")
}

/// For an operator to run: we delete no claim. Any further ones are named once these have gone.
pub fn delete_command(claims: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    const MAX_NAMES: usize = 20;
    let names = claims.into_iter().take(MAX_NAMES);
    names.fold("kubectl delete nodeclaim".into(), |all, name| {
        all + " " + name.as_ref()
    })
}
