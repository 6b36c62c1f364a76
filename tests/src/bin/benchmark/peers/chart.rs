const LEFT: f64 = 290.0;
const DECADE: f64 = 120.0;
const LARGEST: f64 = 2000.0;
const ROW: usize = 26;

/// An SVG with a bar for each name and ratio, and a mark at its target.
pub fn draw(bars: &[(&str, f64, f64)]) -> String {
    let x = |ratio: f64| (LEFT + DECADE * ratio.clamp(1.0, LARGEST).log10()).round();
    let bottom = 44 + ROW * bars.len();
    let mut parts = vec![
        format!(r#"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 760 {}" font-family="system-ui, sans-serif" font-size="13">"#, bottom + 30),
        r##"<rect width="100%" height="100%" rx="8" fill="#fff"/>"##.into(),
        r#"<text x="16" y="26" font-weight="600">Times better than the better peer. A black mark is the target.</text>"#.into(),
    ];
    for tick in [1.0, 10.0, 100.0, 1000.0] {
        parts.push(format!(r##"<path d="M{0} 40V{bottom}" stroke="#ddd"/><text x="{0}" y="{1}" text-anchor="middle" fill="#666">{tick}x</text>"##, x(tick), bottom + 18));
    }
    for ((name, ratio, target), y) in bars.iter().zip((44..).step_by(ROW)) {
        let (colour, line) = (if ratio < target { "#d9962b" } else { "#4f5bd5" }, y + 14);
        parts.push(format!(
            r#"<text x="{}" y="{line}" text-anchor="end">{name}</text>"#,
            LEFT - 10.0
        ));
        parts.push(format!(
            r#"<rect x="{LEFT}" y="{y}" width="{}" height="18" fill="{colour}"/>"#,
            x(*ratio) - LEFT
        ));
        parts.push(format!(
            r##"<path d="M{} {}v24" stroke="#111" stroke-width="2"/>"##,
            x(*target),
            y - 3
        ));
        parts.push(format!(
            r#"<text x="{}" y="{line}">{}</text>"#,
            x(ratio.max(*target)) + 8.0,
            super::spell_ratio(*ratio)
        ));
    }
    parts.join("\n") + "\n</svg>\n"
}
