//! Flux's substitution of `${name}` in the text of a built object, with the forms that it takes from the shell.

use std::collections::BTreeMap;

use anyhow::{Context as _, bail};

use crate::text::matches_glob;

pub fn substitute(text: &str, variables: &BTreeMap<String, String>) -> anyhow::Result<String> {
    let mut result = String::new();
    let mut rest = text;
    while let Some((before, after)) = rest.split_once('$') {
        result += before;
        if let Some(inside) = after.strip_prefix('{') {
            let (expression, after) = up_to_closing_brace(inside).context("a `${` is never closed")?;
            result += &evaluate(expression, variables)?;
            rest = after;
        } else {
            // `$$` stands for one dollar sign, and `$name` is left alone.
            result.push('$');
            rest = after.strip_prefix('$').unwrap_or(after);
        }
    }
    Ok(result + rest)
}

fn up_to_closing_brace(text: &str) -> Option<(&str, &str)> {
    let mut depth = 0;
    for (index, character) in text.char_indices() {
        match character {
            '{' if text.get(..index)?.ends_with('$') => depth += 1,
            '}' if depth > 0 => depth -= 1,
            '}' => return Some((text.get(..index)?, text.get(index + 1..)?)),
            _ => {}
        }
    }
    None
}

fn evaluate(expression: &str, variables: &BTreeMap<String, String>) -> anyhow::Result<String> {
    let value_of = |name: &str| variables.get(name).map_or("", String::as_str);
    if let Some(name) = expression.strip_prefix('#') {
        return Ok(value_of(name).len().to_string());
    }
    let name_ends = expression.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(expression.len());
    let (name, operation) = expression.split_at(name_ends);
    let value = value_of(name);
    let operators = ["//", "/#", "/%", "/", ":=", ":-", "=", "##", "#", "%%", "%", "^^", "^", ",,", ",", ":", ""];
    let operator = operators.into_iter().find(|operator| operation.starts_with(operator)).unwrap_or_default();
    let argument = substitute(operation.get(operator.len()..).unwrap_or_default(), variables)?;
    let (old, new) = argument.split_once('/').unwrap_or((&argument, ""));
    let result = match operator {
        "" if argument.is_empty() && !name.is_empty() => Some(value.into()),
        ":=" | ":-" | "=" => Some(if value.is_empty() { argument.clone() } else { value.into() }),
        "^^" => Some(value.to_uppercase()),
        ",," => Some(value.to_lowercase()),
        "^" => Some(change_first(value, str::to_uppercase)),
        "," => Some(change_first(value, str::to_lowercase)),
        "//" => Some(value.replace(old, new)),
        "/" => Some(value.replacen(old, new, 1)),
        "/#" => Some(value.strip_prefix(old).map_or(value.into(), |rest| format!("{new}{rest}"))),
        "/%" => Some(value.strip_suffix(old).map_or(value.into(), |rest| format!("{rest}{new}"))),
        "#" | "##" | "%" | "%%" if !argument.contains(['?', '[']) => Some(trim(value, operator, &argument).into()),
        ":" => substring(value, &argument),
        _ => None,
    };
    match result {
        Some(result) => Ok(result),
        None => bail!("hrtop cannot substitute `${{{expression}}}`"),
    }
}

fn change_first(value: &str, change: fn(&str) -> String) -> String {
    let (first, rest) = value.split_at(value.chars().next().map_or(0, char::len_utf8));
    change(first) + rest
}

/// `#` removes the shortest prefix that matches and `##` the longest. `%` and `%%` do the same with a suffix.
fn trim<'a>(value: &'a str, operator: &str, pattern: &str) -> &'a str {
    let mut splits = (0..=value.len()).filter_map(|index| value.split_at_checked(index));
    let has_prefix = |(prefix, _): &(&str, &str)| matches_glob(pattern, prefix);
    let has_suffix = |(_, suffix): &(&str, &str)| matches_glob(pattern, suffix);
    let rest = match operator {
        "#" => splits.find(has_prefix).map(|(_, rest)| rest),
        "##" => splits.rfind(has_prefix).map(|(_, rest)| rest),
        "%" => splits.rfind(has_suffix).map(|(rest, _)| rest),
        _ => splits.find(has_suffix).map(|(rest, _)| rest),
    };
    rest.unwrap_or(value)
}

/// `range` is `position` or `position:length`.
fn substring(value: &str, range: &str) -> Option<String> {
    let (position, length) = range.split_once(':').map_or((range, None), |(position, length)| (position, Some(length)));
    let rest = value.chars().skip(position.parse().ok()?);
    match length {
        Some(length) => Some(rest.take(length.parse().ok()?).collect()),
        None => Some(rest.collect()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_form_gives_what_the_controller_gives() {
        let variables = BTreeMap::from([("a".into(), "eu.prod.x".into())]);
        for (text, expected) in [
            ("${a} ${b}!", "eu.prod.x !"),
            ("$a $${a} $$", "$a ${a} $"),
            ("${b:=1} ${a:=1} ${b:-${a}}", "1 eu.prod.x eu.prod.x"),
            ("${a^^} ${a^} ${#a}", "EU.PROD.X Eu.prod.x 9"),
            ("${a/./-} ${a//./-} ${a/#eu/us}", "eu-prod.x eu-prod-x us.prod.x"),
            ("${a#*.} ${a##*.} ${a%.*} ${a%%.*}", "prod.x x eu.prod eu"),
            ("${a:3} ${a:3:4}", "prod.x prod"),
        ] {
            assert_eq!(substitute(text, &variables).unwrap(), expected, "{text}");
        }
        for text in ["${a", "${}", "${a:?no}", "${a.b}"] {
            assert!(substitute(text, &variables).is_err(), "{text}");
        }
    }
}
