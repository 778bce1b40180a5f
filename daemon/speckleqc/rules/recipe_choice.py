"""Which recipe is chosen, and how to know it again after the station's files were edited."""

from itertools import product

from speckleqc.records import Record


class Listed(Record):
    """A database of format 1 knows only names."""

    name: str
    digest: str | None = None
    file: str | None = None

    def __str__(self) -> str:
        return f"{self.name!r} ({self.digest})" if self.digest else repr(self.name)


class Choice(Record):
    chosen: str
    recipes: list[Listed]  # number 1 is first

    def listed(self, name: str) -> Listed:
        return next((each for each in self.recipes if each.name == name), Listed(name=name))

    def follow(self, now: list[Listed]) -> str | None:
        """The chosen recipe's name among `now`. None if it is gone, or if its name and file have parted."""
        first = self.recipes[0]
        if self.chosen == first.name != now[0].name and first.file != now[0].file:
            return now[0].name  # the line runs the station file's `recipe`, which is now another one
        file = self.listed(self.chosen).file
        found = [each.name for each in now if each.name == self.chosen or each.file == file]
        return found[0] if len(found) == 1 else None

    def renamed(self, now: list[Listed]) -> list[tuple[str, str]]:
        """The old and new name of each recipe that was renamed, or may have been.

        If one recipe goes as another comes, nothing tells a new product from a new file and name.
        """
        old_names = {each.file or now[0].file: each.name for each in self.recipes}
        pairs = [(old_names.get(each.file, each.name), each.name) for each in now]
        gone = sorted(set(old_names.values()) - {name for pair in pairs for name in pair})
        come = [each.name for each in now if each.name not in old_names.values()]
        return [(old, new) for old, new in [*pairs, *product(gone, come)] if old != new]

    def edits(self, now: list[Listed]) -> list[tuple[Listed, Listed | None]]:
        """Each recipe that is new or has changed, with what it was."""
        if not self.recipes[0].digest:
            return []
        by_name = {each.name: each for each in self.recipes}
        by_file = {each.file: each for each in self.recipes}
        pairs = [(each, by_name.get(each.name) or by_file.get(each.file)) for each in now]
        return [(new, old) for new, old in pairs if not old or old.digest != new.digest]
