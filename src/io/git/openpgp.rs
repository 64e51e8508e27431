//! Checks an OpenPGP signature as `git verify-commit` does: the key must be neither revoked nor expired.

use jiff::Timestamp;
use pgp::composed::{Deserializable, DetachedSignature, SignedPublicKey, SignedPublicSubKey};
use pgp::packet::{Signature, SignatureType};
use pgp::types::{ExpirationDuration, KeyDetails, Tag};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Refusal {
    Unknown,
    Revoked,
    Expired,
}

/// Every export of one key. They count together, as GnuPG merges them: a later one may revoke the
/// key or a subkey, or move its expiry.
struct Exports<'a>(Vec<&'a SignedPublicKey>);

/// The keys in one armoured block.
pub(super) fn keys(block: &str) -> Option<Vec<SignedPublicKey>> {
    let keys: Result<Vec<_>, _> = SignedPublicKey::from_string_many(block).ok()?.0.collect();
    keys.ok().filter(|keys| !keys.is_empty())
}

pub(super) fn verify(
    keys: &[SignedPublicKey],
    signature: &str,
    data: &[u8],
    now: Timestamp,
) -> Result<(), Refusal> {
    let (signed, _) = DetachedSignature::from_string(signature).map_err(|_| Refusal::Unknown)?;
    let signature = &signed.signature;
    // Other types sign less than the data, or nothing of it.
    if !matches!(
        signature.typ(),
        Some(SignatureType::Binary | SignatureType::Text)
    ) {
        return Err(Refusal::Unknown);
    }
    let signer = keys.iter().find_map(|key| {
        let mut subkeys = key.public_subkeys.iter();
        let subkey = subkeys.find(|subkey| signed.verify(*subkey, data).is_ok());
        (subkey.is_some() || signed.verify(key, data).is_ok()).then_some((key, subkey))
    });
    let (key, subkey) = signer.ok_or(Refusal::Unknown)?;
    let is_same = |other: &&SignedPublicKey| other.fingerprint() == key.fingerprint();
    let exports = Exports(keys.iter().filter(is_same).collect());
    exports.check_primary(key, now)?;
    if let Some(subkey) = subkey {
        exports.check_subkey(key, subkey, now)?;
    }
    let made = signature.created().unwrap_or_default();
    check_expiry(made, signature.signature_expiration_time(), now)
}

impl Exports<'_> {
    fn check_primary(&self, key: &SignedPublicKey, now: Timestamp) -> Result<(), Refusal> {
        let (details, primary) = (|| self.0.iter().map(|it| &it.details), &key.primary_key);
        if details().any(|it| !it.revocation_signatures.is_empty()) {
            return Err(Refusal::Revoked);
        }
        let direct = details().flat_map(|it| &it.direct_signatures);
        let direct = direct.filter(|it| it.verify_key(primary).is_ok());
        let of_users = details().flat_map(|it| &it.users).flat_map(|user| {
            user.signatures.iter().filter(|it| {
                it.typ() != Some(SignatureType::CertRevocation)
                    && (it.verify_certification(primary, Tag::UserId, &user.id)).is_ok()
            })
        });
        let stated = newest(direct).and_then(Signature::key_expiration_time);
        let lifetime = stated.or_else(|| newest(of_users)?.key_expiration_time());
        check_expiry(key.created_at(), lifetime, now)
    }

    fn check_subkey(
        &self,
        key: &SignedPublicKey,
        subkey: &SignedPublicSubKey,
        now: Timestamp,
    ) -> Result<(), Refusal> {
        let copies = self.0.iter().flat_map(|it| &it.public_subkeys);
        let copies = copies.filter(|it| it.key.fingerprint() == subkey.key.fingerprint());
        let mut signatures = copies.clone().flat_map(|it| &it.signatures);
        if signatures.any(|it| it.typ() == Some(SignatureType::SubkeyRevocation)) {
            return Err(Refusal::Revoked);
        }
        let bound = copies.filter(|it| it.verify_bindings(&key.primary_key).is_ok());
        let binding = newest(bound.flat_map(|it| &it.signatures));
        let binding = (binding.filter(|it| it.key_flags().sign())).ok_or(Refusal::Unknown)?;
        check_expiry(subkey.key.created_at(), binding.key_expiration_time(), now)
    }
}

fn newest<'a>(signatures: impl Iterator<Item = &'a Signature>) -> Option<&'a Signature> {
    signatures.max_by_key(|signature| signature.created())
}

fn check_expiry(
    start: pgp::types::Timestamp,
    lifetime: Option<ExpirationDuration>,
    now: Timestamp,
) -> Result<(), Refusal> {
    match lifetime.and_then(ExpirationDuration::as_secs) {
        Some(seconds) if i64::from(start.as_secs()) + i64::from(seconds) <= now.as_second() => {
            Err(Refusal::Expired)
        }
        _ => Ok(()),
    }
}
