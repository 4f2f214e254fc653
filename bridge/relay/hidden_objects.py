"""Keeps a shim's objects hidden across a restart of the relay, of the app, or of the app's scene."""

from collections import Counter

from nreal_observer.bridge.ipc.relay_memory import HiddenObject, RelayMemory


class HiddenObjects:
    """Matches one run's objects with those that the user has hidden.

    An object's number holds only within its run. So an object is remembered by its key and its place among those with
    that key, and the object that next takes this place is hidden too.
    """

    def __init__(self, memory: RelayMemory, headset: str, run: int) -> None:
        self._memory, self._headset, self._run = memory, headset, run
        self._keys: dict[int, str] = {}  # of the present objects, by number
        self._counts: Counter[str] = Counter()
        self._highest_number = 0
        # By number: the place of each hidden object. Any that are here at first are from before a restart of the relay.
        self._places = {
            hidden.number: place
            for (name, _, place), hidden in memory.hidden.items()
            if name == headset and hidden and hidden.run == run and not hidden.is_gone
        }

    def add(self, number: int, key: str) -> bool:
        """Adds a new object, and returns whether it is hidden."""
        place, self._keys[number] = self._counts[key], key
        self._counts[key] += 1
        self._highest_number = max(self._highest_number, number)
        if number not in self._places and (self._headset, key, place) in self._memory.hidden:
            earlier = self._memory.hidden[self._headset, key, place]
            if earlier is None or earlier.run != self._run or (earlier.is_gone and number > earlier.number):
                self._hide(number, place)
        return number in self._places

    def remove(self, number: int) -> None:
        if (key := self._keys.pop(number, None)) is None:
            return
        self._counts[key] -= 1
        if not self._counts[key]:
            del self._counts[key]
        if (place := self._places.pop(number, None)) is not None:
            gone = HiddenObject(self._run, self._highest_number, is_gone=True)
            self._memory.hide((self._headset, key, place), gone)

    def close(self) -> None:
        """Ends the run, so that the removals that follow are not the app's own. A dismissed run may return."""
        self._keys.clear()

    def set_hidden(self, number: int, hidden: bool) -> None:
        key = self._keys.get(number)
        if key is None or hidden == (number in self._places):
            return
        if not hidden:
            self._memory.show((self._headset, key, self._places.pop(number)))
            return
        place = sum(other < number and other_key == key for other, other_key in self._keys.items())
        taken = {taken for other, taken in self._places.items() if self._keys.get(other) == key}
        while place in taken:
            place += 1
        self._hide(number, place)

    def _hide(self, number: int, place: int) -> None:
        self._places[number] = place
        self._memory.hide((self._headset, self._keys[number], place), HiddenObject(self._run, number))
