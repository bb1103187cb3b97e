//! A workflow's parameters: where they may stand, which values they take, and filling them in as data.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use anyhow::{Context, bail, ensure};
use deeds_schema::ConfigFile;
use regex::{Captures, Regex};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Workflow, is_default};
use crate::config::{Config, escape_glob};
use crate::paths::file_name;

/// The one parameter that every workflow has.
pub const WORKSPACE: &str = "workspace";

const ABOUT_ITSELF: [&str; 4] = ["name", "description", "parameters", "sources"];
const PLACES: [&str; 7] = ["read", "changed", "created", "deleted", "except", "paths", "scratch"];
const LIMITS: [&str; 3] = ["paths", "scratch", "except"];
/// Here, braces that name no parameter are part of the text.
const FREE_TEXTS: [&str; 6] = ["content", "old", "new", "contains", "lacks", "shell"];

static PLACEHOLDER: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\{\{([A-Za-z_][\w-]*)\}\}").expect("the pattern is valid"));

pub type Values = BTreeMap<String, String>;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Parameter {
    #[serde(skip_serializing_if = "is_default")]
    pub description: String,
    /// Without one, a value must be given.
    #[serde(skip_serializing_if = "is_default")]
    pub default: Option<String>,
    /// A regular expression that the whole value must match. Without one, a value must not begin with `-`.
    #[serde(skip_serializing_if = "is_default")]
    pub pattern: Option<String>,
}

pub fn placeholder(name: &str) -> String {
    format!("{{{{{name}}}}}")
}

pub fn is_parameter_name(name: &str) -> bool {
    name != WORKSPACE && PLACEHOLDER.captures(&placeholder(name)).is_some_and(|found| found[1] == *name)
}

/// Gives each text of a workflow, with its key, to `rewrite`. One in a list for which that gives None is dropped.
pub fn rewrite_texts(
    workflow: &Workflow,
    rewrite: &mut dyn FnMut(&str, &str) -> Option<String>,
) -> anyhow::Result<Workflow> {
    fn walk(key: &str, value: &mut Value, rewrite: &mut dyn FnMut(&str, &str) -> Option<String>) -> bool {
        match value {
            Value::String(text) => return rewrite(key, text).map(|new| *text = new).is_some(),
            Value::Array(items) => items.retain_mut(|item| walk(key, item, rewrite)),
            Value::Object(fields) => {
                fields.retain(|key, field| ABOUT_ITSELF.contains(&key.as_str()) || walk(key, field, rewrite))
            }
            _ => {}
        }
        true
    }
    let mut value = serde_json::to_value(workflow)?;
    walk("", &mut value, rewrite);
    Ok(serde_json::from_value(value)?)
}

impl Workflow {
    /// The value of every parameter.
    pub fn values(&self, mut given: Values) -> anyhow::Result<Values> {
        if let Some(name) = given.keys().find(|name| !self.parameters.contains_key(*name)) {
            let known = Vec::from_iter(self.parameters.keys().map(String::as_str)).join(", ");
            bail!("it has no parameter `{name}`; it has {}", if known.is_empty() { "none" } else { &known });
        }
        let value_of = |(name, parameter): (&String, &Parameter)| {
            let value =
                given.remove(name).or(parameter.default.clone()).with_context(|| format!("give it {name}=VALUE"))?;
            ensure!(!value.contains('\0'), "the value of `{name}` holds a null character");
            match &parameter.pattern {
                Some(pattern) => {
                    ensure!(whole(pattern)?.is_match(&value), "the value of `{name}` must match `{pattern}`")
                }
                None if Some(&value) == parameter.default.as_ref() => {}
                None => ensure!(
                    !value.starts_with('-'),
                    "the value of `{name}` begins with `-`, so a program would take it for an option"
                ),
            }
            Ok((name.clone(), value))
        };
        self.parameters.iter().map(value_of).collect()
    }

