//! Those to whom packs are encrypted.

use std::sync::Arc;

use serde::Deserialize;

use super::conditions::Words;

pub type Recipient = Arc<dyn age::Recipient + Send + Sync>;

#[derive(Default, Deserialize)]
#[serde(try_from = "Words")]
pub struct Recipients(pub Vec<Recipient>);

impl TryFrom<Words> for Recipients {
    type Error = &'static str;

    fn try_from(words: Words) -> Result<Self, Self::Error> {
        words.0.iter().map(|word| parse_recipient(word)).collect::<Result<_, _>>().map(Self)
    }
}

#[expect(deprecated, reason = "most age keys are still of the classic kind")]
pub fn parse_recipient(text: &str) -> Result<Recipient, &'static str> {
    let classic = text.trim().parse().map(|key: age::x25519::Recipient| Arc::new(key) as Recipient).ok();
    let post_quantum = || text.trim().parse().map(|key: age::pq::Recipient| Arc::new(key) as Recipient).ok();
    classic.or_else(post_quantum).ok_or("this is no age recipient; `age-keygen` makes one, which begins with age1")
}
