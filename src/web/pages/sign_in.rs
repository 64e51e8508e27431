//! The one page that anyone may see. It says nothing of the fleet.

use maud::{Markup, html};

use super::frame::document;
use super::links::encoded;
use crate::report::with_code;
use crate::web::access::Access;

pub fn sign_in(access: &Access, next: &str, refusal: Option<&str>) -> Markup {
    let body = html! {
        main .door {
            h1 { "Fleetwright" }
            @if let Some(why) = refusal { p .banner role="alert" { "Not signed in: " (with_code(why)) "." } }
            div .card {
                @if access.oidc.is_some() {
                    a #oidc .button.primary href={ "/sign-in/oidc?next=" (encoded(next)) } { "Sign in with your organisation" }
                }
                @if access.has_tokens() {
                    form method="post" action="/sign-in" {
                        input type="hidden" name="next" value=(next);
                        label { "Token" input #token type="password" name="token" required autocomplete="current-password"; }
                        button .primary[access.oidc.is_none()] { "Sign in with a token" }
                        p .quiet { "Whoever runs this hub can give you one." }
                    }
                }
            }
        }
    };
    document("Sign in · Fleetwright", &body)
}
