"""A result in words, for a terminal."""

from speckleqc.records.result import Result


def describe(result: Result, *, limited: bool = True) -> str:
    """Where the recipe has no limit, a PASS would claim more than was judged."""
    field, grade, figures = result.displacement, result.roughness, []
    if field and field.max_px is not None:
        in_mm = f" ({field.max_px * field.mm_per_px:.4f} mm)" if field.mm_per_px else ""
        figures += [f"moved up to {field.max_px:.3f} px{in_mm}", f"{field.valid_share:.0%} of cells valid"]
    if field and field.smallest_spot_px and not field.spots:
        figures.append(f"no spot of {field.smallest_spot_px:.0f} px or more")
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
