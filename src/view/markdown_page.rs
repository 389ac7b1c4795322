//! Lays a hand-over's Markdown out as a page, so that what is read and what is copied cannot differ.

use pulldown_cmark::{CodeBlockKind, Event, HeadingLevel, Options, Parser, Tag, TagEnd};

use super::page::Page;
use crate::text::{Line, Tone, table};

pub fn markdown_page(markdown: &str) -> Page {
    let mut layout = Layout::default();
    for event in Parser::new_ext(markdown, Options::ENABLE_TABLES) {
        match event {
            Event::Start(tag) => layout.start(tag),
            Event::End(tag) => layout.end(tag),
            Event::Text(text) if layout.block.is_some() => layout.add_block(&text),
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
    lists: usize,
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
            Tag::Paragraph | Tag::Table(_) if self.lists == 0 => self.separate(),
            Tag::CodeBlock(kind) => self.block = Some(kind == CodeBlockKind::Fenced("diff".into())),
            Tag::List(_) => {
                self.end_line();
                self.lists += 1;
            }
            Tag::Item => self.line = Line::indent(2 * self.lists.saturating_sub(1)).and(Tone::Dim, "· ").hanging(),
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
            TagEnd::List(_) => self.lists = self.lists.saturating_sub(1),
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
