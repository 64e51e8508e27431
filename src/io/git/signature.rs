//! Whether a commit is signed by a key that the operator trusts.

use std::path::PathBuf;

use jiff::Timestamp;
use pgp::composed::SignedPublicKey;
use ssh_key::{PublicKey, SshSig};

use super::commit::Commit;
use super::error::GitError;
use super::openpgp::{self, Refusal};
use crate::model::snapshot::Snapshot;

const PGP_BEGIN: &str = "-----BEGIN PGP PUBLIC KEY BLOCK-----";
const PGP_END: &str = "-----END PGP PUBLIC KEY BLOCK-----";
/// So that a signature made for a file or a mail cannot pass for one on a commit.
const SSH_NAMESPACE: &str = "git";

#[derive(Default)]
pub(super) struct Keyring {
    ssh: Vec<PublicKey>,
    pgp: Vec<SignedPublicKey>,
}

/// With no files, any commit will do. They are read each time, so a key that is taken out counts at once.
pub(super) fn check(snapshot: &Snapshot, files: &[PathBuf]) -> Result<(), GitError> {
    if files.is_empty() {
        return Ok(());
    }
    let keyring = Keyring::read(files)?;
    let signed = snapshot.source::<Commit>().and_then(|commit| {
        let (signature, data) = commit
            .objects()
            .repo()
            .extract_signature(&commit.id(), None)
            .ok()?;
        Some((
            String::from_utf8_lossy(&signature).into_owned(),
            data.to_vec(),
        ))
    });
    let why = match signed.map(|(signature, data)| keyring.verify(&signature, &data)) {
        None => "is not signed",
        Some(Ok(())) => return Ok(()),
        Some(Err(Refusal::Unknown)) => "has no good signature from a trusted key",
        Some(Err(Refusal::Revoked)) => "has no good signature: the key is revoked",
        Some(Err(Refusal::Expired)) => "has no good signature: the key or signature has expired",
    };
    Err(GitError::Untrusted(snapshot.revision().short(), why))
}

impl Keyring {
    pub fn read(files: &[PathBuf]) -> Result<Self, GitError> {
        let mut keyring = Self::default();
        for file in files {
            let bytes = std::fs::read(file).map_err(|error| error.to_string());
            let added = bytes.and_then(|bytes| keyring.add(&encoding_rs::UTF_8.decode(&bytes).0));
            added.map_err(|cause| GitError::CredentialFile {
                what: "trusted keys",
                file: file.clone(),
                cause,
            })?;
        }
        Ok(keyring)
    }

    fn add(&mut self, text: &str) -> Result<(), String> {
        let before = self.ssh.len() + self.pgp.len();
        let mut lines = (1..).zip(text.lines().map(str::trim));
        while let Some((number, line)) = lines.next() {
            let wrong = |why| format!("line {number}: {why}");
            if line == PGP_BEGIN {
                let body = lines
                    .by_ref()
                    .map(|(_, line)| line)
                    .take_while(|line| *line != PGP_END);
                let block = format!(
                    "{PGP_BEGIN}\n{}\n{PGP_END}\n",
                    Vec::from_iter(body).join("\n")
                );
                self.pgp.extend(
                    openpgp::keys(&block)
                        .ok_or_else(|| wrong("this OpenPGP block cannot be read"))?,
                );
            } else if !line.is_empty() && !line.starts_with('#') {
                self.ssh.push(ssh_key(line).map_err(wrong)?);
            }
        }
        match self.ssh.len() + self.pgp.len() > before {
            true => Ok(()),
            false => Err("it holds no key".into()),
        }
    }

    fn verify(&self, signature: &str, data: &[u8]) -> Result<(), Refusal> {
        let Ok(signature) = SshSig::from_pem(signature) else {
            return openpgp::verify(&self.pgp, signature, data, Timestamp::now());
        };
        let made_it = |key: &PublicKey| key.verify(SSH_NAMESPACE, data, &signature).is_ok();
        (self.ssh.iter().any(made_it).then_some(())).ok_or(Refusal::Unknown)
    }
}

/// A line of a `.pub` file, or of Git's `allowedSignersFile`.
fn ssh_key(line: &str) -> Result<PublicKey, &'static str> {
    let words = Vec::from_iter(line.split_whitespace());
    let at = |start: usize| PublicKey::from_openssh(&words.get(start..start + 2)?.join(" ")).ok();
    match (0..words.len()).find_map(|start| Some((&words[..start], at(start)?))) {
        Some(([] | [_] | [_, "namespaces=\"git\""], key))
            if !words[0].contains("cert-authority") =>
        {
            Ok(key)
        }
        // To pass over a `valid-before` would trust a key that its owner has retired.
        Some(_) => Err("options on a key are not supported"),
        None => Err("expected an SSH public key, or an OpenPGP one from `gpg --export --armor`"),
    }
}
