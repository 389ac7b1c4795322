//! Editing `spec.values`. The text stays until the patch has gone through or the user gives it up.

use crossterm::event::{KeyCode, KeyEvent};
use tui_textarea::TextArea;

use crate::text::{Line, Tone};
use crate::tui::command::{EditorKey, KeyCommand, KeyGroup, MoveKey};
use crate::tui::load::{LoadResult, SlotContent};
use crate::tui::message::{Effect, TerminalEffect};
use crate::tui::state::{Editor, EditorSide, OpenedValues, Pane, ParsedValues, Screen, UiState};
use crate::tui::want::{Slot, Topic, Want};
use crate::view::Page;

impl UiState {
    pub(super) fn editor_key(&mut self, key: KeyEvent) {
        let Some(Screen::Editor(editor)) = self.screens.last_mut() else { return };
        let may_leave = editor.was_warned || !editor.is_modified();
        editor.was_warned = false;
        editor.wants_plan = false;
        if let Some(KeyCommand::Editor(command)) = self.look.keymap.command(KeyGroup::IN_EDITOR, key) {
            self.editor_command(command);
        } else if editor.is_side_focused {
            if let Some(KeyCommand::Move(movement)) = self.look.keymap.command(&[KeyGroup::Move], key) {
                move_in_side(editor, movement);
            }
        } else if key.code == KeyCode::Esc && may_leave {
            self.close_screen();
        } else if key.code == KeyCode::Esc {
            editor.was_warned = true;
            self.say(Tone::Warn, "esc again throws your changes away");
        } else if editor.opened.is_some() {
            editor.area.input(key);
        }
    }

    fn editor_command(&mut self, command: EditorKey) {
        let Some(Screen::Editor(editor)) = self.screens.last_mut() else { return };
        match command {
            EditorKey::Apply => {
                editor.wants_plan = true;
                self.plan_edit_if_parsed();
            }
            EditorKey::ChartDefaults => {
                editor.side = match editor.side {
                    EditorSide::Manifest => EditorSide::ChartDefaults,
                    EditorSide::ChartDefaults => EditorSide::Manifest,
                };
                editor.side_pane.rewind();
            }
            EditorKey::SwitchSide => editor.is_side_focused = !editor.is_side_focused,
            EditorKey::CopyPatch => self.copy_edit(),
        }
    }

    fn copy_edit(&mut self) {
        let Some(Screen::Editor(editor)) = self.screens.last() else { return };
        let Some(opened) = &editor.opened else { return };
        let Some(address) = self.releases.row(&editor.id).and_then(|row| row.helm_release_address()) else { return };
        let editing = &opened.original.0;
        let Ok(edited) = editing.parse(&editor.text()) else {
            self.say(Tone::Bad, "There is nothing to copy until the values are valid YAML.");
            return;
        };
        let Some(patch) = editing.patch(address, &edited) else {
            self.say(Tone::Warn, "There is nothing to copy, because no value has changed.");
            return;
        };
        self.effects.push(Effect::Terminal(TerminalEffect::Copy(patch.into_inner())));
        self.say(Tone::Good, "hrtop copied the edit as a patch for Git. Any secret in it stays masked.");
    }

    pub(super) fn editor_side_loaded(&mut self, want: Want, result: LoadResult) {
        let Some(Screen::Editor(editor)) = self.screens.last_mut() else { return };
        let pane = &mut editor.side_pane;
        if let Ok(SlotContent::Explained(page, layout)) = result {
            pane.fill(page, layout);
        } else if let Ok(SlotContent::Page(page)) = result {
            pane.fill(page, None);
        } else if let Err(error) = result {
            pane.fill(Pane::failure(&error), None);
        }
        pane.shown = Some(want);
    }

    /// A manifest that was rendered for older text would be taken for the newer text's.
    pub(super) fn drop_outdated_beside_editor(&mut self) {
        let wanted = self.wanted(Slot::EditorSide);
        if let Some(Screen::Editor(editor)) = self.screens.last_mut()
            && editor.side_pane.shown != wanted
        {
            editor.side_pane.shown = None;
            editor.side_pane.blank();
        }
    }

    pub(super) fn editor_loaded(&mut self, want: &Want, result: LoadResult) {
        let Some(Screen::Editor(editor)) = self.screens.last_mut() else { return };
        if let Some(Topic::Edited(_, text)) = want.view.topic() {
            show_changes(editor, text.clone(), result);
        } else {
            show_original(editor, result);
        }
        self.plan_edit_if_parsed();
    }

    fn plan_edit_if_parsed(&mut self) {
        let Some(Screen::Editor(editor)) = self.screens.last_mut() else { return };
        let Some(opened) = &editor.opened else { return };
        let Some(parsed) = &editor.parsed else { return };
        if !editor.wants_plan || parsed.text != editor.text() {
            return;
        }
        editor.wants_plan = false;
        match parsed.result.clone() {
            Ok(edited) => {
                let request = opened.original.0.request(editor.id.release.clone(), edited);
                let cluster = editor.id.cluster.clone();
                self.propose(&cluster, request, None);
            }
            Err(error) => self.say(Tone::Bad, format!("correct this first: {error}")),
        }
    }
}

fn move_in_side(editor: &mut Editor, key: MoveKey) {
    let pane = &mut editor.side_pane;
    if key == MoveKey::Back {
        editor.is_side_focused = false;
    } else if key == MoveKey::Open
        && let Some(fold) = pane.fold_at_cursor()
    {
        pane.open_fold(fold);
    } else {
        pane.move_with(key);
    }
}

fn show_original(editor: &mut Editor, result: LoadResult) {
    if let Ok(SlotContent::InlineValues(original, text)) = result {
        editor.area = TextArea::from(text.lines());
        editor.area.set_tab_length(2);
        editor.opened = Some(OpenedValues { original, text: text.into_inner() });
    } else if let Err(error) = result {
        editor.pane.fill(Pane::failure(&error), None);
    }
}

fn show_changes(editor: &mut Editor, text: String, result: LoadResult) {
    if let Ok(SlotContent::Edited(values, diff)) = result {
        editor.parsed = Some(ParsedValues { text, result: Ok(values) });
        editor.pane.fill(Page::default(), Some(diff));
    } else if let Err(error) = result {
        editor.parsed = Some(ParsedValues { text, result: Err(error) });
        editor.pane.fill(
            Page::from_iter([Line::of(
                Tone::Dim,
                "The changes appear when the values are valid \
                 YAML.",
            )]),
            None,
        );
    }
}
