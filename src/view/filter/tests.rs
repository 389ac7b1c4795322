use super::Filter;
use super::version::VersionTest;

#[test]
fn versions_compare_as_numbers() {
    for (version, test, holds) in [
        ("1.10.0", ">1.9.0", true),
        ("1.2.9", "<1.3", true),
        ("1.2.9", "<=1.2", true),
        ("1.2.9", ">1.2", false),
        ("v2.0.1", "=2", true),
        ("2.0.0-rc.1", "<2.0.0", true),
        ("2.0.0+a78b4e4", "=2.0.0", true),
        ("2.0.1", "!=2.0.0", true),
        ("", "<9", false),
    ] {
        assert_eq!(VersionTest::parse(test).unwrap().accepts(version), holds, "{version} {test}");
    }
}

#[test]
fn a_bad_expression_says_what_is_wrong() {
    for (text, expected) in [
        ("imgae:web", "`imgae:` is not a field"),
        ("state:dwon", "`dwon` is not a state"),
        ("image:", "needs a value"),
        ("chart:web<soon", "needs a version"),
        ("chart:web<", "needs a version"),
        ("web<2", "chart:redis<20.1"),
        ("web |", "each side"),
        ("! web", "right after"),
        ("(a|b)", "means nothing here"),
    ] {
        let message = text.parse::<Filter>().unwrap_err();
        assert!(message.contains(expected), "{text}: {message}");
    }
}

#[test]
fn spaces_around_a_bar_and_case_do_not_matter() {
    assert_eq!("Web | !db  shop".parse::<Filter>(), "web|!db shop".parse());
}
