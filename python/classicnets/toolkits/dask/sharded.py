"""What every network with its patterns spread over the workers has."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from typing import Any, ClassVar

from dask.base import annotate, persist
from dask.delayed import Delayed
from distributed import futures_of, wait

from classicnets.toolkits.dask.blocks import Origin
from classicnets.toolkits.dask.tasks import sent


class Sharded:
    """A fitted network whose patterns stay on the workers. `shard` makes one, `predict` scores it.

    The workers let go of the patterns once it, and every result made from it, is deleted.

    Attributes
    ----------
    methods : what `predict` can ask of it.
    n_patterns_, n_shards_ : the patterns of positive weight, and the blocks that hold them.

    It also has those attributes of the ordinary network that do not grow with the patterns, such
    as `classes_` and `spread_`.
    """

    _shown: ClassVar[tuple[str, ...]] = ()

    methods: tuple[str, ...]

    def __init__(self, stand_in: Any, shards: Sequence[Delayed], patterns: int) -> None:
        """`stand_in` is the network with just a few patterns, which checks queries for it."""
        self._stand_in, self._sent = stand_in, sent(stand_in)
        # Dask remembers how each was made, and makes it again if its worker is lost.
        self._shards: Sequence[Delayed] = persist(*shards)
        if futures := futures_of(list(self._shards)):
            with futures[0].client.as_current():
                wait(futures)
        self._homes: list[Any] = [None] * len(shards)
        self.n_patterns_, self.n_shards_ = patterns, len(shards)
        shown = ("n_features_in_", "feature_names_in_", "encoded_names_", "classes_", *self._shown)
        vars(self).update({n: getattr(stand_in, n) for n in shown if hasattr(stand_in, n)})

    def __repr__(self) -> str:
        return f"<{self._stand_in!r}: {self.n_patterns_:,} patterns in {self.n_shards_} shards>"

    def locate(self) -> None:
        """Note which workers hold each shard now."""
        if futures := futures_of(list(self._shards)):
            holders = futures[0].client.who_has(futures)
            self._homes = [holders.get(shard.key) for shard in self._shards]

    def _on_shards(self, search: Callable[..., Delayed], queries: Delayed) -> list[Delayed]:
        """A task for each shard. Left to itself, Dask would copy shards to even out the load."""
        tasks = []
        for shard, home in zip(self._shards, self._homes, strict=True):
            # Any worker will do once the shard's own is lost.
            with annotate(workers=home, allow_other_workers=True) if home else nullcontext():
                tasks.append(search(shard, queries))
        return tasks

    def no_answers(self, rows: Any, method: str, options: dict[str, Any]) -> Any:
        """The answer for `rows`, of which there are none."""
        return getattr(self._stand_in, method)(rows, **options)

    def answers(
        self, method: str, options: dict[str, Any], origin: Origin, rows: Delayed
    ) -> Delayed:
        """The task that answers one block of rows."""
        raise NotImplementedError
