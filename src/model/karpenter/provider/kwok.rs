//! Karpenter's test provider, which never reports class drift.

use super::Provider;
use crate::model::karpenter::Effect;

pub const KWOK: Provider = Provider {
    group: "karpenter.kwok.sh",
    class_kind: Some("KWOKNodeClass"),
    class_effect: |_, _| Effect::ReplacesNone,
    ..Provider::UNKNOWN
};
