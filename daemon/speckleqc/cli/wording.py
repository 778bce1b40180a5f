"""A result in words, for a terminal."""

from speckleqc.records.figure import value_text
from speckleqc.records.result import Result


def describe(result: Result, *, limited: bool = True) -> str:
    """Where the recipe has no limit, a PASS would claim more than was judged."""
    field, grade, figures = result.displacement, result.roughness, []
    scale = field and field.mm_per_px
    if field and field.max_px is not None:
        in_mm = (each.text for each in result.figures if each.name == "max" and each.unit == "mm")
        longest = next(in_mm, value_text(field.max_px * scale, "mm")) if scale else f"{field.max_px:.3f} px"
        figures += [f"moved up to {longest}", f"{field.valid_share:.0%} of cells valid"]
    if field and field.smallest_spot_px and not field.spots:
        smallest = f"{field.smallest_spot_px * scale:.2g} mm" if scale else f"{field.smallest_spot_px:.0f} px"
        figures.append(f"no spot of {smallest} or more")
    if field and field.rigid and field.rigid.scale_change is not None:
        figures.append(f"scale changed by {field.rigid.scale_change:+.3%}")
    if result.carried:
        figures.append(f"reference carry {result.carried.carries}")
    if grade and grade.roughness_class:
        figures.append(f"roughness class {grade.roughness_class}")
    if grade and grade.interval_um:
        figures.append(f"Ra {grade.ra_um:.2f} µm ({grade.interval_um[0]:.2f} to {grade.interval_um[1]:.2f})")
    unjudged = result.verdict == "PASS" and not limited
    verdict = "-" if unjudged else result.verdict
    lines = [f"{verdict:7} {result.part_id or f'result {result.id}'}  {', '.join(figures)}".rstrip()]
    lines += [f"        {reason.code}: {reason.message}" for reason in result.reasons]
    if unjudged:
        lines.append("        Nothing was judged, as no limit is set. Add --recipe with one.")
    return "\n".join(printable(line) for line in lines)


def printable(text: str) -> str:
    """Control characters in a part id must not reach the terminal."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)
