//! A short name for what a shell command does, such as `git push`, by which like steps are counted together.

use std::sync::LazyLock;

use deeds_schema::{Step, StepKind};
use regex::{Captures, Regex};

use super::lore::LORE;
use crate::paths::{file_name, shown_from};
use crate::text::shorten;

pub const EDIT: &str = "edit";
const NAME_LIMIT: usize = 40;

static HERE_DOCUMENT: LazyLock<Regex> = LazyLock::new(|| regex(r#"(?:^|[^<])<<-?\s*['"]?([A-Za-z_]\w*)"#));
static QUOTED_OR_COMMENT: LazyLock<Regex> =
    LazyLock::new(|| regex(r#"(?s)\\.|'[^']*'|"(?:\\.|[^"\\])*"|(?m:^|\s)#[^\n]*"#));
static HARMLESS_REDIRECTION: LazyLock<Regex> = LazyLock::new(|| regex(r"\d?>&[\d-]|[\d&]?>>?\s*/dev/null|\$\{[^}]*\}"));

pub fn regex(pattern: &str) -> Regex {
    Regex::new(pattern).expect("the pattern is checked by the tests")
}

/// A step in one line: its command, or its tool and what that was given.
pub fn describe(step: &Step, workspace: &str) -> String {
    match step.kind {
        Some(StepKind::Shell) => step.summary.clone(),
        _ => format!("{} {}", step.tool, shown_from(&step.summary, workspace)).trim_end().into(),
    }
}

/// The simple commands of a script, each as its words from the program on.
pub struct Script(Vec<Vec<String>>);

impl Script {
    pub fn parse(command: &str) -> Self {
        let unquote = |found: &Captures<'_>| match found[0].trim_matches(['\'', '"']) {
            text if text.trim_start().starts_with('#') || text == "\\\n" => " ".to_owned(),
            text => text.replace(|c: char| c.is_whitespace() || ";&|(){}`<>".contains(c), "_"),
        };
        let text = without_here_documents(command);
        let text = QUOTED_OR_COMMENT.replace_all(&text, unquote);
        let text = HARMLESS_REDIRECTION.replace_all(&text, " ");
        let is_preamble = |word: &&str| {
            LORE.prefixes.contains(*word)
                || word.contains('=')
                || word.starts_with(|c: char| c == '-' || c.is_numeric())
        };
        let words = |part: &str| part.split_whitespace().skip_while(is_preamble).map(str::to_owned).collect::<Vec<_>>();
        let parts = text.split([';', '&', '|', '(', ')', '{', '}', '`', '\n']);
        Self(parts.map(words).filter(|words| !words.is_empty()).collect())
    }

    /// The name of its first part that does more than look; failing that, of its first look.
    pub fn action(&self) -> String {
        let names: Vec<_> = self.0.iter().map(|words| name_of(words)).collect();
        let weight = |name: &&String| (LORE.asides.contains(*name), LORE.looks.contains(*name));
        names.iter().min_by_key(weight).map_or_else(|| "shell".into(), |name| shorten(name, NAME_LIMIT))
    }

    pub fn commands(&self) -> &[Vec<String>] {
        &self.0
    }

    pub fn last_program(&self) -> Option<&str> {
        Some(file_name(&self.0.last()?[0]))
    }

    /// Whether it changes the directory or the environment, which a shell may keep for later commands.
    pub fn moves(&self) -> bool {
        self.0.iter().any(|words| LORE.moves.contains(&words[0]))
    }

    /// Whether one of its parts begins with these words.
    pub fn runs(&self, start: &[&str]) -> bool {
        let Some((program, arguments)) = start.split_first() else { return false };
        let has = |words: &[String]| arguments.iter().all(|&argument| words.iter().any(|word| word == argument));
        self.0.iter().any(|words| file_name(&words[0]) == file_name(program) && has(&words[1..]))
    }
}

fn name_of(words: &[String]) -> String {
    let program = file_name(&words[0]);
    let unversioned = program.trim_end_matches(|c: char| c == '.' || c.is_ascii_digit());
    let has = |test: fn(&str) -> bool| words.iter().any(|word| test(word));
    let writes = has(|word| word.contains('>'))
        || program == "sed" && has(|word| word.starts_with("-i") || word.starts_with("--in-place"))
        || program == "find" && has(|word| word == "-delete");
    if program == "apply_patch" {
        return EDIT.into();
    }
    let name = match LORE.multiplexers.contains(unversioned) {
        true if words.iter().any(|word| LORE.inline_programs.contains(&format!("{unversioned} {word}"))) => {
            unversioned.into()
        }
        true => subcommand(words).map_or(unversioned.into(), |word| format!("{unversioned} {word}")),
        false => program.to_owned(),
    };
    if writes && (LORE.looks.contains(&name) || LORE.asides.contains(&name)) { EDIT.into() } else { name }
}

fn subcommand(words: &[String]) -> Option<String> {
    let is_operand = |pair: &&[String]| !pair[1].starts_with('-') && !LORE.valued_options.contains(&pair[0]);
    let mut operands = words.windows(2).filter(is_operand).map(|pair| file_name(&pair[1]));
    match operands.next().filter(|word| !word.contains(['<', '>']))? {
        "run" if words[0] != "cargo" => Some(format!("run {}", operands.next().unwrap_or_default()).trim_end().into()),
        word => Some(word.into()),
    }
}

fn without_here_documents(command: &str) -> String {
    let (mut kept, mut lines) = (String::new(), command.lines());
    while let Some(line) = lines.next() {
        kept.extend([line, "\n"]);
        if let Some(found) = HERE_DOCUMENT.captures(line) {
            lines.find(|line| line.trim() == &found[1]);
        }
    }
    kept
}

#[cfg(test)]
mod tests {
    use super::Script;

    #[test]
    fn a_command_is_named_for_its_first_part_that_does_something() {
        for (command, action) in [
            ("git -C sub push -u origin main", "git push"),
            ("cd /work && FOO=1 timeout 60 python3.12 -m pip install x 2>&1 | tail -3", "python pip"),
            ("git status && git commit -m 'a; b' && git push", "git commit"),
            ("npm run build", "npm run build"),
            ("./scripts/deploy.sh --now", "deploy.sh"),
            ("python3 -c 'print(1)' calc.py", "python"),
            ("python3 - <<'EOF'\nimport os\nEOF", "python"),
            ("echo ---; grep -n \"a|rm b\" x 2>/dev/null | head", "grep"),
            ("# look; then act\nls ${DIR} \\\n  -la", "ls"),
            ("cat > notes.md <<EOF\nrm -rf x\nEOF", "edit"),
            ("sed -i s/a/b/ calc.py", "edit"),
            ("sed -n 1,9p calc.py", "sed"),
            ("for f in *; do wc $f; done", "wc"),
            ("cd src", "cd"),
            ("", "shell"),
        ] {
            assert_eq!(Script::parse(command).action(), action, "{command}");
        }
    }
}
