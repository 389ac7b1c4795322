//! Puts real values back into a document that someone edited while it was masked.
//!
//! Each value goes back by its path, so that what was not edited is the original, bit for bit. Only a mask that
//! was moved or copied is looked up by its fingerprint.

use std::collections::HashMap;

use serde_json::{Map, Value};

use super::mask::{Mask, token};
use crate::json::same;
use crate::secrets::MASK_OPENING;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum BrokenMask {
    #[error("a masked value was partly changed; leave it as it was, or replace all of it")]
    Partial,
    #[error("a masked value that was moved stands for more than one real value; type the value itself there")]
    Ambiguous,
}

/// A place in the original document, and how it was shown.
#[derive(Clone, Copy)]
struct Shown<'a> {
    real: &'a Value,
    masked: &'a Value,
}

/// `edited` began as `mask.value(original)`.
pub fn restore(mask: &Mask, original: &Value, edited: &Value) -> Result<Value, BrokenMask> {
    let masked = mask.value(original);
    let root = Shown { real: original, masked: &masked };
    let mut restorer = Restorer { mask, meanings: HashMap::new(), original_text: original.to_string() };
    restorer.learn(root);
    restorer.restore(Some(root), edited)
}

struct Restorer<'a> {
    mask: &'a Mask,
    /// What each masked text stands for, anywhere in the document.
    meanings: HashMap<String, Vec<Value>>,
    original_text: String,
}

impl Restorer<'_> {
    fn learn(&mut self, shown: Shown) {
        match (shown.real, shown.masked) {
            (Value::Object(_), _) => {
                for (masked_key, (key, child)) in self.entries(shown) {
                    self.learn_text(key, &masked_key);
                    self.learn(child);
                }
            }
            (Value::Array(_), _) => {
                for item in items(shown) {
                    self.learn(item);
                }
            }
            (Value::String(real), Value::String(masked)) => self.learn_text(real, masked),
            (real, Value::String(masked)) => self.note(masked, real.clone()),
            _ => {}
        }
    }

    fn learn_text(&mut self, real: &str, masked: &str) {
        if real != masked {
            self.note(masked, real.into());
            for (token, secret) in self.parts(real, masked) {
                self.note(&token, secret.into());
            }
        }
    }

    fn note(&mut self, masked: &str, real: Value) {
        let meanings = self.meanings.entry(masked.into()).or_default();
        if !meanings.contains(&real) {
            meanings.push(real);
        }
    }

    /// The masks inside one text, each with what it hides.
    fn parts(&self, real: &str, masked: &str) -> Vec<(String, String)> {
        if masked.starts_with(MASK_OPENING) && masked.chars().count() == token("").chars().count() {
            return vec![(masked.into(), real.into())];
        }
        let secrets = self.mask.secrets_in(real).into_iter().filter_map(|range| real.get(range));
        secrets.map(|secret| (token(secret), secret.into())).collect()
    }

    /// By the key as it was shown.
    fn entries<'a>(&self, shown: Shown<'a>) -> HashMap<String, (&'a str, Shown<'a>)> {
        let mut entries = HashMap::new();
        for (key, real) in shown.real.as_object().into_iter().flatten() {
            let masked_key = if shown.masked.get(key).is_some() { key.clone() } else { self.mask.key(key) };
            if let Some(masked) = shown.masked.get(&masked_key) {
                entries.insert(masked_key, (key.as_str(), Shown { real, masked }));
            }
        }
        entries
    }

    fn restore(&self, shown: Option<Shown>, edited: &Value) -> Result<Value, BrokenMask> {
        if let Some(shown) = shown
            && same(shown.masked, edited)
        {
            return Ok(shown.real.clone());
        }
        match edited {
            Value::Object(map) => {
                let entries = shown.map(|shown| self.entries(shown)).unwrap_or_default();
                let mut restored = Map::new();
                for (key, child) in map {
                    match entries.get(key) {
                        Some((real_key, shown)) => {
                            restored.insert((*real_key).into(), self.restore(Some(*shown), child)?)
                        }
                        None => restored.insert(self.unmask(key, Vec::new())?, self.restore(None, child)?),
                    };
                }
                Ok(restored.into())
            }
            Value::Array(list) => {
                let partners = pair_items(&shown.map(items).unwrap_or_default(), list);
                list.iter().zip(partners).map(|(item, shown)| self.restore(shown, item)).collect()
            }
            Value::String(text) => {
                // What a mask hid at this very place comes before what it hides elsewhere.
                let own = shown.and_then(|shown| Some(self.parts(shown.real.as_str()?, shown.masked.as_str()?)));
                let own = own.unwrap_or_default();
                if !own.iter().any(|(token, _)| token == text)
                    && let Some(value) = self.meaning(text)?
                {
                    return Ok(value.clone());
                }
                self.unmask(text, own).map(Value::from)
            }
            scalar => Ok(scalar.clone()),
        }
    }

    fn meaning(&self, masked: &str) -> Result<Option<&Value>, BrokenMask> {
        match self.meanings.get(masked).map(Vec::as_slice) {
            None => Ok(None),
            Some([only]) => Ok(Some(only)),
            Some(_) => Err(BrokenMask::Ambiguous),
        }
    }

    fn unmask(&self, text: &str, own: Vec<(String, String)>) -> Result<String, BrokenMask> {
        let mut restored = String::new();
        let mut rest = text;
        while let Some((before, from_mark)) = rest.find(['‹', '›']).and_then(|start| rest.split_at_checked(start)) {
            let end = from_mark.find('›').map_or(from_mark.len(), |at| at + '›'.len_utf8());
            let (mark, after) = from_mark.split_at(end);
            restored.push_str(before);
            if let Some((_, secret)) = own.iter().find(|(token, _)| token == mark) {
                restored.push_str(secret);
            } else if let Some(value) = self.meaning(mark)? {
                restored.push_str(&crate::json::plain(value));
            } else if self.original_text.contains(['‹', '›']) && !mark.contains(MASK_OPENING)
                || self.original_text.contains(mark)
            {
                // These values have such quotation marks of their own.
                restored.push_str(mark);
            } else {
                return Err(BrokenMask::Partial);
            }
            rest = after;
        }
        Ok(restored + rest)
    }
}

fn items(shown: Shown) -> Vec<Shown> {
    let real = shown.real.as_array().into_iter().flatten();
    real.zip(shown.masked.as_array().into_iter().flatten()).map(|(real, masked)| Shown { real, masked }).collect()
}

/// For each edited item, the item that it was: the same one, else one of the same name, else the next that is left.
fn pair_items<'a>(before: &[Shown<'a>], edited: &[Value]) -> Vec<Option<Shown<'a>>> {
    let tests: [fn(&Value, &Value) -> bool; 3] =
        [same, |old, new| old.get("name").is_some() && old.get("name") == new.get("name"), |_, _| true];
    let mut unpaired: Vec<Option<Shown>> = before.iter().copied().map(Some).collect();
    let mut partners = vec![None; edited.len()];
    // Two items can look alike, so one that has not moved is first taken for itself.
    for ((partner, item), old) in partners.iter_mut().zip(edited).zip(&mut unpaired) {
        *partner = old.take_if(|old| same(old.masked, item));
    }
    for is_partner in tests {
        for (partner, item) in partners.iter_mut().zip(edited).filter(|(partner, _)| partner.is_none()) {
            *partner = unpaired.iter_mut().find_map(|old| old.take_if(|old| is_partner(old.masked, item)));
        }
    }
    partners
}
