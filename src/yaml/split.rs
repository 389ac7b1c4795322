//! Cuts a stream into documents the way Kubernetes does, so that one bad document does not spoil the others.

/// The text of one document in a stream.
pub struct DocumentText<'a> {
    /// How many lines of the stream come before it.
    pub lines_before: usize,
    pub text: &'a str,
}

/// Blank documents are left out.
pub fn split(stream: &str) -> Vec<DocumentText<'_>> {
    let mut documents = Vec::new();
    let mut lines_before = 0;
    let mut start = 0;
    let mut end = 0;
    for (index, line) in stream.split_inclusive('\n').enumerate() {
        if is_separator(line) {
            documents.push(DocumentText { lines_before, text: stream.get(start..end).unwrap_or_default() });
            lines_before = index + 1;
            start = end + line.len();
        }
        end += line.len();
    }
    documents.push(DocumentText { lines_before, text: stream.get(start..).unwrap_or_default() });
    documents.retain(|document| !document.text.trim().is_empty());
    documents
}

fn is_separator(line: &str) -> bool {
    let Some(rest) = line.strip_prefix("---") else { return false };
    let rest = rest.trim_start();
    rest.is_empty() || rest.starts_with('#')
}
