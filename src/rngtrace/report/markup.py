"""Painted text as HTML, for Jupyter and for the page."""

from __future__ import annotations

from html import escape

from rngtrace.report.text import safe

# Mid tones, which read on a light and on a dark page.
_STYLES = {
    "error": "color:#d6392f;font-weight:bold",
    "warning": "color:#b7791f;font-weight:bold",
    "note": "color:#1b8a9b;font-weight:bold",
    "good": "color:#2a8c4a;font-weight:bold",
    "frame": "color:#3f76d4",
    "bold": "font-weight:bold",
    "dim": "opacity:.7",
}


def paint_html(style: str, text: str) -> str:
    text = escape(safe(text))
    return f'<span style="{_STYLES[style]}">{text}</span>' if style and text else text


def preformatted(html: str) -> str:
    # The classes keep a notebook from reading a user's dollar signs as mathematics.
    return f'<pre class="tex2jax_ignore mathjax_ignore" style="white-space:pre-wrap;line-height:1.35">{html}</pre>'
