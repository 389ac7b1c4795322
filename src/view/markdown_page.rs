//! Lays Markdown out as a page, so that what is read and what is copied cannot differ.

use pulldown_cmark::{CodeBlockKind, Event, HeadingLevel, Options, Parser, Tag, TagEnd};

use super::page::Page;
use crate::text::{Line, Tone, table};

/// In a report, code is text from the cluster, and looks like any other.
pub fn markdown_page(markdown: &str) -> Page {
    lay_out(markdown, None)
}

/// In the manual, code is a name to look for.
pub fn manual_page(markdown: &str) -> Page {
    lay_out(markdown, Some(Tone::Key))
}

fn lay_out(markdown: &str, tone_of_code: Option<Tone>) -> Page {
    let mut layout = Layout { page: Page::verbatim(), ..Layout::default() };
    for event in Parser::new_ext(markdown, Options::ENABLE_TABLES) {
        match event {
            Event::Start(tag) => layout.start(tag),
            Event::End(tag) => layout.end(tag),
            Event::Text(text) if layout.block.is_some() => layout.add_block(&text),
            Event::Code(text) if let Some(tone) = tone_of_code => {
                layout.line = std::mem::take(&mut layout.line).and(tone, &text)
            }
            Event::Text(text) | Event::Code(text) => layout.add(&text),
            Event::SoftBreak => layout.add(" "),
            _ => {}
        }
    }
    layout.page.source = Some(markdown.into());
    layout.page
}

#[derive(Default)]
struct Layout {
    page: Page,
    /// The line or the cell that is being filled.
    line: Line,
    /// The innermost comes last.
    tones: Vec<Tone>,
    /// The open lists, each with the number of its next item if it counts them.
    lists: Vec<Option<u64>>,
    rows: Vec<Vec<Line>>,
    /// Within a block of code, whether that is a diff.
    block: Option<bool>,
}

impl Layout {
    fn start(&mut self, tag: Tag) {
        match tag {
            Tag::Heading { level, .. } => {
                self.separate();
                self.tones.push(if level == HeadingLevel::H2 { Tone::Accent } else { Tone::Strong });
            }
            Tag::Paragraph | Tag::Table(_) if self.lists.is_empty() => self.separate(),
            Tag::CodeBlock(kind) => self.block = Some(kind == CodeBlockKind::Fenced("diff".into())),
            Tag::List(first) => {
                self.end_line();
                self.lists.push(first);
            }
            Tag::Item => {
                let number = self.lists.last_mut().and_then(|next| next.replace((*next)? + 1));
                let mark = number.map_or("· ".into(), |number| format!("{number}. "));
                self.line = Line::indent(2 * self.lists.len().saturating_sub(1)).and(Tone::Dim, mark).hanging();
            }
            Tag::Strong => self.tones.push(Tone::Strong),
            Tag::TableHead => {
                self.tones.push(Tone::Dim);
                self.rows.push(Vec::new());
            }
            Tag::TableRow => self.rows.push(Vec::new()),
            _ => {}
        }
    }

    fn end(&mut self, tag: TagEnd) {
        if matches!(tag, TagEnd::Heading(_) | TagEnd::Strong | TagEnd::TableHead) {
            self.tones.pop();
        }
        match tag {
            TagEnd::Heading(_) | TagEnd::Paragraph | TagEnd::Item => self.end_line(),
            TagEnd::List(_) => {
                self.lists.pop();
            }
            TagEnd::CodeBlock => self.block = None,
            TagEnd::TableCell => {
                self.rows.last_mut().into_iter().for_each(|row| row.push(std::mem::take(&mut self.line)))
            }
            TagEnd::Table => self.page.lines.extend(table(std::mem::take(&mut self.rows), 0)),
            _ => {}
        }
    }

    fn add(&mut self, text: &str) {
        self.line = std::mem::take(&mut self.line).and(self.tones.last().copied().unwrap_or_default(), text);
    }

    fn add_block(&mut self, text: &str) {
        for line in text.lines() {
            let tone = match line.chars().next().filter(|_| self.block == Some(true)) {
                Some('-') => Tone::Bad,
                Some('+') => Tone::Good,
                _ => Tone::Dim,
            };
            self.page.push(Line::indent(2).and(tone, line));
        }
    }

    fn end_line(&mut self) {
        let line = std::mem::take(&mut self.line);
        if !line.spans.is_empty() {
            self.page.push(line);
        }
    }

    fn separate(&mut self) {
        if !self.page.lines.is_empty() {
            self.page.push_blank();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::view::markdown::{block, cell, code};

    #[test]
    fn the_page_has_the_text_without_the_marks_and_keeps_the_source() {
        let odd = "a | `b` **c** <i>[d](e)";
        let diff = block("diff", &[Line::plain("- ``` # x")]);
        let markdown = format!(
            "# Title\n\n- **Held:** {}\n  - more\n\n| A | B |\n|---|---|\n| {} | 2 |\n\n{diff}\n",
            code(odd),
            cell(odd)
        );
        let page = markdown_page(&markdown);
        let lines = Vec::from_iter(page.lines.iter().map(Line::text));
        let row = format!("{odd}  2");
        assert_eq!(
            lines,
            ["Title", &format!("· Held: {odd}"), "  · more", "", &format!("{:<25}B", "A"), &row, "  - ``` # x"]
        );
        assert_eq!(page.source, Some(markdown));
    }
}