    /// A value is never a pattern, and cannot widen a limit beyond the place where it stands.
    pub fn filled(&self, values: &Values, workspace: &str) -> anyhow::Result<Self> {
        let value_of = |name: &str| values.get(name).map(String::as_str).or((name == WORKSPACE).then_some(workspace));
        let mut fill = |key: &str, text: &str| {
            let mut names = PLACEHOLDER.captures_iter(text).filter_map(|found| values.get(&found[1]));
            if LIMITS.contains(&key) && !names.all(|value| stays_in_place(value)) {
                return None;
            }
            let filled = PLACEHOLDER.replace_all(text, |found: &Captures<'_>| match (value_of(&found[1]), key) {
                (None, _) | (_, "shell") => found[0].to_owned(),
                (Some(value), "matches") => regex::escape(value),
                (Some(value), _) if PLACES.contains(&key) || matches!(key, "ran" | "succeeded") => escape_glob(value),
                (Some(value), _) => value.to_owned(),
            });
            Some(filled.into_owned())
        };
        rewrite_texts(self, &mut fill).context("these values do not fit the workflow")
    }
}

/// Whether it is a path that leads neither up nor into a hidden directory, and names no directory around it.
fn stays_in_place(value: &str) -> bool {
    !value.starts_with(['~', '$']) && value.split('/').all(|name| !name.is_empty() && !name.starts_with('.'))
}

fn whole(pattern: &str) -> Result<Regex, regex::Error> {
    Regex::new(pattern).and_then(|_| Regex::new(&format!(r"\A(?:{pattern})\z")))
}

pub(super) fn check(workflow: &Workflow, file: &ConfigFile) -> anyhow::Result<()> {
    let mistake = |sign: &str, message: String| {
        let line = file.text.lines().position(|line| line.contains(sign)).unwrap_or_default() + 1;
        Err(anyhow::anyhow!("{}: line {line}: {message}", file.path))
    };
    for (name, parameter) in &workflow.parameters {
        if !is_parameter_name(name) {
            return mistake(name, format!("`{name}` cannot name a parameter; use letters, digits and `_`"));
        } else if let Some(Err(error)) = parameter.pattern.as_deref().map(whole) {
            return mistake("pattern", error.to_string());
        }
    }
    let is_known = |name: &str| name == WORKSPACE || workflow.parameters.contains_key(name);
    let scripts: Vec<_> = workflow
        .steps
        .iter()
        .flat_map(|step| shell_texts(&step.run.0))
        .chain(workflow.steps.iter().flat_map(|step| &step.read_back).flat_map(|it| shell_texts(&it.command.0)))
        .collect();
    let mut found = None;
    rewrite_texts(workflow, &mut |key, text| {
        for name in PLACEHOLDER.captures_iter(text).map(|found| found[1].to_owned()) {
            let trouble = match is_known(&name) {
                true if key == "shell" || scripts.contains(&text) => {
                    "would be spliced into shell text; list it under `args`, or after the script, and write \"$1\""
                }
                true if key == "hosts" => "would let whoever runs the workflow choose its limit; list the hosts",
                false if !FREE_TEXTS.contains(&key) => "is no parameter; declare it under `parameters`",
                _ => continue,
            };
            let line = text.lines().find(|line| line.contains(&placeholder(&name))).unwrap_or_default().trim();
            let sign = if file.text.contains(line) { line.to_owned() } else { placeholder(&name) };
            found.get_or_insert((sign, format!("`{}` {trouble}", placeholder(&name))));
        }
        Some(text.into())
    })?;
    found.map_or(Ok(()), |(sign, message)| mistake(&sign, message))
}

/// The arguments that a shell would read as a script, also behind `env` or `timeout`.
fn shell_texts(argv: &[String]) -> Vec<&str> {
    let is_shell = |word: &str| {
        Config::built_in().interpreters.iter().any(|it| it.is_shell() && it.programs.matches(file_name(word)))
    };
    let script_after = |position: usize| {
        let rest = &argv[position + 1..];
        let flag =
            rest.iter().position(|word| word.starts_with('-') && !word.starts_with("--") && word.contains('c'))?;
        rest[flag..].iter().find(|word| !word.starts_with('-')).map(String::as_str)
    };
    (0..argv.len()).filter(|&position| is_shell(&argv[position])).filter_map(script_after).collect()
}
