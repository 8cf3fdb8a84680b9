"""Draws the speed ratios as an SVG that reads on a light or a dark page."""

from html import escape
from typing import Any

_ROW, _LABELS, _BARS = 40, 530, 360


def chart(results: list[dict[str, Any]]) -> str:
    unit = _BARS / max(result["ratio"] for result in results)
    height = _ROW * len(results) + 44
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{_LABELS + _BARS + 64}" height="{height}" '
        'font-family="sans-serif" font-size="13" fill="#1f2328">',
        '<rect width="100%" height="100%" rx="6" fill="#ffffff"/>',
    ]
    for number, result in enumerate(results):
        top, width = 10 + number * _ROW, result["ratio"] * unit
        parts += [
            f'<text x="12" y="{top + 14}">{escape(result["name"])}</text>',
            f'<text x="12" y="{top + 29}" font-size="11" fill="#59636e">'
            f"beside {escape(result['beside'])}</text>",
            f'<rect x="{_LABELS}" y="{top + 6}" width="{width:.0f}" height="22" '
            'rx="2" fill="#2f6fb3"/>',
            f'<text x="{_LABELS + max(width, unit) + 6:.0f}" y="{top + 22}">'
            f"{result['ratio']:.1f}x</text>",
        ]
    even = f"{_LABELS + unit:.0f}"
    parts += [
        f'<path d="M{even} 8V{height - 28}" stroke="#1f2328" stroke-dasharray="3 3"/>',
        f'<text x="{even}" y="{height - 12}" font-size="11" text-anchor="middle">as fast</text>',
        "</svg>\n",
    ]
    return "\n".join(parts)
