//! Flux's substitution of `${name}` in the text of a built object. It has the shell's forms, but not all their meanings.

use std::collections::{BTreeMap, BTreeSet};

use regex::Regex;

const MOST_NESTING: usize = 100;
/// A longer operator comes before the shorter one that begins it.
const OPERATORS: [&str; 20] =
    ["//", "/#", "/%", "/", ":=", ":-", ":?", ":+", "=", "##", "#", "%%", "%", "^^", ",,", "^,", ",^", "^", ",", ":"];

#[derive(Default)]
pub struct Substituted {
    pub text: String,
    /// The names of the variables in the text.
    pub used: BTreeSet<String>,
    /// Those among them that have neither a value nor a default.
    pub unset: BTreeSet<String>,
    /// Each variable whose value an expression has changed, with the result.
    pub altered: Vec<(String, String)>,
}

/// An error names no more than a variable, because the text may be a Secret's.
pub fn substitute(text: &str, variables: &BTreeMap<String, String>) -> Result<Substituted, String> {
    let mut reader = Reader { rest: text, variables, found: Substituted::default(), depth: 0 };
    let mut result = String::new();
    while let Some((before, after)) = reader.rest.split_once('$') {
        result += before;
        reader.rest = after;
        if reader.take("{") {
            let name = reader.name_ahead();
            result += &reader.expression().ok_or_else(|| format!("Flux cannot read what begins with `${{{name}`"))?;
        } else {
            // `$$` stands for one dollar sign, and `$name` is left alone.
            result.push('$');
            reader.take("$");
        }
    }
    Ok(Substituted { text: result + reader.rest, ..reader.found })
}

struct Reader<'a> {
    rest: &'a str,
    variables: &'a BTreeMap<String, String>,
    found: Substituted,
    depth: usize,
}

impl<'a> Reader<'a> {
    fn take(&mut self, start: &str) -> bool {
        self.rest.strip_prefix(start).map(|rest| self.rest = rest).is_some()
    }

    fn name_ahead(&self) -> &'a str {
        self.rest.split(|c: char| !c.is_alphanumeric() && c != '_').next().unwrap_or_default()
    }

    /// Reads from after a `${` to after its `}`.
    fn expression(&mut self) -> Option<String> {
        let is_length = self.take("#");
        let name = self.name_ahead();
        if name.is_empty() || self.depth > MOST_NESTING {
            return None;
        }
        self.take(name);
        let operator = OPERATORS.into_iter().find(|operator| !is_length && self.take(operator)).unwrap_or_default();
        let has_default = matches!(operator, "=" | ":=" | ":-" | ":?" | ":+");
        self.found.used.insert(name.into());
        if !has_default && !self.variables.contains_key(name) {
            self.found.unset.insert(name.into());
        }
        let value = self.variables.get(name).map_or("", String::as_str);
        let result = match operator {
            _ if is_length => value.len().to_string(),
            _ if has_default => self.default().map(|default| if value.is_empty() { default } else { value.into() })?,
            "^^" => value.to_uppercase(),
            ",," => value.to_lowercase(),
            "^" => change_first(value, str::to_uppercase),
            "," => change_first(value, str::to_lowercase),
            "/" | "//" | "/#" | "/%" => self.replaced(value, operator)?,
            "#" | "##" | "%" | "%%" => trim(value, operator, &self.argument(&['}'], false)?).into(),
            ":" => self.substring(value)?,
            _ => value.into(),
        };
        if !has_default && !is_length && result != value {
            self.found.altered.push((name.into(), result.clone()));
        }
        self.take("}").then_some(result)
    }

    /// One expression, or else some text up to a stop or an expression.
    fn argument(&mut self, stops: &[char], has_escapes: bool) -> Option<String> {
        if self.take("${") {
            self.depth += 1;
            let value = self.expression();
            self.depth -= 1;
            return value;
        }
        let mut text = String::new();
        while !self.rest.starts_with("${") {
            let is_escaped = has_escapes && ["$$", r"\/", r"\\"].iter().any(|escape| self.rest.starts_with(escape));
            let mut characters = self.rest.chars();
            let next = characters.nth(usize::from(is_escaped))?;
            if !is_escaped && stops.contains(&next) {
                break;
            }
            text.push(next);
            self.rest = characters.as_str();
        }
        (!text.is_empty()).then_some(text)
    }

    fn default(&mut self) -> Option<String> {
        let mut default = String::new();
        while !self.rest.starts_with('}') {
            default += &self.argument(&['}'], false)?;
        }
        Some(default)
    }

    fn replaced(&mut self, value: &str, operator: &str) -> Option<String> {
        let old = self.argument(&['/'], true)?;
        self.rest = self.rest.strip_prefix('/')?.trim_start_matches('/');
        let new = if self.rest.starts_with('}') { None } else { Some(self.argument(&['}'], true)?) };
        let replaced = match (operator, new) {
            ("//", new) => Some(value.replace(&old, &new.unwrap_or_default())),
            ("/", new) => Some(value.replacen(&old, &new.unwrap_or_default(), 1)),
            ("/#", Some(new)) => value.strip_prefix(&old).map(|rest| format!("{new}{rest}")),
            (_, Some(new)) => value.strip_suffix(&old).map(|rest| format!("{rest}{new}")),
            (_, None) => None,
        };
        Some(replaced.unwrap_or_else(|| value.into()))
    }

    /// It counts bytes, and a position or a length that is no number leaves the value whole.
    fn substring(&mut self, value: &str) -> Option<String> {
        let position = self.argument(&[':', '}'], false)?;
        let length = if self.take(":") { self.argument(&['}'], false)?.parse() } else { Ok(usize::MAX) };
        let (Ok(position), Ok(length)) = (position.parse::<isize>(), length) else { return Some(value.into()) };
        let start = usize::try_from(position).unwrap_or(value.len().saturating_add_signed(position));
        Some(String::from_utf8_lossy(&Vec::from_iter(value.bytes().skip(start).take(length))).into_owned())
    }
}

