//! Colours, for each theme and for what the terminal can show, and the ASCII stand-ins for glyphs.

use std::collections::HashMap;

use ratatui::buffer::Buffer;
use ratatui::style::{Color, Style};
use serde::Deserialize;
use unicode_segmentation::UnicodeSegmentation;

use crate::config::ThemeName;
use crate::text::Tone;

/// Each of the glyphs on the left is drawn as the character on the right.
const ASCII_STAND_INS: [(&str, &str); 17] = [
    ("─−", "-"),
    ("│┃", "|"),
    ("╭╮╰╯┬┴├┤└✔", "+"),
    ("✖×", "x"),
    ("↻", "@"),
    ("■█", "#"),
    ("‖", "="),
    ("◌○", "o"),
    ("≠", "~"),
    ("▲", "!"),
    ("▼", "v"),
    ("◐", "%"),
    ("●◆•", "*"),
    ("▸→›↳", ">"),
    ("←‹↩", "<"),
    ("…⋯·", "."),
    ("↑↓", "^"),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Colours {
    True,
    Indexed,
    Basic,
    None,
}

impl Colours {
    pub fn of_terminal() -> Self {
        let variable = |name: &str| std::env::var(name).unwrap_or_default();
        let term = variable("TERM");
        if !variable("NO_COLOR").is_empty() || term == "dumb" {
            Self::None
        } else if matches!(variable("COLORTERM").as_str(), "truecolor" | "24bit") {
            Self::True
        } else if term.contains("256") || term.contains("direct") {
            Self::Indexed
        } else {
            Self::Basic
        }
    }

    /// Returns `None` where the terminal's own colour is to stay.
    fn pick(self, shades: &Shades) -> Option<Color> {
        let [true_colour, indexed, basic] = shades;
        let shade = match self {
            Self::True => true_colour,
            Self::Indexed => indexed,
            Self::Basic => basic,
            Self::None => return None,
        };
        shade.parse().ok().filter(|colour| *colour != Color::Reset)
    }

    fn foreground(self, shades: &Shades) -> Style {
        self.pick(shades).map_or(Style::new(), |colour| Style::new().fg(colour))
    }

    fn background(self, shades: &Shades) -> Option<Style> {
        self.pick(shades).map(|colour| Style::new().bg(colour))
    }
}

/// One colour, as a terminal with true colour, 256 colours and 16 colours shows it.
type Shades = [String; 3];

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Palette {
    text: HashMap<Tone, Shades>,
    border: Shades,
    on_tint: Shades,
    selection: Shades,
    added: Shades,
    added_word: Shades,
    removed: Shades,
    removed_word: Shades,
}

/// How a changed line, and the words that changed in it, stand out.
#[derive(Clone, Copy)]
pub struct Tint {
    pub line: Style,
    pub word: Style,
}

#[derive(Clone)]
pub struct Theme {
    tones: HashMap<Tone, Style>,
    pub border: Style,
    pub selection: Style,
    pub added: Tint,
    pub removed: Tint,
    on_tint: Style,
    is_ascii: bool,
}

impl Theme {
    pub fn load(name: ThemeName, colours: Colours, is_ascii: bool) -> anyhow::Result<Self> {
        let text = match name {
            ThemeName::Dark => include_str!("../../assets/themes/dark.yaml"),
            ThemeName::Light => include_str!("../../assets/themes/light.yaml"),
            ThemeName::ColourBlind => include_str!("../../assets/themes/colour-blind.yaml"),
        };
        let palette: Palette = serde_yaml::from_str(text)?;
        let mut tones = HashMap::new();
        for (tone, shades) in &palette.text {
            tones.insert(*tone, colours.foreground(shades));
        }
        tones.insert(Tone::Strong, Style::new().bold());
        if colours == Colours::None {
            tones.insert(Tone::Dim, Style::new().dim());
            tones.insert(Tone::Bad, Style::new().bold());
        }
        let reversed = Style::new().reversed();
        let tint = |line: &Shades, word: &Shades, tone: Tone| Tint {
            line: colours.background(line).or(tones.get(&tone).copied()).unwrap_or_default(),
            word: colours.background(word).unwrap_or(reversed),
        };
        Ok(Self {
            border: colours.foreground(&palette.border),
            selection: colours.background(&palette.selection).unwrap_or(reversed),
            added: tint(&palette.added, &palette.added_word, Tone::Good),
            removed: tint(&palette.removed, &palette.removed_word, Tone::Bad),
            on_tint: colours.foreground(&palette.on_tint),
            tones,
            is_ascii,
        })
    }

    pub fn tone(&self, tone: Tone) -> Style {
        self.tones.get(&tone).copied().unwrap_or_default()
    }

    /// Done to the finished frame, so that nothing that draws has to know about tints or ASCII mode.
    pub fn finish(&self, buffer: &mut Buffer) {
        for cell in &mut buffer.content {
            if cell.bg != Color::Reset && cell.fg == Color::Reset {
                cell.set_style(self.on_tint);
            }
            if self.is_ascii && !cell.symbol().is_ascii() {
                cell.set_symbol(ascii_stand_in(cell.symbol()));
            }
        }
    }

    /// For text that does not go through a frame.
    pub fn in_its_characters(&self, text: &str) -> String {
        text.graphemes(true).map(|it| if self.is_ascii && !it.is_ascii() { ascii_stand_in(it) } else { it }).collect()
    }
}

fn ascii_stand_in(glyph: &str) -> &'static str {
    ASCII_STAND_INS.iter().find(|(glyphs, _)| glyphs.contains(glyph)).map_or("?", |(_, stand_in)| stand_in)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_on_a_tint_never_depends_on_the_terminals_own_colour() {
        for name in [ThemeName::Dark, ThemeName::Light, ThemeName::ColourBlind] {
            for colours in [Colours::True, Colours::Indexed] {
                let theme = Theme::load(name, colours, false).unwrap();
                let mut buffer = Buffer::with_lines(["ab"]);
                buffer[(0, 0)].set_style(theme.added.word);
                theme.finish(&mut buffer);
                assert!(buffer[(0, 0)].fg != Color::Reset && buffer[(1, 0)].fg == Color::Reset);
            }
        }
    }
}
