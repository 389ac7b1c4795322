//! What the words in a condition, a reason or a phase mean. Controllers agree on little else.

/// Worst first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Meaning {
    Failure,
    Pause,
    /// Something good is denied, as in `NotReady`, and nothing says why.
    Lack,
    Progress,
    Success,
}

/// A word that ends in `*` stands for all that begin with it.
const VOCABULARY: [(Meaning, &str); 5] = [
    (
        Meaning::Failure,
        "fail failed failing failure failures err error errors errored fatal faulted broken degraded unhealthy \
         invalid misconfigured crash* abort* reject* denied refused forbidden unauthori* unreachable exceeded \
         timeout timedout expired lost stalled stuck corrupt* conflict* unable cannot unrecoverable unschedulable \
         insufficient unsupported critical exception backoff red",
    ),
    (Meaning::Pause, "paused suspended hibernat* stopped disabled"),
    (Meaning::Lack, "unavailable unready missing disconnected offline down warn warning yellow"),
    (
        Meaning::Progress,
        "pending progress progressing inprogress creating provisioning initializing initialising starting updating \
         upgrading reconciling deploying installing issuing waiting applying scaling restarting restoring \
         bootstrapping preparing processing syncing rolling migrating configuring deleting terminating stopping \
         queued building pulling",
    ),
    (
        Meaning::Success,
        "ready available healthy running succeeded success successful successfully complete completed finished \
         done active bound deployed installed established synced synchronized reconciled provisioned applied \
         accepted admitted programmed resolved valid connected online operational created exists initialized \
         found green ok",
    ),
];

/// The worst meaning among the words of `CamelCase`, `SNAKE_CASE` or a sentence.
pub fn meaning_of(text: &str) -> Option<Meaning> {
    let words = split(text);
    let mut meanings = Vec::new();
    let mut is_negated = false;
    for (index, word) in words.iter().enumerate() {
        let next = words.get(index + 1).map(String::as_str);
        let meaning = match (word.as_str(), next) {
            ("no" | "not" | "non" | "without", _) => {
                is_negated = true;
                continue;
            }
            ("timed", Some("out")) | ("back", Some("off")) => Some(Meaning::Failure),
            // These name a feature or a setting.
            ("fail" | "failure", Some("over" | "domain" | "domains" | "policy")) => None,
            _ => meaning_of_word(word),
        };
        meanings.extend(match meaning {
            Some(Meaning::Success) if is_negated => Some(Meaning::Lack),
            Some(_) if is_negated => return None,
            meaning => meaning,
        });
    }
    meanings.into_iter().min()
}

fn meaning_of_word(word: &str) -> Option<Meaning> {
    let fits = |known: &str| known.strip_suffix('*').map_or(known == word, |stem| word.starts_with(stem));
    VOCABULARY.iter().find(|(_, known)| known.split(' ').any(fits)).map(|(meaning, _)| *meaning)
}

fn split(text: &str) -> Vec<String> {
    let letters: Vec<char> = text.chars().collect();
    let mut spaced = String::new();
    let mut previous = ' ';
    for (index, &letter) in letters.iter().enumerate() {
        let ends_acronym = letters.get(index + 1).is_some_and(|next| next.is_lowercase());
        if letter.is_uppercase() && (previous.is_lowercase() || ends_acronym) {
            spaced.push(' ');
        }
        spaced.push(if letter.is_alphabetic() { letter.to_ascii_lowercase() } else { ' ' });
        previous = letter;
    }
    spaced.split_whitespace().map(str::to_owned).collect()
}

#[cfg(test)]
mod tests {
    use super::Meaning::*;
    use super::*;

    #[test]
    fn words_are_read_in_any_spelling_and_with_their_negation() {
        for (text, expected) in [
            ("SecretSyncedError", Some(Failure)),
            ("HEALTH_ERR", Some(Failure)),
            ("DNSError", Some(Failure)),
            ("the request timed out", Some(Failure)),
            ("ClusterIsNotReady", Some(Lack)),
            ("TokenNotFound", Some(Lack)),
            ("Cluster in healthy state", Some(Success)),
            ("FailoverReady", Some(Success)),
            ("Provisioning", Some(Progress)),
            ("NoErrorsFound", None),
            ("NoConflicts", None),
            ("Registered", None),
        ] {
            assert_eq!(meaning_of(text), expected, "{text}");
        }
    }
}
