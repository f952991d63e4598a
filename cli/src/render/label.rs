//! Text that has to fit a box.

use std::mem;

/// Characters that would break the line, or not be seen, are spelled out, as in `\n`.
pub(super) fn one_line(text: &str) -> String {
    let mut line = String::with_capacity(text.len());
    for character in text.chars() {
        if character.is_control() || matches!(character, '\u{2028}' | '\u{2029}' | '\u{fffe}' | '\u{ffff}') {
            line.extend(character.escape_default());
        } else {
            line.push(character);
        }
    }
    line
}

/// Lines of at most `columns`, broken after spaces where there are any. If they are too many, the last ends with `…`.
pub(super) fn wrapped(text: &str, columns: usize, most_lines: usize) -> Vec<String> {
    let mut lines = Vec::new();
    let mut line = String::new();
    for character in one_line(text).chars() {
        let fits = |line: &str| line.chars().chain([character]).map(width).sum::<usize>() <= columns;
        if !fits(&line) {
            if lines.len() + 1 >= most_lines {
                line.pop();
                line.push('…');
                break;
            }
            let after_space =
                line.rfind(' ').map(|space| space + 1).filter(|&at| character != ' ' && fits(&line[at..]));
            let rest = line.split_off(after_space.unwrap_or(line.len()));
            lines.push(mem::replace(&mut line, rest).trim_end().to_owned());
        }
        if character != ' ' || !line.is_empty() {
            line.push(character);
        }
    }
    lines.extend((!line.is_empty()).then_some(line));
    lines
}

pub(super) fn shortened(text: &str, columns: usize) -> String {
    wrapped(text, columns, 1).concat()
}

/// From the East Asian scripts on, most characters take two columns.
fn width(character: char) -> usize {
    if character >= '\u{2e80}' { 2 } else { 1 }
}

#[cfg(test)]
mod tests {
    use super::{shortened, wrapped};

    #[test]
    fn labels_fit_their_box() {
        assert_eq!(wrapped("inner on a = b", 8, 3), ["inner on", "a = b"]);
        assert_eq!(wrapped("ab cdefghijklm", 6, 2), ["ab", "cdefg…"]);
        assert_eq!(wrapped("", 6, 2), [""; 0]);
        assert_eq!(shortened("a\nb\u{2028}", 20), r"a\nb\u{2028}");
        assert_eq!(shortened("日本語の名前", 6), "日本…");
    }
}
