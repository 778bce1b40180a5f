"""All that a station must remember of an incremental reference."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

from speckleqc.displacement.field import Spot
from speckleqc.displacement.series.chain_link import ChainLink


@dataclass(frozen=True)
class Spare:
    """A measured frame that becomes the reference if a later frame matches it better."""

    link: ChainLink
    weakness: float  # of its own match
    suspect: bool  # whether a pattern in front of the part could have given that match


@dataclass(frozen=True)
class Fallback:
    """The reference from before a flaw entered the chain. It is taken up again if the flaw goes away."""

    link: ChainLink | None
    flawed_carry: int  # the number of the last carry that added to the flaw


class Sighting(NamedTuple):
    """A spot that is not yet in the chain. It counts until a frame that would show it does not."""

    spot: Spot
    smallest_spot_px: float  # of the frame that showed it


@dataclass(frozen=True)
class Chain:
    link: ChainLink | None = None  # the reference in use; None while that is the zero itself
    carries: int = 0
    spare: Spare | None = None
    fallback: Fallback | None = None
    sightings: tuple[Sighting, ...] = ()

    @property
    def links(self) -> list[ChainLink]:
        links = self.link, self.spare and self.spare.link, self.fallback and self.fallback.link
        return [link for link in links if link]

    def with_links(self, change: Callable[[ChainLink], ChainLink]) -> "Chain":
        spare, fallback = self.spare, self.fallback
        return replace(
            self,
            link=self.link and change(self.link),
            spare=spare and replace(spare, link=change(spare.link)),
            fallback=fallback and replace(fallback, link=fallback.link and change(fallback.link)),
        )
