//! Reads `corpus.txt`, the examples that test the rules.

use serde_json::Value;

/// A made-up credential for the examples.
pub const SECRET: &str = "Zq9xK2mVw7Lp4Tn8";

/// The documents in which this secret must be hidden.
pub fn to_hide(secret: &str) -> Vec<Value> {
    examples("hide ", secret)
}

/// The documents in which nothing may be hidden.
pub fn to_show() -> Vec<Value> {
    examples("show ", "")
}

fn examples(mark: &str, secret: &str) -> Vec<Value> {
    let mut documents = Vec::new();
    for line in include_str!("corpus.txt").lines().filter_map(|line| line.strip_prefix(mark)) {
        let line = line.replace('¦', "").replace('§', secret);
        documents.push(match line.strip_prefix("json ") {
            Some(json) => serde_json::from_str(json).unwrap_or_else(|error| panic!("{line}: {error}")),
            None => Value::from(line.replace('⏎', "\n")),
        });
    }
    assert!(!documents.is_empty());
    documents
}
