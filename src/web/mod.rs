//! The dashboard, the API and the webhook.

mod webhook;
