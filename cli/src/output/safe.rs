//! Makes users' text safe to show.

use std::fmt::Write;

/// Whether a terminal would obey it, or would show other text out of order because of it.
pub fn is_unsafe(character: char) -> bool {
    character.is_control()
        || matches!(character,
            '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

pub fn escape(text: &str) -> String {
    escape_bytes(text.as_bytes())
}

pub fn escape_bytes(bytes: &[u8]) -> String {
    let mut escaped = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        for character in chunk.valid().chars() {
            match is_unsafe(character) {
                true => escaped.extend(character.escape_default()),
                false => escaped.push(character),
            }
        }
        for byte in chunk.invalid() {
            let _ = write!(escaped, "\\x{byte:02x}");
        }
    }
    escaped
}

/// About the first `most` characters, escaped.
pub fn preview(bytes: &[u8], most: usize) -> String {
    let mut text = escape_bytes(&bytes[..bytes.len().min((most + 1) * 4)]);
    if let Some((end, _)) = text.char_indices().nth(most) {
        text.replace_range(end.., "…");
    }
    text
}

pub fn diagnostic(text: &str) -> String {
    escape(&hide_passwords(text))
}

/// The library never repeats a URL, but one that is typed in the wrong place is repeated as a
/// name, a file or an unknown argument.
pub fn hide_passwords(text: &str) -> String {
    text.split(' ').map(hide_in_word).collect::<Vec<_>>().join(" ")
}

fn hide_in_word(word: &str) -> String {
    let mut word = word.to_owned();
    let after_scheme = word.find("://").map(|at| at + 3);
    let user = after_scheme.unwrap_or(0);
    if let Some(end) = word.rfind('@').filter(|&end| end > user)
        && let Some(colon) = word[user..end].find(':')
    {
        // The last @ may be inside a parameter's value, so the rest goes too.
        let end = if word[..end].contains('=') { word.len() } else { end };
        word.replace_range(user + colon + 1..end, "***");
    }
    let parameters = after_scheme.and(word.find('?')).map(|at| at + 1);
    let setting = word.to_ascii_lowercase().find("password=").map(|at| at + "password=".len());
    if let Some(start) = parameters.or(setting) {
        word.replace_range(start.., "***");
    }
    word
}
