//! Finds the words of a text that are not plainly ordinary, and so could be a credential.
//!
//! `patterns` says what is surely a secret. This says what is surely none, for text whose source cannot be known.

use std::collections::HashSet;
use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

use super::ordinary;
use crate::text::pattern;

/// What lies between spaces, without the quotes and the punctuation around it.
static WORD: LazyLock<Regex> = LazyLock::new(|| pattern(r"[A-Za-z0-9]\S*[A-Za-z0-9]"));
/// What lies between spaces, quotes and brackets.
static CHUNK: LazyLock<Regex> = LazyLock::new(|| pattern(r#"[^\s"'`()\[\]{}<>,;\\|‹›]+"#));
/// The parts of a URL, a path or an assignment.
static PIECE: LazyLock<Regex> = LazyLock::new(|| pattern(r"[^=:/@&?]+"));
static RUN: LazyLock<Regex> = LazyLock::new(|| pattern("[A-Za-z0-9]+"));
static SYMBOL_IN_WORD: LazyLock<Regex> = LazyLock::new(|| pattern(r"^[^$%^]*[A-Za-z0-9][!#$%^*~]+[A-Za-z0-9]"));

/// Any other UUID may be a token. The kubelet calls a pod `name_namespace(uid)`.
static OBJECT_UID: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#"(?:_[a-z0-9-]+\(|(?:uid|UID)[":= ]+)([0-9a-f]{8}-[0-9a-f-]{27})[)", ]"#));

/// Things that look random, and that say by their form what they are.
const ORDINARY_FORMS: [&str; 10] = [
    // A digest or a commit, with its algorithm or its branch.
    r"(sha(1|256|384|512)[:-]|(containerd|cri-o|docker)://)[0-9a-f]{7,}",
    r"(sha|git|commit|main|master|dev|release|build)[-.][0-9a-f]{7,40}",
    // An image with its tag.
    r"[a-z0-9.-]+(:[0-9]+)?(/[a-z0-9._-]+)+:[a-z0-9][a-z0-9._-]*",
    // A version.
    r"v?[0-9]{1,4}(\.[0-9]{1,14})+([-+_.]?[a-z0-9]+|[-.][A-Z]{1,8}[0-9]*)*",
    // A host.
    r"([a-z0-9-]+\.)+([a-z]{2}|com|net|org|edu|gov|info|dev|app|cloud|local|internal|svc|lan|arpa|example|test)",
    // A time.
    r"[0-9]{4}-[0-9]{2}-[0-9]{2}T[0-9:.-]+Z?",
    // A network address.
    r"([0-9a-fA-F]{0,4}:){3,7}[0-9a-fA-F]{1,4}",
    // The name of a volume or of something in a cloud.
    r"(pvc|vol|snap|fs|i|ami|sg|subnet|vpc|eni|eipalloc)-[0-9a-f-]{8,}",
    r"arn:aws[a-z-]*:[A-Za-z0-9:/_.*-]+",
    // A folder that Go has made for a moment.
    r"tmp/[a-z-]+[0-9]+",
];
static ORDINARY_FORM: LazyLock<Regex> =
    LazyLock::new(|| pattern(&format!(r"(?-u:\b)({})(?-u:\b)", ORDINARY_FORMS.join("|"))));

/// Kubernetes and kustomize end generated names in these, which spell no word.
const SUFFIX_LETTERS: &str = "bcdfghjklmnpqrstvwxz2456789";
const SHORT_COMMIT: usize = 7;

/// They may overlap, and are in no order.
pub fn find(text: &str) -> Vec<Range<usize>> {
    let mut found = Vec::new();
    for word in WORD.find_iter(text).filter(|word| is_jumble(word.as_str())) {
        found.push(word.range());
    }
    let uids: HashSet<usize> = OBJECT_UID.captures_iter(text).filter_map(|uid| Some(uid.get(1)?.start())).collect();
    for chunk in CHUNK.find_iter(text).filter(|chunk| !uids.contains(&chunk.start())) {
        if let Some(odd) = odd_part(chunk.as_str()) {
            found.push(chunk.start() + odd.start..chunk.start() + odd.end);
        }
    }
    found
}

/// Whether it is nothing but a host, a version, an image or the like.
pub fn has_ordinary_form(text: &str) -> bool {
    ORDINARY_FORM.find(text).is_some_and(|form| form.len() == text.len())
}

/// From the first odd piece to the last, because a password can hold a slash or a colon.
fn odd_part(chunk: &str) -> Option<Range<usize>> {
    let chunk = chunk.trim_end_matches(['.', ':']);
    let mut odd = PIECE.find_iter(chunk).filter(|piece| is_odd(piece.as_str())).peekable();
    odd.peek()?;
    let forms: Vec<Range<usize>> = ORDINARY_FORM.find_iter(chunk).map(|form| form.range()).collect();
    // The forms are in order, so that a long chunk takes no quadratic time.
    let is_in_form = |piece: &Range<usize>| {
        let form = forms.get(forms.partition_point(|form| form.end < piece.end));
        form.is_some_and(|form| form.start <= piece.start)
    };
    odd.map(|piece| piece.range()).filter(|piece| !is_in_form(piece)).reduce(|first, last| first.start..last.end)
}

fn is_odd(piece: &str) -> bool {
    let is_mixed = |run: &str| run.contains(char::is_alphabetic) && run.contains(|c: char| c.is_ascii_digit());
    let mut mixed_runs = 0;
    for run in RUN.find_iter(piece) {
        let is_suffix =
            piece.get(..run.start()).is_some_and(|before| before.ends_with('-')) && is_generated(run.as_str());
        if !is_suffix && !is_plain(run.as_str()) {
            return true;
        }
        mixed_runs += usize::from(!is_suffix && is_mixed(run.as_str()));
    }
    // A licence key is made of short groups, each of which could be a name.
    mixed_runs >= 3 || SYMBOL_IN_WORD.is_match(piece) || is_passphrase(piece)
}

/// Three or more unknown words, and few others. Names are made of the words of their trade.
fn is_passphrase(piece: &str) -> bool {
    let words: Vec<&str> = piece.split(['-', '_', '.', '+']).collect();
    let is_unknown = |word: &&str| {
        let after_capital = word.strip_prefix(|c: char| c.is_ascii_uppercase()).unwrap_or(word);
        let is_word = word.len() >= 4 && after_capital.bytes().all(|byte| byte.is_ascii_lowercase());
        is_word && !is_generated(word) && !ordinary::has_known_word(word)
    };
    words.len() >= 3 && words.iter().copied().filter(is_unknown).count() >= (words.len() - 1).max(3)
}

/// A generated password whose punctuation cuts it into pieces that are each too short to look odd.
fn is_jumble(word: &str) -> bool {
    let cuts = word.matches(['"', '\'', '`', '(', ')', '[', ']', '{', '}', '<', '>', ',', ';', '\\', '|', '&', '?']);
    let is_code = || word.contains("\":") || word.contains("\",") || ordinary::has_known_word(word);
    (8..=64).contains(&word.len()) && cuts.count() > 0 && ordinary::mixes_classes(word) && !is_code()
}

fn is_generated(run: &str) -> bool {
    (5..=10).contains(&run.len()) && run.chars().all(|c| SUFFIX_LETTERS.contains(c))
}

/// Whether a run of letters and digits reads as a word, a name from a program or a number.
fn is_plain(run: &str) -> bool {
    let words: Vec<&str> = run.split(|c: char| c.is_ascii_digit()).filter(|word| !word.is_empty()).collect();
    match words.as_slice() {
        _ if run.len() <= 3 => true,
        [] => ordinary::is_plain_number(run),
        [word] if *word == run => is_spelled(run),
        _ => {
            let is_one_case = !run.contains(char::is_uppercase) || !run.contains(char::is_lowercase);
            let is_commit = run.len() == SHORT_COMMIT && run.chars().all(|c| matches!(c, '0'..='9' | 'a'..='f'));
            run.len() == 4 && is_one_case || is_commit || ordinary::is_measure(run) || is_numbered_name(run, &words)
        }
    }
}

fn is_spelled(word: &str) -> bool {
    let has_vowels = |most_consonants: usize| {
        word.to_ascii_lowercase().split(['a', 'e', 'i', 'o', 'u', 'y']).all(|stretch| stretch.len() <= most_consonants)
    };
    match (word.contains(char::is_lowercase), word.contains(char::is_uppercase)) {
        (true, true) => ordinary::is_identifier(word),
        (true, false) => word.len() < 32 && has_vowels(6),
        // Long runs of capitals are more often keys than words.
        (false, _) => ordinary::is_identifier(word) || word.len() < 24 && has_vowels(3),
    }
}

/// Such as `worker01`, `v1alpha1` or `ipv6Enabled`. A word that is not known, as in `hunter2`, makes a password.
fn is_numbered_name(run: &str, words: &[&str]) -> bool {
    let digits = run.len() - words.iter().map(|word| word.len()).sum::<usize>();
    let is_known = |word: &&str| {
        let has_humps = word.chars().skip(1).any(char::is_uppercase) && word.contains(char::is_lowercase);
        word.len() == 1 || ordinary::is_known_word(word) || has_humps && ordinary::is_identifier(word)
    };
    let has_few_letters = words.iter().filter(|word| word.len() == 1).count() <= 2;
    words.len() <= 3 && digits <= 4 && has_few_letters && words.iter().all(is_known)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn odd_words(text: &str) -> Vec<&str> {
        find(text).into_iter().map(|range| &text[range]).collect()
    }

    #[test]
    fn what_could_be_a_credential_is_found_and_nothing_around_it() {
        for secret in [
            "Zq9xK2mVw7",
            "hunter2",
            "admin123",
            "Summer2024!",
            "pa$$word",
            "731946820455",
            "9f3a7c1e5b2d8a46",
            "550e8400-e29b-41d4-a716-446655440000",
            "AB12-CD34-EF56",
            "xkqzvbwprt",
            "OTTERharbour",
            "kQ3v/9zXw+aB1c",
            "tangerine-hammock-glacier",
        ] {
            for place in ["§", "cannot use §.", "--login=§", "https://db.example.com/§?a=b", "{\"a\": \"§\"}"] {
                assert_eq!(odd_words(&place.replace('§', secret)), [secret], "{place}");
            }
        }
    }

    #[test]
    fn a_password_that_is_full_of_punctuation_is_found_whole() {
        for secret in ["q7\"Rv\\2&Lm<x", "q7R;v2,Lm|9x", "q7'Rv(2Lm)x"] {
            assert_eq!(odd_words(&format!("got \"{secret}\".")), [secret]);
        }
    }

    #[test]
    fn what_people_came_to_see_is_ordinary() {
        let digest = format!("ghcr.io/shop/web:main-3fa19c0-1700000000@sha256:{}", "3f9c".repeat(16));
        for text in [
            &digest,
            "sha-3f9c2ab 1.4.2-alpine3.19 v2.1.0-rc.1+k3s1 main@sha1:0ccc48d9f3a7c1e5b2d8a469f3a7c1e5b2d8a461",
            "mydb.c9akciq32x.us-east-1.rds.amazonaws.com:5432 10.42.0.0/16 fd00:10:244::1a2b worker01",
            "Pod/web-7d9f8c6b5-x2x9z: ImagePullBackOff after 5m0s, pvc-550e8400-e29b-41d4-a716-446655440000",
            "app.kubernetes.io/name=web,tier in (front) 512Mi 1073741824 250m -Xmx512m x86_64 networking.k8s.io/v1beta1",
            "ledger-bcdfghjklm-2jtsx_shop ledger-bcdfghjklm-npqrs",
            "web-0_shop(898387e5-f3f6-4eff-a5ef-ccddc18d6ca7) on m6i.2xlarge",
            "stat /tmp/kustomization-1234567890/apps: no such file at 2026-01-02T03:04:05Z",
            "proxy_set_header Host $host$request_uri; %Y%m%d ^/api/.*$ */5 * * * *",
        ] {
            assert_eq!(odd_words(text), [""; 0]);
        }
    }
}
