//! Which conversation to open, and how.

use deputize::{Builder, Conversation, Options, Resume};

#[derive(Clone)]
pub struct Launch {
    pub options: Options,
    pub prompt: Option<String>,
    pub resume: Option<Resume>,
}

impl Launch {
    pub fn builder(&self) -> Builder {
        let builder = Conversation::builder(self.options.clone());
        self.resume.clone().into_iter().fold(builder, Builder::resume)
    }
}
