"""How far a camera's frames and sound have come in, whatever the drawing has done with them."""

from dataclasses import dataclass


@dataclass
class InputProgress:
    """The progress of one track, either video or sound."""

    reached_ns: int | None = None  # the newest capture time, on the timeline
    began_at_ns: int = 0  # when the first came
    advanced_at_ns: int = 0  # when that last moved forward

    def advance(self, t_ns: int, now_ns: int) -> None:
        if self.reached_ns is None or t_ns > self.reached_ns:
            self.reached_ns, self.advanced_at_ns = t_ns, now_ns
            self.began_at_ns = self.began_at_ns or now_ns

    def has_passed(self, t_ns: int) -> bool:
        return self.reached_ns is not None and self.reached_ns >= t_ns
