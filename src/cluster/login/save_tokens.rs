//! Saves an auth provider's new tokens in the kubeconfig. Nothing else in the file changes.

use std::collections::HashMap;
use std::fs::{self, File, OpenOptions};
use std::io::{ErrorKind, Write};
use std::os::unix::fs::{MetadataExt, fchown};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, ensure};
use serde_json::Value;
use tempfile::NamedTempFile;

use super::settings::SavedUser;
use crate::json::Json;
use crate::text::{decode, with_line_feeds};
use crate::yaml;

const LOCK_ATTEMPTS: u32 = 40;
const LOCK_INTERVAL: Duration = Duration::from_millis(50);

/// A kubeconfig that is known to be writable.
pub struct TokenFile {
    user: SavedUser,
    /// The file itself, if the kubeconfig is a link to it.
    target: PathBuf,
    replacement: NamedTempFile,
}

impl TokenFile {
    pub fn open(user: &SavedUser) -> anyhow::Result<Self> {
        ensure!(user.file.is_file(), "the kubeconfig is not a file");
        let target = user.file.canonicalize()?;
        let unwritable = || format!("the kubeconfig {} cannot be written", target.display());
        OpenOptions::new().write(true).open(&target).with_context(unwritable)?;
        let replacement = NamedTempFile::new_in(target.parent().unwrap_or(&target)).with_context(unwritable)?;
        Ok(Self { user: user.clone(), target, replacement })
    }

    /// The auth provider's settings as they are saved now.
    pub fn provider_settings(&self) -> anyhow::Result<HashMap<String, String>> {
        let mut document = parse(&self.read()?)?;
        let settings = provider_settings(&mut document, &self.user.name)?;
        let texts = settings.entries("").filter_map(|(key, value)| Some((key.clone(), value.as_str()?.to_owned())));
        Ok(texts.collect())
    }

    /// Replaces the file in one step, so that no reader sees half of it.
    pub fn save(mut self, tokens: &[(&str, String)]) -> anyhow::Result<()> {
        let _lock = Lock::take(&self.user.file);
        let mut text = self.read()?;
        for (key, token) in tokens {
            text = with_token(&text, &self.user.name, key, token)?;
        }
        let original = fs::metadata(&self.target)?;
        self.replacement.write_all(text.as_bytes())?;
        let file = self.replacement.as_file();
        // Under sudo the file must stay its owner's. Anyone else is refused this, and is the owner as a rule.
        fchown(file, Some(original.uid()), Some(original.gid())).ok();
        file.set_permissions(original.permissions())?;
        file.sync_all()?;
        if self.replacement.persist(&self.target).is_err() {
            // A file that is mounted into a container cannot be replaced, and the tokens must not be lost.
            fs::write(&self.target, text)?;
        }
        Ok(())
    }

    /// Keeps the line ends and the byte order mark of a file in UTF-8.
    fn read(&self) -> anyhow::Result<String> {
        let bytes = fs::read(&self.target)?;
        Ok(String::from_utf8(bytes).or_else(|error| decode(error.as_bytes()))?)
    }
}

/// The file by which kubectl says that it is changing a kubeconfig.
struct Lock(PathBuf);

impl Lock {
    /// Gives up after a while: a lock that was left behind must not cost the user the new tokens.
    fn take(kubeconfig: &Path) -> Option<Self> {
        let path = kubeconfig.with_added_extension("lock");
        for _ in 0..LOCK_ATTEMPTS {
            match File::create_new(&path) {
                Ok(_) => return Some(Self(path)),
                Err(error) if error.kind() == ErrorKind::AlreadyExists => std::thread::sleep(LOCK_INTERVAL),
                Err(_) => return None,
            }
        }
        None
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        fs::remove_file(&self.0).ok();
    }
}

fn parse(text: &str) -> anyhow::Result<Value> {
    Ok(yaml::parse(&with_line_feeds(text))?)
}

