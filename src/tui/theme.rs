//! Colours, for each theme and for what the terminal can show, and the ASCII stand-ins for glyphs.

use std::collections::HashMap;

use ratatui::buffer::Buffer;
use ratatui::style::{Color, Style};
use serde::Deserialize;

use crate::config::ThemeName;
use crate::text::Tone;

const GLYPHS: [(&str, &str); 19] = [
    ("─−", "-"),
    ("│┃", "|"),
    ("╭╮╰╯┬┴├┤✔", "+"),
    ("✖×", "x"),
    ("↻", "@"),
    ("■█", "#"),
    ("‖", "="),
    ("◌○", "o"),
    ("≠", "~"),
    ("▲", "!"),
    ("◐", "%"),
    ("●◆", "*"),
    ("▸→›↳", ">"),
    ("←‹↩", "<"),
    ("…⋯·", "."),
    ("▁", "_"),
    ("▃", "-"),
    ("▅", "="),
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
        match (variable("COLORTERM").as_str(), variable("TERM")) {
            (_, term) if !variable("NO_COLOR").is_empty() || term == "dumb" => Self::None,
            ("truecolor" | "24bit", _) => Self::True,
            (_, term) if term.contains("256") || term.contains("direct") => Self::Indexed,
            _ => Self::Basic,
        }
    }
}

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
        let palette: Palette = serde_yaml::from_str(match name {
            ThemeName::Dark => include_str!("../../assets/themes/dark.yaml"),
            ThemeName::Light => include_str!("../../assets/themes/light.yaml"),
            ThemeName::ColourBlind => include_str!("../../assets/themes/colour-blind.yaml"),
        })?;
        let colour = |shades: &Shades| {
            shades.get(colours as usize).and_then(|shade| shade.parse().ok()).filter(|colour| *colour != Color::Reset)
        };
        let text = |shades: &Shades| colour(shades).map_or(Style::new(), |colour| Style::new().fg(colour));
        let behind = |shades: &Shades, without: Style| colour(shades).map_or(without, |colour| Style::new().bg(colour));
        let mut tones: HashMap<Tone, Style> = palette.text.iter().map(|(tone, shades)| (*tone, text(shades))).collect();
        tones.insert(Tone::Strong, Style::new().bold());
        if colours == Colours::None {
            tones.extend([(Tone::Dim, Style::new().dim()), (Tone::Bad, Style::new().bold())]);
        }
        let tint = |line: &Shades, word: &Shades, tone: Tone| Tint {
            line: behind(line, tones.get(&tone).copied().unwrap_or_default()),
            word: behind(word, Style::new().reversed()),
        };
        Ok(Self {
            border: text(&palette.border),
            selection: behind(&palette.selection, Style::new().reversed()),
            added: tint(&palette.added, &palette.added_word, Tone::Good),
            removed: tint(&palette.removed, &palette.removed_word, Tone::Bad),
            on_tint: text(&palette.on_tint),
            tones,
            is_ascii,
        })
    }

    pub fn tone(&self, tone: Tone) -> Style {
        self.tones.get(&tone).copied().unwrap_or_default()
    }

    /// Done to the finished frame, so that nothing that draws has to know about tints or ASCII mode.
    pub fn finish(&self, buffer: &mut Buffer) {
        for cell in buffer.content.iter_mut().filter(|cell| cell.bg != Color::Reset && cell.fg == Color::Reset) {
            cell.set_style(self.on_tint);
        }
        for cell in buffer.content.iter_mut().filter(|cell| self.is_ascii && !cell.symbol().is_ascii()) {
            cell.set_symbol(
                GLYPHS.iter().find(|(glyphs, _)| glyphs.contains(cell.symbol())).map_or("?", |(_, plain)| plain),
            );
        }
    }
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
