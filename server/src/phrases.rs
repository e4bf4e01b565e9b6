//! Sizes and spans of time as they stand in a sentence, for the log and the status page.

use std::time::Duration;

pub fn bytes_as_text(bytes: u64) -> String {
    let power = bytes.max(1).ilog2() / 10;
    let unit = ["bytes", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"][power as usize];
    let tenths = (10.0 * bytes as f64 / (1_u64 << (10 * power)) as f64).round();
    format!("{} {unit}", tenths / 10.0)
}

/// In the largest unit of which it has two.
pub fn span_as_text(span: Duration) -> String {
    let units = [(86_400, "days"), (3600, "hours"), (60, "minutes"), (1, "seconds")];
    match units.into_iter().find(|(seconds, _)| span.as_secs() >= 2 * seconds) {
        Some((seconds, unit)) => format!("{} {unit}", span.as_secs() / seconds),
        None => "1 second".into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_and_spans_take_the_unit_that_fits() {
        let sizes = [0, 1536, 128 << 20, u64::MAX].map(bytes_as_text);
        assert_eq!(sizes, ["0 bytes", "1.5 KiB", "128 MiB", "16 EiB"]);
        let spans = [0, 119, 120, 200_000].map(Duration::from_secs).map(span_as_text);
        assert_eq!(spans, ["1 second", "119 seconds", "2 minutes", "2 days"]);
    }
}
