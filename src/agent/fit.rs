//! Fitting reports into the context. What is cut is kept whole in a file.

use super::Agent;
use crate::config::write_private;
use crate::util::text::{fair_share, hash, head};

const LONGEST_REPORT: usize = 32 << 10;
/// Room for the lines that say where the rest of a cut report is.
const CUT_NOTE: usize = 250;

impl Agent {
    /// The most bytes that each of these reports may take, so that with their footers all fit.
    pub(super) fn share_for<'a>(
        &self,
        reports: impl Iterator<Item = (&'a str, Option<&'a str>)>,
    ) -> usize {
        let (sizes, footers): (Vec<usize>, Vec<usize>) = reports
            .map(|(text, footer)| (text.len(), footer.map_or(0, str::len) + CUT_NOTE))
            .unzip();
        // A history that is nearly full is compacted next, which makes this much room.
        let room =
            self.room().max(self.cx.model().facts.context_window() / 8).saturating_mul(3) as usize;
        fair_share(sizes.into_iter(), room.saturating_sub(footers.iter().sum()))
            .clamp(CUT_NOTE, LONGEST_REPORT)
    }

    /// A report and its footer. If the report must be cut, the footer names a file with all of it.
    pub(super) fn fit(&self, text: &str, footer: Option<&str>, share: usize) -> String {
        let Some(footer) = footer else { return text.to_owned() };
        if text.len() <= share {
            return format!("{text}\n\n{footer}").trim_start().to_owned();
        }
        let saved = self.save(&self.cx.services.secrets.mask(text), "md");
        let whole = saved.unwrap_or_else(|why| format!("not saved ({why})"));
        format!(
            "{}\n[Report cut: {share} of {} bytes shown.]\n\n{footer}\nfull_report: {whole}",
            head(text, share),
            text.len()
        )
    }

    /// Puts `text` where every agent may read it, and gives the file's path.
    pub(super) fn save(&self, text: &str, extension: &str) -> Result<String, String> {
        let name = format!("{}.{extension}", &hash(text.as_bytes())[..12]);
        let path = self.cx.session.reports_folder().join(name);
        write_private(&path, text).map_err(|error| error.to_string())?;
        Ok(path.display().to_string())
    }
}
