//! A command as a contract names it. People type one spelling and mean them all.

use crate::config::conditions::{Commands, Words};
use crate::paths::file_name;

/// It only checks the texts.
pub struct OneCommand;

impl TryFrom<Words> for OneCommand {
    type Error = String;

    fn try_from(words: Words) -> Result<Self, String> {
        let is_shell_syntax = |word: &&str| word.contains(['\'', '"', '|', '&', ';']) || word.starts_with(['<', '>']);
        match words.0.iter().flat_map(|command| command.split_whitespace()).find(is_shell_syntax) {
            Some(word) => Err(format!(
                "no process has `{word}` among its arguments; name one program and its words, with no quotes"
            )),
            None => Commands::try_from(words).map(|_| Self).map_err(|error| error.to_string()),
        }
    }
}

/// Patterns for the command as it is, and for it with each flag apart. `./go.sh` is `go.sh`, and `python` any Python.
pub fn spellings(command: &str) -> [String; 2] {
    let mut words = command.split_whitespace().map(str::to_owned);
    let program = match file_name(&words.next().unwrap_or_default()) {
        name @ ("python" | "pip") => format!("{{{name},{name}[0-9]*}}"),
        name => name.into(),
    };
    let arguments: Vec<_> = words.collect();
    [flags_apart(&arguments), arguments].map(|arguments| format!("{program} {}", arguments.join(" ")))
}

/// `-rf` is `-r` and `-f`.
pub fn flags_apart(arguments: &[String]) -> Vec<String> {
    let apart = |word: &String| match word.strip_prefix('-').filter(|letters| letters.len() > 1) {
        Some(letters) if letters.chars().all(|it| it.is_ascii_alphabetic()) => {
            letters.chars().map(|letter| format!("-{letter}")).collect()
        }
        _ => vec![word.clone()],
    };
    arguments.iter().flat_map(apart).collect()
}
