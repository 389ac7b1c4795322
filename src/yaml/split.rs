//! Cuts a stream into documents the way Kubernetes does, so that one bad document spoils only itself.

pub struct Piece<'a> {
    /// How many lines of the stream come before it.
    pub lines_before: usize,
    pub text: &'a str,
}

pub fn split(stream: &str) -> Vec<Piece<'_>> {
    let mut pieces = Vec::new();
    let (mut start, mut end, mut lines_before) = (0, 0, 0);
    for (number, line) in stream.split_inclusive('\n').enumerate() {
        let is_separator =
            line.strip_prefix("---").map(str::trim_start).is_some_and(|rest| rest.is_empty() || rest.starts_with('#'));
        if is_separator {
            pieces.extend(stream.get(start..end).map(|text| Piece { lines_before, text }));
            (start, lines_before) = (end + line.len(), number + 1);
        }
        end += line.len();
    }
    pieces.extend(stream.get(start..).map(|text| Piece { lines_before, text }));
    pieces.retain(|piece| !piece.text.trim().is_empty());
    pieces
}
