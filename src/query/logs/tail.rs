//! The end of a log, in whole lines and in bounded memory. Part of a line could hold a part of a secret, which no mask
//! would recognise.

use std::collections::VecDeque;

use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};

use crate::cluster::{LOG_LINES, LogStream, Result};

const MOST_BYTES: usize = 1 << 20;
const LONGEST_LINE: usize = 64 << 10;
const TOO_LONG: &str = "⋯ a line of more than 64 KiB is left out";

pub type LineStream = BoxStream<'static, Result<Vec<String>>>;

/// The lines that end in each chunk. A last line without an end counts only if the log has ended without an error.
pub fn lines_of(chunks: LogStream) -> LineStream {
    let split = stream::try_unfold((chunks, Some(Vec::new())), |(mut chunks, unfinished)| async move {
        let Some(mut unfinished) = unfinished else { return Ok(None) };
        let Some(chunk) = chunks.try_next().await? else {
            let last = Vec::from_iter((!unfinished.is_empty()).then(|| text_of(&unfinished)));
            return Ok(Some((last, (chunks, None))));
        };
        let mut lines = Vec::new();
        for part in chunk.split_inclusive(|byte| *byte == b'\n') {
            if unfinished.len() <= LONGEST_LINE {
                unfinished.extend_from_slice(part);
            }
            if part.ends_with(b"\n") {
                lines.push(text_of(&std::mem::take(&mut unfinished)));
            }
        }
        Ok(Some((lines, (chunks, Some(unfinished)))))
    });
    split.boxed()
}

fn text_of(line: &[u8]) -> String {
    if line.len() > LONGEST_LINE {
        return TOO_LONG.into();
    }
    String::from_utf8_lossy(line).trim_end_matches(['\n', '\r']).into()
}

#[derive(Default)]
pub struct Tail {
    lines: VecDeque<String>,
    bytes: usize,
    /// How many lines have been let go at the start.
    pub dropped: usize,
    /// How many of the lines are from the container's newest run.
    of_newest_run: usize,
}

impl Tail {
    pub fn push(&mut self, line: String) {
        self.bytes += line.len();
        self.lines.push_back(line);
        while self.lines.len() > LOG_LINES || self.bytes > MOST_BYTES {
            self.bytes -= self.lines.pop_front().map_or(0, |oldest| oldest.len());
            self.dropped += 1;
        }
        self.of_newest_run = (self.of_newest_run + 1).min(self.lines.len());
    }

    /// For a new connection to the same run, which sends its lines again.
    pub fn forget_newest_run(&mut self) {
        let kept = self.lines.len() - std::mem::take(&mut self.of_newest_run);
        self.bytes -= self.lines.drain(kept..).map(|line| line.len()).sum::<usize>();
    }

    pub fn begin_run(&mut self) {
        self.push("⋯ the container has restarted".into());
        self.of_newest_run = 0;
    }

    pub fn lines(&self) -> impl Iterator<Item = &str> {
        self.lines.iter().map(String::as_str)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cluster::Error;

    async fn split(chunks: Vec<Result<Vec<u8>>>) -> Vec<String> {
        let lines = lines_of(stream::iter(chunks).map_ok(Into::into).boxed());
        lines.filter_map(async |lines| lines.ok()).concat().await
    }

    #[tokio::test]
    async fn no_part_of_a_line_gets_out() {
        let chunk = |text: &str| Ok(text.as_bytes().to_vec());
        assert_eq!(split(vec![chunk("one\r\npass"), chunk("word\nlast")]).await, ["one", "password", "last"]);
        assert_eq!(split(vec![chunk("one\npass"), Err(Error::Unreachable("cut".into()))]).await, ["one"]);
        assert_eq!(split(vec![Ok(vec![0xc3]), Ok(vec![0xa9, b'\n'])]).await, ["é"]);
        let long = "x".repeat(LONGEST_LINE);
        assert_eq!(split(vec![chunk(&long), chunk(&long), chunk("x\nnext\n")]).await, [TOO_LONG, "next"]);
    }

    #[test]
    fn it_is_bounded_by_lines_and_by_bytes() {
        let mut tail = Tail::default();
        (0..LOG_LINES + 5).for_each(|number| tail.push(number.to_string()));
        assert_eq!((tail.lines().next(), tail.dropped), (Some("5"), 5));
        (0..40).for_each(|_| tail.push("x".repeat(LONGEST_LINE)));
        assert_eq!(tail.lines().count(), MOST_BYTES / LONGEST_LINE);
    }

    #[test]
    fn a_new_connection_repeats_no_line_and_keeps_the_earlier_runs() {
        let mut tail = Tail::default();
        tail.push("crashed".into());
        tail.begin_run();
        tail.push("started".into());
        tail.forget_newest_run();
        tail.push("started".into());
        assert_eq!(Vec::from_iter(tail.lines()), ["crashed", "⋯ the container has restarted", "started"]);
    }
}
