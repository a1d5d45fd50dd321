"""Formatting of numbers and names for display."""

from collections.abc import Callable


def format_number(value: int) -> str:
    return f"{value:,}"


def format_count(count: int, singular: str, plural: str = "") -> str:
    return f"{format_number(count)} {singular if count == 1 else plural or singular + 's'}"


def format_percentage(numerator: int, denominator: int) -> str:
    """Format as a percentage that never rounds a nonzero ratio to 0%, nor a ratio below 1 to 100%."""
    percent = 100 * numerator / denominator if denominator else 0
    if 0 < percent < 0.1:
        return "under 0.1%"
    if 99.9 < percent < 100:
        return "over 99.9%"
    return f"{round(percent, 1):g}%"


def format_score(value: float) -> str:
    """Round down, so that only a score of 1 shows as 1.00 and no score appears to reach a threshold that it missed."""
    return f"{int(round(value * 100, 4)) / 100:.2f}"


def format_match_weight(value: float) -> str:
    return f"{value:+.1f}".replace("-", "−") if round(value, 1) else "0.0"


def format_semantic_type(name: str) -> str:
    return "Ignored" if name == "ignore" else name.replace("_", " ").capitalize()


def to_sentence_case(text: str) -> str:
    return text[:1].upper() + text[1:]


def truncate_text(text: str, max_length: int = 100) -> str:
    return text if len(text) <= max_length else text[: max_length - 1].rstrip() + "…"


# The keys are the filter names in Jinja templates.
FILTERS: dict[str, Callable[..., str]] = {
    "number": format_number,
    "counted": format_count,
    "share": format_percentage,
    "score": format_score,
    "bits": format_match_weight,
    "meaning": format_semantic_type,
    "sentence": to_sentence_case,
    "clipped": truncate_text,
}
