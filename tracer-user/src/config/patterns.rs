//! The kinds of pattern that the data files use. Each is checked as it is read and compiled when it is first used,
//! since one run needs few of them.

use std::sync::OnceLock;

use globset::{Glob, GlobBuilder, GlobSet};
use regex::{Regex, RegexBuilder};
use serde::Deserialize;

#[derive(Deserialize)]
#[serde(try_from = "String")]
pub struct Pattern {
    text: String,
    compiled: OnceLock<Regex>,
}

impl TryFrom<String> for Pattern {
    type Error = String;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        regex_syntax::parse(&text).map_err(|error| error.to_string())?;
        Ok(Self { text, compiled: OnceLock::new() })
    }
}

/// It matches nothing.
impl Default for Pattern {
    fn default() -> Self {
        Self { text: "[a&&b]".into(), compiled: OnceLock::new() }
    }
}

impl std::ops::Deref for Pattern {
    type Target = Regex;

    fn deref(&self) -> &Regex {
        let compile = || RegexBuilder::new(&self.text).size_limit(usize::MAX).build();
        self.compiled.get_or_init(|| compile().expect("its syntax was checked, and its size has no limit"))
    }
}

#[derive(Default, Deserialize)]
#[serde(try_from = "Vec<String>")]
pub struct Globs {
    globs: Vec<Glob>,
    compiled: OnceLock<GlobSet>,
}

impl TryFrom<Vec<String>> for Globs {
    type Error = globset::Error;

    fn try_from(globs: Vec<String>) -> Result<Self, Self::Error> {
        let build = |glob: &String| GlobBuilder::new(glob).literal_separator(true).empty_alternates(true).build();
        Ok(Self { globs: globs.iter().map(build).collect::<Result<_, _>>()?, compiled: OnceLock::new() })
    }
}

impl Globs {
    pub fn is_empty(&self) -> bool {
        self.globs.is_empty()
    }

    pub fn matches(&self, path: &str) -> bool {
        self.compiled.get_or_init(|| GlobSet::new(&self.globs).unwrap_or_default()).is_match(path)
    }
}

/// Globs for a word. Every process is tried against hundreds of them, so most are settled by their first letters.
#[derive(Default, Deserialize)]
#[serde(try_from = "Vec<String>")]
pub struct Names(Vec<(String, Option<Globs>)>);

impl TryFrom<Vec<String>> for Names {
    type Error = globset::Error;

    fn try_from(globs: Vec<String>) -> Result<Self, Self::Error> {
        let with_prefix = |glob: String| match glob.find(['*', '?', '[', '{']) {
            Some(end) => Ok((glob[..end].to_owned(), Some(vec![glob].try_into()?))),
            None => Ok((glob, None)),
        };
        globs.into_iter().flat_map(alternatives).map(with_prefix).collect::<Result<_, _>>().map(Self)
    }
}

impl Names {
    pub fn matches(&self, word: &str) -> bool {
        self.0.iter().any(|(start, glob)| match glob {
            Some(glob) => word.starts_with(start) && glob.matches(word),
            None => word == start,
        })
    }
}

/// `{a,b}c` is `ac` and `bc`.
fn alternatives(glob: String) -> Vec<String> {
    match glob.strip_prefix('{').and_then(|rest| rest.split_once('}')) {
        Some((choices, rest)) => choices.split(',').map(|choice| format!("{choice}{rest}")).collect(),
        None => vec![glob],
    }
}

/// A program's name, then the subcommands and flags that it must have.
#[derive(Deserialize)]
#[serde(try_from = "String")]
pub struct CommandPattern {
    program: Names,
    words: Vec<Word>,
}

struct Word {
    names: Names,
    /// If not, it must be the next argument that is not a flag.
    may_come_later: bool,
}

impl TryFrom<String> for CommandPattern {
    type Error = globset::Error;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let parts: Vec<_> = text.split_whitespace().map(str::to_owned).collect();
        let word = |pair: &[String]| {
            let may_come_later = pair[0] == ".." || pair[1].trim_start_matches('{').starts_with('-');
            Ok(Word { names: pair[1..].to_vec().try_into()?, may_come_later })
        };
        let words = parts.windows(2).filter(|pair| pair[1] != "..").map(word).collect::<Result<_, _>>()?;
        Ok(Self { program: Vec::from_iter(parts.into_iter().next()).try_into()?, words })
    }
}

impl CommandPattern {
    pub fn is_about(&self, program: &str) -> bool {
        self.program.matches(program)
    }

    /// The arguments that the pattern does not account for, if the command matches.
    pub fn remainder<'a>(&self, program: &str, arguments: &'a [String]) -> Option<Vec<&'a str>> {
        if !self.is_about(program) {
            return None;
        }
        let mut rest: Vec<_> = arguments.iter().map(String::as_str).collect();
        for Word { names, may_come_later } in &self.words {
            // `+nightly` is a flag too.
            let is_next = |argument: &str| !may_come_later && !argument.starts_with(['-', '+']);
            let position = rest.iter().position(|argument| names.matches(argument) || is_next(argument))?;
            if !names.matches(rest.remove(position)) {
                return None;
            }
        }
        Some(rest)
    }
}

/// A glob that matches this text alone.
pub fn escape_glob(text: &str) -> String {
    text.chars().flat_map(|c| "*?[]{}\\".contains(c).then_some('\\').into_iter().chain([c])).collect()
}
