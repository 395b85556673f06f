"""Generated pictures for the demo's products, as data URLs that need no server."""

from urllib.parse import quote

OUTLINES_BY_DEPARTMENT = {
    "Camping": "M10 48 32 14l22 34zM25 48l7-14 7 14",
    "Kitchen": "M15 25h28v13a11 11 0 0 1-11 11h-6a11 11 0 0 1-11-11zM43 28h3a6 6 0 0 1 0 12h-3"
    "M24 13v6M34 13v6",
    "Garden": "M32 51V33C32 22 24 18 14 18c0 11 6 17 18 17 12 0 18-8 18-20-11 0-18 6-18 18",
    "Office": "M17 13h30v38H17zM25 13v38M31 23h10M31 30h10",
    "Cycling": "M9 41a9 9 0 1 0 18 0 9 9 0 1 0-18 0M37 41a9 9 0 1 0 18 0 9 9 0 1 0-18 0"
    "M18 41l9-15h14l5 15M23 20h7M41 26l-2-8h6",
    "Music": "M26 44V18l21-5v26M14 44a6 6 0 1 0 12 0 6 6 0 1 0-12 0"
    "M35 39a6 6 0 1 0 12 0 6 6 0 1 0-12 0",
}
"""SVG paths in a square of 64 units."""


def draw_product_picture(department: str, hue_degrees: float) -> str:
    svg = (
        "<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 64 64'>"
        f"<rect width='64' height='64' fill='hsl({hue_degrees:.0f} 65% 86%)'/>"
        f"<path d='{OUTLINES_BY_DEPARTMENT[department]}' stroke='hsl({hue_degrees:.0f} 55% 30%)' "
        "fill='none' stroke-width='3' stroke-linecap='round' stroke-linejoin='round'/></svg>"
    )
    return "data:image/svg+xml," + quote(svg, safe=" '=/:()")