fn provider_settings<'a>(document: &'a mut Value, user: &str) -> anyhow::Result<&'a mut Value> {
    let mut users = document.get_mut("users").and_then(Value::as_array_mut).into_iter().flatten();
    let entry = users.find(|entry| entry.text("name") == user);
    let settings = entry.and_then(|entry| entry.pointer_mut("/user/auth-provider/config"));
    settings.with_context(|| format!("the kubeconfig no longer has an auth provider for the user {user}"))
}

/// Edits the text, so that comments and layout survive. An edit counts only if the result reads as intended.
fn with_token(text: &str, user: &str, key: &str, token: &str) -> anyhow::Result<String> {
    let mut intended = parse(text)?;
    let settings = provider_settings(&mut intended, user)?;
    let old = settings.some_text(key).map(str::to_owned);
    settings.put(&[key], token);
    let edits = match &old {
        Some(old) => replacements(text, old, token),
        None => insertions(text, key, token),
    };
    if let Some(edited) = edits.into_iter().find(|edited| parse(edited).is_ok_and(|read| read == intended)) {
        return Ok(edited);
    }
    let is_json = text.trim_start().starts_with('{');
    Ok(if is_json { serde_json::to_string_pretty(&intended)? } else { yaml::to_string(&intended) })
}

/// The text with each single occurrence of `old` replaced, as it is and in quotes.
fn replacements(text: &str, old: &str, new: &str) -> Vec<String> {
    let mut edits = Vec::new();
    for (start, _) in text.match_indices(old) {
        let (before, rest) = text.split_at(start);
        edits.push(format!("{before}{}", rest.replacen(old, new, 1)));
        edits.push(format!("{before}{}", rest.replacen(old, &Value::from(new).to_string(), 1)));
    }
    edits
}

/// The text with a line for the key put above each single line that holds a refresh token.
fn insertions(text: &str, key: &str, token: &str) -> Vec<String> {
    let line_end = if text.contains("\r\n") { "\r\n" } else { "\n" };
    let mut edits = Vec::new();
    for (start, _) in text.match_indices("refresh-token:") {
        let (before, rest) = text.split_at(start);
        let indentation = before.rsplit('\n').next().unwrap_or_default();
        edits.push(format!("{before}{key}: {}{line_end}{indentation}{rest}", Value::from(token)));
    }
    edits
}

#[cfg(test)]
mod tests {
    use super::*;

    const TWO_USERS: &str = "\
# mine\r
users:\r
- name: other\r
  user: {auth-provider: {config: {refresh-token: same}}}\r
- name: me\r
  user:\r
    auth-provider:\r
      config:\r
        refresh-token: same # rotates\r
";

    #[test]
    fn only_that_users_token_changes() {
        let saved = with_token(TWO_USERS, "me", "refresh-token", "next").unwrap();
        assert_eq!(saved, TWO_USERS.replace("same #", "next #"));
    }

    #[test]
    fn a_token_that_would_read_as_something_else_is_quoted() {
        let saved = with_token(TWO_USERS, "me", "refresh-token", "0123").unwrap();
        assert_eq!(saved, TWO_USERS.replace("same #", "\"0123\" #"));
    }

    #[test]
    fn a_missing_key_gets_a_line_of_its_own() {
        let saved = with_token(TWO_USERS, "me", "id-token", "a.b.c").unwrap();
        assert_eq!(saved, TWO_USERS.replace("  refresh-token", "  id-token: \"a.b.c\"\r\n        refresh-token"));
    }

    #[test]
    fn a_layout_that_cannot_be_edited_keeps_its_content() {
        let saved = parse(&with_token(TWO_USERS, "other", "id-token", "a.b.c").unwrap()).unwrap();
        let mut expected = parse(TWO_USERS).unwrap();
        expected["users"][0]["user"]["auth-provider"]["config"]["id-token"] = "a.b.c".into();
        assert_eq!(saved, expected);
    }
}