fn change_first(value: &str, change: fn(&str) -> String) -> String {
    let (first, rest) = value.split_at(value.chars().next().map_or(0, char::len_utf8));
    change(first) + rest
}

/// `#` removes the shortest prefix that matches and `##` the longest. `%` and `%%` do the same with a suffix.
fn trim<'a>(value: &'a str, operator: &str, pattern: &str) -> &'a str {
    let is_suffix = operator.starts_with('%');
    // Flux matches a suffix by reversing the pattern, which spoils its brackets.
    let Some(pattern) = regex_of(pattern).filter(|_| !(is_suffix && pattern.contains('['))) else { return value };
    let splits = (0..=value.len()).filter_map(|index| value.split_at_checked(index));
    let cuts = splits.map(|(start, end)| if is_suffix { (end, start) } else { (start, end) });
    let matching = cuts.filter(|(cut, _)| !cut.is_empty() && pattern.is_match(cut));
    let chosen = if operator.len() == 1 {
        matching.min_by_key(|(cut, _)| cut.len())
    } else {
        matching.max_by_key(|(cut, _)| cut.len())
    };
    chosen.map_or(value, |(_, rest)| rest)
}

fn regex_of(glob: &str) -> Option<Regex> {
    let mut regex = String::new();
    let mut is_in_class = false;
    let mut characters = glob.chars();
    while let Some(character) = characters.next() {
        match (character, is_in_class) {
            ('\\', _) => regex += &regex::escape(&characters.next()?.to_string()),
            ('*', false) => regex += ".*",
            ('?', false) => regex.push('.'),
            ('[', false) | (']' | '^' | '-', true) => {
                is_in_class = character != ']';
                regex.push(character);
            }
            _ => regex += &regex::escape(&character.to_string()),
        }
    }
    Regex::new(&format!("(?s)^{regex}$")).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_form_gives_what_the_controller_gives() {
        let variables = BTreeMap::from([("a".into(), "eu.prod.x".into()), ("p".into(), "feat/x.y".into())]);
        for (text, expected) in [
            ("${a} ${b}!", "eu.prod.x !"),
            ("$a $${a} $$", "$a ${a} $"),
            ("${b:=1} ${a:=1} ${b:-${a}}", "1 eu.prod.x eu.prod.x"),
            ("${a^^} ${a^} ${#a}", "EU.PROD.X Eu.prod.x 9"),
            ("${a/./-} ${a//./-} ${a/#eu/us}", "eu-prod.x eu-prod-x us.prod.x"),
            ("${a#*.} ${a##*.} ${a%.*} ${a%%.*}", "prod.x x eu.prod eu"),
            ("${a:3} ${a:3:4}", "prod.x prod"),
            (r"${p//\//-} ${b:=$$x} ${b:=x$${p}y}", "feat-x.y $$x x$feat/x.yy"),
            ("${a:?need} ${b:?need} ${a:+on} ${b:+on}", "eu.prod.x need eu.prod.x on"),
            ("${a#????} ${a#[a-f]u} ${a%?} ${a#*}", "rod.x .prod.x eu.prod. u.prod.x"),
            ("${a:x} ${a:40} ${a/#eu/} ${a/prod/}", "eu.prod.x  eu.prod.x eu..x"),
        ] {
            assert_eq!(substitute(text, &variables).unwrap().text, expected, "{text}");
        }
        for text in ["${a", "${}", "${a.b}", "${a/x}", "${a#}", "${a#x${p}}", "${a-b}"] {
            assert!(substitute(text, &variables).is_err(), "{text}");
        }
    }

    #[test]
    fn a_variable_with_a_default_need_not_be_set() {
        let found = substitute("${a:=${b}} ${c^^} $${d}", &BTreeMap::new()).unwrap();
        assert_eq!(Vec::from_iter(found.unset), ["b", "c"]);
    }
}
